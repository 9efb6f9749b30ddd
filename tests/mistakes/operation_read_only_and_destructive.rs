use onefold::prelude::*;

/// Lend a book.
#[operation(read_only, destructive)]
pub async fn lend(_cx: &Cx) -> Result<()> {
    Ok(())
}

fn main() {}

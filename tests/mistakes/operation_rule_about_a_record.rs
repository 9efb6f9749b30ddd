use onefold::prelude::*;

/// Lend a book.
#[operation(access = owner_id == caller.id)]
pub async fn lend(_cx: &Cx) -> Result<()> {
    Ok(())
}

fn main() {}

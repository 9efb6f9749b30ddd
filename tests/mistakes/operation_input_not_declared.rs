use onefold::prelude::*;

/// Lend a book.
#[operation]
pub async fn lend(_cx: &Cx, _book: i64) -> Result<()> {
    Ok(())
}

fn main() {}

use onefold::prelude::*;

/// Lend a book.
#[operation(route = "GET /lend")]
pub async fn lend(_cx: &Cx) -> Result<()> {
    Ok(())
}

fn main() {}

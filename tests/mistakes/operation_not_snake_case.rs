use onefold::prelude::*;

/// Lend a book.
#[operation]
#[allow(non_snake_case)]
pub async fn lendBook(_cx: &Cx) -> Result<()> {
    Ok(())
}

fn main() {}

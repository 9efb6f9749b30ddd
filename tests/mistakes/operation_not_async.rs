use onefold::prelude::*;

/// Lend a book.
#[operation]
pub fn lend(_cx: &Cx) -> Result<()> {
    Ok(())
}

fn main() {}

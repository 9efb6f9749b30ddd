use onefold::prelude::*;

pub struct Receipt;

/// Lend a book.
#[operation]
pub async fn lend(_cx: &Cx) -> Result<Receipt> {
    Ok(Receipt)
}

fn main() {}

use onefold::prelude::*;

#[input]
pub struct Loan {
    pub days: i32,
}

/// Lend a book.
#[operation]
pub async fn lend(_loan: Loan) -> Result<()> {
    Ok(())
}

fn main() {}

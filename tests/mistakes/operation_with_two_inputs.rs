use onefold::prelude::*;

#[input]
pub struct Loan {
    pub days: i32,
}

/// Lend a book.
#[operation]
pub async fn lend(_cx: &Cx, _loan: Loan, _book: i64) -> Result<()> {
    Ok(())
}

fn main() {}

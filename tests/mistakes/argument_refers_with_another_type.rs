use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
}

#[input]
pub struct Loan {
    #[field(references = Book)]
    pub book_id: Uuid,
}

fn main() {}

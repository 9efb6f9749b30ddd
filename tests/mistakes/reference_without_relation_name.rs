use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[field(references = Book)]
    pub sequel: Option<i64>,
}

fn main() {}

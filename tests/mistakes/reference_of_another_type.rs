use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[field(references = Book)]
    pub sequel_id: Option<String>,
}

fn main() {}

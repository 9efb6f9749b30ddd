use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[field(references = Book, on_delete = set_null)]
    pub sequel_id: i64,
}

fn main() {}

use onefold::prelude::*;

/// A book.
#[entity(index(id, titel))]
pub struct Book {
    #[field(key)]
    pub id: i64,
    pub title: String,
}

fn main() {}

use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[field(pattern = "[0-9")]
    pub isbn: String,
}

fn main() {}

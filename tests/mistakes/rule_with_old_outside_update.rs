use onefold::prelude::*;

/// A book.
#[entity]
#[access(read = old.id == 1)]
pub struct Book {
    #[field(key)]
    pub id: i64,
}

fn main() {}

use onefold::prelude::*;

/// A book.
#[entity]
#[access(list = signed_in)]
pub struct Book {
    #[field(key)]
    pub id: i64,
}

fn main() {}

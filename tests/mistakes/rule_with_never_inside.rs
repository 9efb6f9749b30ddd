use onefold::prelude::*;

/// A book.
#[entity]
#[access(read = signed_in || never)]
pub struct Book {
    #[field(key)]
    pub id: i64,
}

fn main() {}

use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[field(range = 0..10)]
    pub stars: i32,
}

fn main() {}

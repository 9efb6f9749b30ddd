use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    pub version: i32,
    pub not: bool,
}

fn main() {}

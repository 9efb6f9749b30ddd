use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[allow(non_snake_case)]
    pub pageCount: i32,
}

fn main() {}

use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[field(len = 1..=9)]
    pub pages: i32,
}

fn main() {}

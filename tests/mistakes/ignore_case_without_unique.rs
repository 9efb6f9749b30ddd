use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[field(ignore_case)]
    pub title: String,
}

fn main() {}

use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    pub year: i16,
    #[field(numbered(year))]
    pub number: i64,
}

fn main() {}

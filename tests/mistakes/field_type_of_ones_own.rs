use onefold::prelude::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Isbn(String);

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    pub isbn: Option<Isbn>,
}

fn main() {}

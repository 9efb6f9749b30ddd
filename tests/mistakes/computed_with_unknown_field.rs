use onefold::prelude::*;

/// A shelf.
#[entity]
pub struct Shelf {
    #[field(key)]
    pub id: i64,
    #[field(computed = books.sum(pgaes))]
    pub pages: i64,
}

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[field(references = Shelf, inverse = books)]
    pub shelf_id: i64,
    pub pages: i32,
}

fn main() {}

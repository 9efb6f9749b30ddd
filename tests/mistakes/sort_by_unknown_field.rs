use onefold::prelude::*;

/// A book.
#[entity(columns(title), sort(-titel))]
pub struct Book {
    #[field(key)]
    pub id: i64,
    pub title: String,
}

fn main() {}

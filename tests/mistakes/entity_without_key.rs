use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    pub title: String,
}

fn main() {}

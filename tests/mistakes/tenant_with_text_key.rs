use onefold::prelude::*;

/// A book.
#[entity(tenant)]
pub struct Book {
    #[field(key)]
    pub isbn: String,
}

fn main() {}

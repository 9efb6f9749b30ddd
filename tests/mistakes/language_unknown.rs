use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[field(search, language = englsh)]
    pub text: String,
}

fn main() {}

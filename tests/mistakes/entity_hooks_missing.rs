use onefold::prelude::*;

/// A book.
#[entity(hooks)]
pub struct Book {
    #[field(key)]
    pub id: i64,
}

fn main() {}

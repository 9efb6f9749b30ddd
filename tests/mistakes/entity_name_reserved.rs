use onefold::prelude::*;

/// A book.
#[entity]
pub struct User {
    #[field(key)]
    pub id: i64,
}

fn main() {}

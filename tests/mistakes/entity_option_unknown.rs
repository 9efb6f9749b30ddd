use onefold::prelude::*;

/// A book.
#[entity(soft_delet)]
pub struct Book {
    #[field(key)]
    pub id: i64,
}

fn main() {}

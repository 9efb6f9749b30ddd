use onefold::prelude::*;

onefold::roles! { global { librarian } }

/// A book.
#[entity]
#[access(read = role(librarain))]
pub struct Book {
    #[field(key)]
    pub id: i64,
}

fn main() {}

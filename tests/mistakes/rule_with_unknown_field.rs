use onefold::prelude::*;

/// A book.
#[entity]
#[access(read = ownr_id == caller.id)]
pub struct Book {
    #[field(key)]
    pub id: i64,
    pub owner_id: Uuid,
}

fn main() {}

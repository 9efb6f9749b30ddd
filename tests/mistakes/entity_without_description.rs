use onefold::prelude::*;

#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
}

fn main() {}

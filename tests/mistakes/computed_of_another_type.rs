use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    pub pages: i32,
    #[field(computed = pages / 2)]
    pub sheets: String,
}

fn main() {}

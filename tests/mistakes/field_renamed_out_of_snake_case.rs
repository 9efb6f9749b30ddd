use onefold::prelude::*;

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[serde(rename = "pageCount")]
    pub pages: i32,
}

fn main() {}

use onefold::prelude::*;

#[entity]
pub enum Book {
    Thin,
}

fn main() {}

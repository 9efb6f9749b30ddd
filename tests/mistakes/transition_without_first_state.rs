use onefold::prelude::*;

#[enumeration]
pub enum State {
    In,
    Out,
}

/// A book.
#[entity]
pub struct Book {
    #[field(key)]
    pub id: i64,
    #[transition(lend, from = In, to = Out)]
    pub state: State,
}

fn main() {}

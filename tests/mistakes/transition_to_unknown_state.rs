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
    #[field(default = State::In)]
    #[transition(lend, from = In, to = Gone)]
    pub state: State,
}

fn main() {}

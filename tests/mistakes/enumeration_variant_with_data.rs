use onefold::prelude::*;

#[enumeration]
pub enum State {
    Out(i32),
}

fn main() {}

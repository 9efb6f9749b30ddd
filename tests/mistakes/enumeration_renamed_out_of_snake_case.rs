use onefold::prelude::*;

#[enumeration]
pub enum State {
    #[serde(rename = "on-loan")]
    OnLoan,
}

fn main() {}

use onefold::prelude::*;

#[input]
#[serde(rename_all = "camelCase")]
pub struct Loan {
    pub due_date: Date,
}

fn main() {}

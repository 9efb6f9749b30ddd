use onefold::prelude::*;

/// A scan.
#[entity]
pub struct Scan {
    #[field(key)]
    pub id: i64,
    #[field(accept = ".pdf")]
    pub file: File,
}

fn main() {}

use onefold::prelude::*;

#[input]
pub struct Login {
    pub password: Option<Secret>,
}

#[input]
pub struct Logins {
    pub all: Vec<Login>,
}

/// A supplier.
#[entity]
pub struct Supplier {
    #[field(key)]
    pub id: i64,
    pub keys: Vec<Secret>,
    pub logins: Option<Json<Logins>>,
}

fn main() {}

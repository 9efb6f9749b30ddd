//! The application that the benchmark drives: one entity of ten columns, with rules and constraints.

use onefold::prelude::*;

onefold::roles! { global { clerk } }

/// Something in stock.
#[entity(index(category, name))]
#[access(read = role(clerk), write = role(clerk))]
pub struct Item {
    #[field(key)]
    pub id: i64,
    #[field(len = 1..=200, label)]
    pub name: String,
    #[field(len = 1..=40)]
    pub category: String,
    pub city: String,
    #[field(email)]
    pub email: String,
    #[field(range = 0..)]
    pub quantity: i32,
    pub price: i64,
    pub rating: f64,
    pub active: bool,
    pub note: Option<String>,
}

#[global_allocator]
static ALLOCATOR: onefold::Allocator = onefold::Allocator;

fn main() -> std::process::ExitCode {
    onefold::app!().run()
}

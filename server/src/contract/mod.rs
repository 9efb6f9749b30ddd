//! What callers are told: the OpenAPI document, the tool listing, and the files that `gen` writes from them.

mod access_table;
mod breaks;
mod components;
pub mod generate;
pub mod openapi;
mod plugin;
mod portable;
pub mod routes;
mod streams;
pub mod tools;

use crate::registry::Registry;

/// The mistakes that show only in the contract as a whole.
pub fn mistakes(registry: &'static Registry) -> Vec<String> {
    [tools::mistakes(registry), routes::clashes(registry)].concat()
}

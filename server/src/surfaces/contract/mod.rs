//! What callers are told: the OpenAPI document, the tool listing, and the files that `gen` writes from them.

pub mod access_table;
pub mod advice;
pub mod breaks;
mod components;
mod describe;
pub mod openapi;
mod parameters;
pub mod plugin;
mod portable;
pub mod routes;
mod streams;
pub mod tools;

pub use parameters::{Subscription, Upload};
pub use routes::{Body, ENTITY, EntityRoute, Route};

use crate::schema::Registry;

/// The mistakes that show only in the contract as a whole.
pub fn mistakes(registry: &'static Registry) -> Vec<String> {
    [tools::mistakes(registry), routes::clashes(registry)].concat()
}

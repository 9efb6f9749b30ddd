//! Tests that reach inside the crate, since they edit declarations at run time or ask the database for its plans.

mod migrations;
mod plans;

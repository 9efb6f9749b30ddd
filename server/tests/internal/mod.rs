//! Tests that reach inside the crate, since they make declarations at run time or ask the database for its plans.

mod contracts;
#[cfg(not(any(feature = "postgres", feature = "s3", feature = "xlsx")))]
mod features;
mod migrations;
mod plans;

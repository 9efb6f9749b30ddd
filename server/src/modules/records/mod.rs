//! The built-in operations, declared with the same macro as an application's.
//!
//! Their doc comments are what a model reads in every conversation, so each word counts against a budget.

mod aggregate;
mod batch;
mod empty;
mod guides;
mod history;
mod reads;
mod search;
mod writes;

//! Reads records under the caller's rules.

mod cursor;
mod expand;
pub(super) mod fetch;
pub(super) mod page;

pub(super) mod ranking;
pub(super) mod slow;

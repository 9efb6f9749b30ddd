//! The typed front that handlers and hooks work through.

#[doc(hidden)]
pub mod classes;
pub(super) mod cx;
pub(super) mod entity;
pub(super) mod filter;
pub(super) mod find;
pub(super) mod hooks;
pub(super) mod relation;
pub(super) mod state;

//! A caller's query and rules become one statement.

mod admins_agent;
pub(super) mod advice;
pub(super) mod binder;
pub(super) mod cond;
pub(super) mod filter;
pub(super) mod hops;
pub(super) mod order;
pub(super) mod path;
pub(super) mod select;
pub(super) mod selection;
pub(super) mod sql;
pub(super) mod typed_filter;
pub(super) mod view;

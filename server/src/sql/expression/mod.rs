//! Values that a statement works out: for filters, sorting, computed fields and measures.

pub(super) mod aggregate;
mod bucket;
mod calls;
mod groups;
mod lowering;
pub(super) mod measure;
pub(super) mod parser;
pub(super) mod parts;
pub(super) mod term;

//! Tables that Onefold did not make.
//!
//! The database's [catalog] is [reflected](reflect) as entities, which can be served as they are or written out as
//! [source]. Either way, the start [binds](binding) each entity to what the catalog says of its table.

pub(super) mod binding;
pub(super) mod catalog;
mod column;
mod losses;
pub(super) mod names;
pub(super) mod reflect;
pub(super) mod source;
mod spelling;
pub mod statements;
mod types;
mod values;

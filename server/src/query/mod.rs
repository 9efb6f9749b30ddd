//! Planning: a caller's query and rules become one statement. Nothing here does I/O.

mod aggregate;
mod binder;
mod cond;
mod filter;
mod measure;
mod order;
mod path;
#[cfg(test)]
mod plans;
mod select;
mod selection;
mod sql;
mod view;

pub use binder::Change;
pub use cond::Cond;
pub use order::{Carried, Order, Position};
pub use path::Step;
pub use select::{Row, Select};
pub use selection::Selection;
pub use sql::Sql;
pub use view::{Authority, View, sign_in};

//! Undoes changes from their audit entries.

pub(super) mod changes;
mod history;
mod outcome;
pub(super) mod reverse;

//! Undoes changes from their audit entries.

pub(super) mod changes;
mod history;
mod outcome;
mod pages;
pub(super) mod reverse;

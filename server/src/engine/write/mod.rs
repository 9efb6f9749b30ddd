//! Writes records: rules, validation, hooks and cascades.

pub(super) mod create;
pub(super) mod delete;
pub(super) mod echo;
mod existing;
pub(super) mod hooks;
pub(super) mod input;
pub(super) mod integrity;
pub(super) mod numbers;
pub(super) mod purge;
pub(super) mod restore;
pub(super) mod rows;
pub(super) mod sets;
pub(super) mod transition;
pub(super) mod update;
pub(super) mod upsert;
mod violation;

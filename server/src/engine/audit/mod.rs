//! Reads the audit: an entry is visible under its record's present rules, and its values under those of their time.

pub(super) mod changes;
pub(super) mod entry;
pub(super) mod pages;
pub(super) mod past;
pub(super) mod table;
pub(super) mod undone;
pub(super) mod visibility;

//! Moves records in from files and out to files, under the same rules, hooks and audit as any other call.

mod cells;
mod dates;
mod delimited;
mod export;
mod folder;
mod formula;
mod import;
mod input;
mod jobs;
mod json;
mod module;

mod numbers;
mod options;
mod quotes;
mod source;
mod stale;
mod table;
#[cfg(feature = "xlsx")]
mod xlsx;

pub use export::{Export, csv, export_file};
pub use folder::sources_in;
pub use import::Imported;
pub use input::Input;
pub use jobs::{import_approved, import_files, import_upload};
pub use module::Transfers;
pub use options::ImportOptions;
pub use source::Source;

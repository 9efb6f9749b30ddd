//! Moves records in from files and out to files, under the same rules, hooks and audit as any other call.

mod cells;
mod columns;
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
mod names;
mod numbers;
mod options;
mod quotes;
mod refusals;
mod rows;
mod source;
mod stale;
mod table;
mod totals;
#[cfg(feature = "xlsx")]
mod workbook;

pub use export::{Export, csv, export_file};
pub use folder::sources_in;
pub use import::Imported;
pub use input::Input;
pub use jobs::{import_approved, import_files, import_upload};
pub use module::Transfers;
pub use options::ImportOptions;
pub use source::Source;

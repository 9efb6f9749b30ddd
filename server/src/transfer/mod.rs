//! Moves records in from files and out to files, under the same rules, hooks and audit as any other call.

mod cells;
mod dates;
mod delimited;
mod export;
mod folder;
mod formula;
mod import;
mod input;
mod json;
mod number_format;
mod numbers;
mod options;
mod quotes;
mod source;
mod stale;
mod table;
mod workbook;
mod workbook_layout;
mod workbook_size;
mod workbook_writer;

pub use export::{Export, csv};
pub use folder::sources_in;
pub use import::{Controls, Outcome};
pub use input::Input;
pub use options::ImportOptions;
pub use source::Source;

/// A name as people write it: `Unit Price`, `UnitPrice` and `unit_price` are the same.
fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

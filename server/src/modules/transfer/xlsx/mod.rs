//! Reads and writes workbooks.

mod layout;
mod number_format;
mod reader;
mod size;
mod writer;

pub use reader::scan;
pub use writer::Sheet;

//! Reads xlsx, xls and ods workbooks, and writes xlsx.

mod merged;
mod ods;
mod sheet;
mod size;
mod writer;
mod xls;
mod xlsx;

use std::io::BufReader;

pub use writer::Sheet;

use super::source::{Sink, Source};
use crate::schema::{Error, Result};

/// Both xlsx and ods are zip archives.
pub fn scan_archive(source: &Source, each: Sink<'_>) -> Result<()> {
    let archive = zip::ZipArchive::new(BufReader::new(source.input.clone()));
    let archive = archive.map_err(|_| Error::invalid("It is a damaged workbook. Save it again."))?;
    match archive.index_for_name(ods::CONTENT) {
        Some(_) => sheet::scan(source, ods::Book(archive), each),
        None => sheet::scan(source, xlsx::Book::open(source, archive)?, each),
    }
}

pub fn scan_xls(source: &Source, each: Sink<'_>) -> Result<()> {
    sheet::scan(source, xls::Book::open(source)?, each)
}

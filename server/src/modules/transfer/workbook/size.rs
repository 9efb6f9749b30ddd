//! Refuses a workbook that would fill the memory. A small archive can unpack to any size, whatever it declares, so
//! it is measured by unpacking.

use std::io::{self, BufRead, BufReader, Read};

use super::sheet::Archive;
use crate::{
    modules::transfer::source::unreadable,
    schema::{Code, Error, Result, limits},
};

pub fn too_large() -> Error {
    Error::new(Code::TooLarge, "The workbook, or one of its rows, is too large when unpacked. Save it as CSV.")
}

/// The size of a sheet. The reader holds a cell's value up to its closing tag, so a row ends only outside one.
fn measure_sheet(sheet: impl Read) -> Result<u64> {
    let (mut sheet, mut piece, mut open) = (BufReader::new(sheet), Vec::new(), Vec::new());
    let (mut size, mut row_start, mut merged) = (0, 0, 0);
    loop {
        piece.clear();
        let count = (&mut sheet).take(limits::IMPORT_ROW_BYTES + 1).read_until(b'<', &mut piece).map_err(unreadable)?;
        size += count as u64;
        let tag = piece.split(|byte| *byte == b'>').next().unwrap_or_default();
        let name = tag.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        merged += usize::from(name.ends_with(b"mergeCell"));
        // In a comment or in CDATA, text could pass for a tag.
        if tag.starts_with(b"!") {
            return Err(Error::invalid(
                "A sheet has an XML comment or CDATA. Open the workbook and save it again, or use CSV.",
            ));
        } else if size - row_start > limits::IMPORT_ROW_BYTES || merged > limits::MERGED_RANGES {
            return Err(too_large());
        } else if count == 0 {
            return Ok(size);
        } else if name.strip_prefix(b"/") == Some(&open) {
            open.clear();
        } else if open.is_empty() && !tag.ends_with(b"/") && !tag.starts_with(b"/") {
            match name.rsplit(|byte| *byte == b':').next() {
                Some(b"is" | b"v" | b"f") => open = name.to_vec(),
                Some(b"c") => {}
                _ => row_start = size,
            }
        }
    }
}

pub fn check(archive: &mut Archive) -> Result<()> {
    let mut admission = [limits::WORKBOOK_HELD_BYTES, limits::IMPORT_BYTES];
    for at in 0..archive.len() {
        let part = archive.by_index(at).map_err(unreadable)?;
        let is_sheet = part.name_raw().starts_with(b"xl/worksheets/sheet");
        let admission = &mut admission[usize::from(is_sheet)];
        let mut part = part.take(*admission + 1);
        let size =
            if is_sheet { measure_sheet(part)? } else { io::copy(&mut part, &mut io::sink()).map_err(unreadable)? };
        *admission = admission.checked_sub(size).ok_or_else(too_large)?;
    }
    Ok(())
}

//! Reads one sheet of an xlsx workbook, a cell at a time.

use std::{
    fs::File,
    io::{self, BufReader, Read},
};

use calamine::{DataRef, Reader, SheetVisible, Xlsx};

use super::{
    plain,
    source::{Cell, Sink, Source, unreadable},
    table::{HEADER_WITHIN_ROWS, find_header},
};
use crate::{Code, Error, Result, limits, spelling};

pub const MEDIA_TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
/// The columns that a sheet can have.
const COLUMNS: usize = 16_384;

/// A small archive can unpack to any size, whatever it declares, so it is measured by unpacking.
fn check_size(source: &Source) -> Result<()> {
    let file = BufReader::new(File::open(&source.path).map_err(unreadable)?);
    let mut archive = zip::ZipArchive::new(file)
        .map_err(|_| Error::invalid("It is not an xlsx workbook, or it is protected by a password."))?;
    let mut room = [limits::WORKBOOK_HELD_BYTES, limits::IMPORT_BYTES];
    for at in 0..archive.len() {
        let part = archive.by_index(at).map_err(unreadable)?;
        let is_streamed =
            [b"xl/worksheets/sheet".as_slice(), b"xl/media/"].iter().any(|start| part.name_raw().starts_with(start));
        let room = &mut room[usize::from(is_streamed)];
        let size = io::copy(&mut part.take(*room + 1), &mut io::sink()).map_err(unreadable)?;
        *room = room
            .checked_sub(size)
            .ok_or_else(|| Error::new(Code::TooLarge, "The workbook is too large when unpacked. Save it as CSV."))?;
    }
    Ok(())
}

/// The one that is named, or the only one, or the one named after the entity.
fn sheet(source: &Source, book: &Xlsx<BufReader<File>>) -> Result<String> {
    let shown = book.sheets_metadata().iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let names: Vec<_> = shown.map(|sheet| sheet.name.as_str()).collect();
    let wanted = source.options.sheet.as_deref();
    let named = names.iter().find(|name| plain(name) == plain(wanted.unwrap_or(source.entity.name)));
    match (named, wanted, names.as_slice()) {
        (Some(name), ..) | (_, None, [name]) => Ok((*name).to_owned()),
        (_, Some(wanted), _) => Err(Error::field("sheet", spelling::unknown("sheet", wanted, &names))),
        _ => Err(Error::invalid(format!(
            "It has several sheets. Set the option sheet to one of: {}.",
            spelling::excerpt(&names.join(", "))
        ))),
    }
}

fn cell(value: &DataRef<'_>) -> Cell {
    match value {
        DataRef::Empty => Cell::Text(String::new()),
        DataRef::SharedString(text) => Cell::Text((*text).to_owned()),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => Cell::Text(text.clone()),
        DataRef::Int(number) => Cell::Text(number.to_string()),
        DataRef::Bool(flag) => Cell::Text(flag.to_string()),
        DataRef::Float(number) => Cell::Number(*number),
        DataRef::DateTime(time) => {
            time.as_datetime().filter(|_| time.is_datetime()).map_or(Cell::Number(time.as_f64()), Cell::Time)
        }
        DataRef::Error(error) => Cell::Broken(format!("Holds the error {error} of a formula.")),
    }
}

pub fn scan(source: &Source, each: Sink<'_>) -> Result<()> {
    check_size(source)?;
    let mut book: Xlsx<_> = calamine::open_workbook(&source.path).map_err(unreadable)?;
    let name = sheet(source, &book)?;
    let mut reader = book.worksheet_cells_reader(&name).map_err(unreadable)?;
    let last_row = reader.dimensions().end.0;
    let mut next = reader.next_cell().map_err(unreadable)?;
    let mut next_row = || -> Result<Option<(u64, Vec<Cell>)>> {
        let Some((row, _)) = next.as_ref().map(calamine::Cell::get_position) else { return Ok(None) };
        let mut cells = Vec::new();
        while let Some(found) = next.take_if(|found| found.get_position().0 == row) {
            let column = found.get_position().1 as usize;
            if column < COLUMNS && *found.get_value() != DataRef::Empty {
                cells.resize_with(column.max(cells.len()), || Cell::Text(String::new()));
                cells.push(cell(found.get_value()));
            }
            next = reader.next_cell().map_err(unreadable)?;
        }
        source.advance(row.into(), last_row.into());
        Ok(Some((u64::from(row) + 1, cells)))
    };
    let mut rows = std::iter::from_fn(|| next_row().transpose());
    let first: Vec<_> = rows.by_ref().take(HEADER_WITHIN_ROWS).collect::<Result<_>>()?;
    let text = |cell: &Cell| if let Cell::Text(text) = cell { text.clone() } else { "(not text)".into() };
    let (at, header) =
        find_header(source, first.iter().map(|(_, cells)| cells.iter().map(text).collect()).enumerate())?;
    for row in first.into_iter().skip(at + 1).map(Ok).chain(rows) {
        let (number, mut cells) = row?;
        cells.resize_with(cells.len().max(header.width()), || Cell::Text(String::new()));
        let stray = |_| Error::invalid(format!("Row {number} has a value in a column that has no name in the header."));
        header.row(number, cells).map_err(stray)?.map_or(Ok(()), &mut *each)?;
    }
    Ok(())
}

//! Reads a CSV file as the rows of one entity. The entity's fields tell where the header is and what separates cells.

use std::{
    fs::File,
    io::{Chain, Read, Seek},
    path::Path,
};

use csv::{ErrorKind, Reader, ReaderBuilder, StringRecord};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde_json::{Map, Value as Json};

use super::plain;
use crate::{
    Error, Result,
    error::Faults,
    registry::{Entity, Field},
    spelling,
    value::Kind,
};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header is looked for, below any title.
const HEADER_WITHIN_ROWS: usize = 20;
const HEADER_WITHIN_BYTES: u64 = 1 << 20;

/// A last row of our own. The reader takes an unclosed quote to run to the end, and so to swallow this too.
const END: &str = "\n\0end\n";

type Rows<R> = Reader<Chain<DecodeReaderBytes<R, Vec<u8>>, &'static [u8]>>;

pub struct CsvFile {
    rows: Rows<File>,
    /// The field of each column; `None` where its header is blank.
    columns: Vec<Option<&'static Field>>,
}

fn rows<R: Read>(bytes: R, separator: u8) -> Rows<R> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.chain(END.as_bytes()))
}

fn field_for(entity: &'static Entity, header: &str) -> Option<&'static Field> {
    let named = |same: &dyn Fn(&str) -> bool| {
        entity.fields.iter().find(|field| same(field.name) || field.alias.is_some_and(same))
    };
    named(&|name| name == header).or_else(|| named(&|name| plain(name) == plain(header)))
}

fn unreadable(error: csv::Error) -> Error {
    Error::invalid(match error.kind() {
        ErrorKind::Utf8 { pos, .. } => {
            format!("Line {} is not UTF-8. Save the file as UTF-8.", pos.as_ref().map_or(1, |pos| pos.line()))
        }
        _ => format!("It cannot be read: {error}."),
    })
}

impl CsvFile {
    pub fn open(path: &Path, entity: &'static Entity) -> Result<Self> {
        let mut file = File::open(path).map_err(|error| unreadable(error.into()))?;
        // The header is the first row that names the most fields.
        let mut best = (0, SEPARATORS[0], 0);
        for separator in SEPARATORS {
            let mut start = rows((&file).take(HEADER_WITHIN_BYTES), separator);
            for (at, row) in start.byte_records().take(HEADER_WITHIN_ROWS).enumerate() {
                let row = StringRecord::from_byte_record_lossy(row.map_err(unreadable)?);
                let named = row.iter().filter(|cell| field_for(entity, cell).is_some()).count();
                if named > best.0 {
                    best = (named, separator, at);
                }
            }
            file.rewind().map_err(|error| unreadable(error.into()))?;
        }
        let names: Vec<_> = entity.data_fields().map(|field| field.name).collect();
        let (1.., separator, above) = best else {
            return Err(Error::invalid(format!(
                "It has no header row that names fields of {}: {}.",
                entity.name,
                names.join(", ")
            )));
        };

        let mut rows = rows(file, separator);
        let header = rows.byte_records().nth(above).transpose().map_err(unreadable)?.unwrap_or_default();
        let mut faults = Faults::default();
        let mut columns: Vec<Option<&'static Field>> = Vec::new();
        for cell in StringRecord::from_byte_record_lossy(header).iter().map(str::trim) {
            let field = field_for(entity, cell);
            match field {
                None if cell.is_empty() => {}
                None => faults.add("header", spelling::unknown("column", cell, &names)),
                Some(field) if columns.iter().flatten().any(|earlier| earlier.index == field.index) => {
                    faults.add("header", format!("Two columns are named {}.", field.name));
                }
                Some(_) => {}
            }
            columns.push(field);
        }
        faults.finish().map(|()| Self { rows, columns })
    }

    /// The next row that is not empty, with its line number, as the `data` of a create.
    pub fn next_row(&mut self) -> Result<Option<(u64, Map<String, Json>)>> {
        let mut row = StringRecord::new();
        while self.rows.read_record(&mut row).map_err(unreadable)? {
            let line = row.position().map_or(0, |position| position.line());
            if row.as_slice() == END.trim() || row.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            } else if row.as_slice().ends_with(END) {
                return Err(Error::invalid(format!("Line {line} has a quote that is never closed.")));
            }
            let named = self.columns.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            let is_stray =
                |(at, cell): (usize, &str)| !cell.trim().is_empty() && self.columns.get(at).is_none_or(Option::is_none);
            if row.len() < named || row.iter().enumerate().any(is_stray) {
                let hint = "A cell that holds the separator needs quotes, and each column a name";
                return Err(Error::invalid(format!(
                    "Line {line} has {} cells, and the header names {named}. {hint}.",
                    row.len()
                )));
            }
            let cells = self
                .columns
                .iter()
                .zip(&row)
                .filter_map(|(field, cell)| Some(((*field)?.name.to_owned(), value((*field)?, cell)?)));
            return Ok(Some((line, cells.collect())));
        }
        Ok(None)
    }
}

/// A cell is read by its field's declared type, so `0171` stays text. A blank one is null where that is allowed, and
/// is otherwise left to the field's default.
fn value(field: &Field, cell: &str) -> Option<Json> {
    let cell = if matches!(field.kind, Kind::Text | Kind::Secret) { cell } else { cell.trim() };
    match field.kind {
        _ if cell.is_empty() => field.nullable.then_some(Json::Null),
        Kind::Json(_) => Some(serde_json::from_str(cell).unwrap_or_else(|_| cell.into())),
        _ => Some(cell.into()),
    }
}

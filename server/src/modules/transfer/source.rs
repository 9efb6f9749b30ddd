//! One file to import, and its rows as they are spelled there.

use std::{
    cell::Cell as Shared,
    collections::BTreeSet,
    io::{self, Read},
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use chrono::NaiveDateTime;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value as Json;

use super::{
    delimited,
    input::Input,
    json,
    options::{Format, ImportOptions},
};
use crate::{
    schema::{Entity, Error, Field, Result, limits},
    sql::View,
};

pub struct Source {
    pub entity: &'static Entity,
    pub name: String,
    /// How far the reading is, in thousandths.
    pub progress: AtomicU64,
    /// The fields that the importer knows of. Any other column is unknown.
    pub(super) fields: Vec<&'static Field>,
    pub(super) input: Input,
    pub(super) format: Format,
    pub(super) options: ImportOptions,
    /// Once the header is found: each field's name with its spelling there, and the separator.
    pub(super) headings: OnceLock<Vec<(&'static str, String)>>,
    pub(super) separator: OnceLock<u8>,
    /// What has been left out.
    notes: Mutex<BTreeSet<String>>,
}

#[derive(Clone)]
pub enum Cell {
    Text(String),
    /// A workbook's number, and its date or time.
    Number(f64),
    Time(NaiveDateTime),
    /// A value that is what it says: null is null, and an empty text is text.
    Json(Json),
    /// Why it has no value.
    Broken(String),
}

impl Cell {
    pub fn is_blank(&self) -> bool {
        matches!(self, Cell::Text(text) if text.trim().is_empty())
    }
}

pub struct Row {
    /// Its line, its row in a sheet, or its place in a list.
    pub number: u64,
    pub cells: Vec<(&'static Field, Cell)>,
}

pub type Sink<'a> = &'a mut dyn FnMut(Row) -> Result<()>;

pub fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("It cannot be read: {error}."))
}

pub fn not_utf8(place: &str) -> Error {
    Error::invalid(format!(
        "{place} is not UTF-8. Set the option encoding, such as to windows-1252, or save the file as UTF-8."
    ))
}

/// Counts the bytes of a file, and fails where one row takes too many: a parser holds a whole row.
struct Metered<'a> {
    file: Input,
    read: &'a Shared<u64>,
    row_start: &'a Shared<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.read.get() - self.row_start.get() > limits::IMPORT_ROW_BYTES {
            let most = limits::IMPORT_ROW_BYTES >> 20;
            return Err(io::Error::other(format!("a row is longer than {most} MiB; a quote may be left open")));
        }
        self.file.read(buffer).inspect(|count| self.read.update(|read| read + *count as u64))
    }
}

/// Where a parser is in a text file.
#[derive(Default)]
pub struct Meter {
    read: Shared<u64>,
    row_start: Shared<u64>,
    size: Shared<u64>,
}

impl Source {
    pub fn new(
        view: &View<'_>,
        entity: &str,
        input: Input,
        (name, content_type): (&str, &str),
        options: ImportOptions,
    ) -> Result<Self> {
        let entity = options.check(view, entity)?;
        let format = options.format.map_or_else(|| Format::of(name, content_type), Ok)?;
        let (progress, headings, separator, notes) = Default::default();
        Ok(Self {
            entity,
            name: name.into(),
            fields: view.known_fields(entity).into_iter().chain(view.computed_fields(entity)).collect(),
            input,
            format,
            options,
            progress,
            headings,
            separator,
            notes,
        })
    }

    pub(super) fn note(&self, note: String) {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).insert(format!("{}: {note}", self.name));
    }

    pub(super) fn notes(&self) -> BTreeSet<String> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the file from its start.
    pub(super) fn scan(&self, each: Sink<'_>) -> Result<()> {
        match self.format {
            Format::Csv | Format::Tsv => delimited::scan(self, each),
            Format::Json | Format::Jsonl => json::scan(self, each),
            #[cfg(feature = "xlsx")]
            Format::Xlsx => super::xlsx::scan(self, each),
            #[cfg(not(feature = "xlsx"))]
            Format::Xlsx => Err(Error::built_without("xlsx")),
        }
    }

    /// The file as UTF-8, from the declared encoding or that of its byte order mark.
    pub(super) fn text<'a>(&self, meter: &'a Meter) -> Result<impl Read + use<'a>> {
        let file = self.input.clone();
        meter.size.set(file.size().map_err(unreadable)?);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(self.options.legacy_encoding()?).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(decoder.build(Metered { file, read: &meter.read, row_start: &meter.row_start }))
    }

    pub(super) fn end_of_row(&self, meter: &Meter) {
        meter.row_start.set(meter.read.get());
        self.advance(meter.read.get(), meter.size.get());
    }

    pub(super) fn advance(&self, done: u64, total: u64) {
        self.progress.store((done * 1_000 / total.max(1)).min(1_000), Ordering::Relaxed);
    }

    pub(super) fn field_for(&self, heading: &str) -> Option<&'static Field> {
        let named = |same: &dyn Fn(&str) -> bool| self.fields.iter().copied().find(|field| field.names().any(same));
        named(&|name| name == heading).or_else(|| {
            let heading = plain(heading);
            named(&|name| plain(name) == heading)
        })
    }

    pub(super) fn field_names(&self) -> Vec<&'static str> {
        self.entity
            .data_fields()
            .map(|field| field.name)
            .filter(|name| self.fields.iter().any(|field| field.name == *name))
            .collect()
    }

    /// Says which row an error is about, and in `errors` which column.
    pub(super) fn locate(&self, error: Error, row: u64) -> Error {
        let unit = match self.format {
            Format::Csv | Format::Tsv | Format::Jsonl => "line",
            Format::Json => "item",
            Format::Xlsx => "row",
        };
        let heading = |field: &str| {
            let heading = self.headings.get()?.iter().find(|(name, _)| *name == field)?;
            Some(heading.1.clone())
        };
        error.in_row(row, heading).during(format!("{}, {unit} {row}", self.name))
    }
}

/// A name as people write it: `Unit Price`, `UnitPrice` and `unit_price` are the same.
pub fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

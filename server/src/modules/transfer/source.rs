//! One file to import, and its rows as they are spelled there.

use std::{
    cell::Cell as Shared,
    io::{self, BufRead, BufReader, Read},
    rc::Rc,
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use chrono::NaiveDateTime;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indexmap::IndexSet;
use serde_json::Value as Json;

use super::{
    columns::{Column, Vocabulary},
    delimited,
    input::Input,
    json,
    options::{Format, ImportOptions},
};
use crate::{
    schema::{Entity, Error, Result, limits},
    sql::View,
};

/// So much of a file, from its first letter beyond ASCII, shows its encoding.
const TELLING_BYTES: usize = 256 << 10;
/// Where few bytes tell, the detector leans to the encodings of this country, which are the most common.
const WESTERN: &[u8] = b"uk";
/// Notes on one file.
const NOTES: usize = 20;

pub struct Source {
    pub entity: &'static Entity,
    pub name: String,
    /// How far the reading is, in thousandths.
    pub progress: AtomicU64,
    pub(super) vocabulary: Vocabulary,
    pub(super) input: Input,
    /// The format that the option or the file's name gives.
    pub(super) format: Format,
    pub(super) options: ImportOptions,
    /// Once the header is found: each field's name with its spelling there, and the separator.
    pub(super) headings: OnceLock<Vec<(&'static str, String)>>,
    pub(super) separator: OnceLock<u8>,
    /// Once a workbook is open: whether it counts its days from 1904.
    pub(super) counts_from_1904: OnceLock<bool>,
    encoding: OnceLock<&'static Encoding>,
    /// What has been left out, or taken to be so.
    notes: Mutex<IndexSet<String>>,
}

/// How a workbook shows a number.
#[derive(Clone)]
#[cfg_attr(not(feature = "xlsx"), expect(dead_code))]
pub enum Look {
    Plain,
    /// It gives `None` where the format is not understood.
    Formatted(Rc<dyn Fn(f64) -> Option<String>>),
}

#[derive(Clone)]
#[cfg_attr(not(feature = "xlsx"), expect(dead_code))]
pub enum Cell {
    Text(String),
    /// A workbook's number, and its date or time.
    Number(f64, Look),
    Time(NaiveDateTime),
    /// A value that is what it says: null is null, and an empty text is text.
    Json(Json),
    /// Why it has no value.
    Broken(String),
}

impl Cell {
    pub const BLANK: Self = Self::Text(String::new());

    pub fn is_blank(&self) -> bool {
        // DOS ended a file with this control character.
        matches!(self, Cell::Text(text) if text.trim().trim_matches('\x1a').is_empty())
    }

    /// As it stands in the file.
    pub fn spelling(&self) -> String {
        match self {
            Cell::Text(text) | Cell::Json(Json::String(text)) => text.clone(),
            Cell::Number(number, _) => super::numbers::as_shown(*number),
            Cell::Time(time) => time.to_string(),
            Cell::Json(Json::Null) | Cell::Broken(_) => String::new(),
            Cell::Json(value) => value.to_string(),
        }
    }
}

pub struct Row {
    /// Its line, its row in a sheet, or its place in a list.
    pub number: u64,
    pub cells: Vec<(Rc<Column>, Cell)>,
}

pub type Sink<'a> = &'a mut dyn FnMut(Row) -> Result<()>;

pub fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("It cannot be read: {error}."))
}

/// Says which option would settle the matter, for a program to offer it.
pub fn asking_for(option: &str, mut error: Error) -> Error {
    error.add_member("option".into(), option.into());
    error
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
        let (progress, headings, separator, counts_from_1904, encoding, notes) = Default::default();
        Ok(Self {
            entity,
            name: name.into(),
            vocabulary: Vocabulary::new(view, entity, &options),
            input,
            format,
            options,
            progress,
            headings,
            separator,
            counts_from_1904,
            encoding,
            notes,
        })
    }

    pub(super) fn note(&self, note: impl std::fmt::Display) {
        let mut notes = self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        let note = format!("{}: {note}", self.name);
        if notes.len() < NOTES {
            notes.insert(note);
        } else if !notes.contains(&note) {
            notes.insert(format!("{}: there is more of the kind.", self.name));
        }
    }

    pub(super) fn notes(&self) -> IndexSet<String> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the file from its start. A workbook is known by its first bytes, whatever it is called.
    pub(super) fn scan(&self, each: Sink<'_>) -> Result<()> {
        let mut start = Vec::new();
        self.input.clone().take(4).read_to_end(&mut start).map_err(unreadable)?;
        match (start.as_slice(), self.format) {
            #[cfg(feature = "xlsx")]
            (b"PK\x03\x04", _) => super::workbook::scan_archive(self, each),
            #[cfg(feature = "xlsx")]
            (b"\xd0\xcf\x11\xe0", _) => super::workbook::scan_xls(self, each),
            #[cfg(not(feature = "xlsx"))]
            (b"PK\x03\x04" | b"\xd0\xcf\x11\xe0", _) => Err(Error::built_without("xlsx")),
            (_, Format::Csv | Format::Tsv) => delimited::scan(self, each),
            (_, Format::Json | Format::Jsonl) => json::scan(self, each),
            (_, format) => Err(Error::invalid(format!(
                "It is not an {format} workbook. If it is text with separators, set the option format to csv."
            ))),
        }
    }

    pub(super) fn is_workbook(&self) -> bool {
        self.counts_from_1904.get().is_some()
    }

    pub(super) fn is_json(&self) -> bool {
        matches!(self.format, Format::Json | Format::Jsonl) && !self.is_workbook()
    }

    /// The one that is declared, or else the one that the file's bytes show.
    pub(super) fn encoding(&self) -> Result<&'static Encoding> {
        if let Some(known) = self.options.encoding()?.or(self.encoding.get().copied()) {
            return Ok(known);
        }
        let (mut file, mut sample) = (BufReader::with_capacity(1 << 16, self.input.clone()), Vec::new());
        while sample.len() < TELLING_BYTES
            && let chunk @ [_, ..] = file.fill_buf().map_err(unreadable)?
        {
            sample.extend(Some(chunk).filter(|chunk| !sample.is_empty() || !chunk.is_ascii()).into_iter().flatten());
            let count = chunk.len();
            file.consume(count);
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&sample, sample.len() < TELLING_BYTES);
        // A guess would garble a file that is UTF-8 but for some bytes, and a byte order mark needs none.
        let weigh = |chunk: std::str::Utf8Chunk<'_>| {
            chunk.valid().chars().filter(|letter| !letter.is_ascii()).count() as i64 - chunk.invalid().len() as i64
        };
        let is_unicode = sample.utf8_chunks().map(weigh).sum::<i64>() >= 0 || Encoding::for_bom(&sample).is_some();
        let found = if is_unicode { UTF_8 } else { detector.guess(Some(WESTERN), Utf8Detection::Allow) };
        if found != UTF_8 {
            self.note(format!("it was read as {}. If letters are wrong, set the option encoding.", found.name()));
        }
        Ok(self.encoding.get_or_init(|| found))
    }

    pub(super) fn miscoded(&self, line: u64) -> Error {
        let name = self.encoding().map_or("text", Encoding::name);
        let cure = "Set the option encoding, such as to windows-1252, or save the file as UTF-8";
        asking_for("encoding", Error::invalid(format!("Line {line} is not {name}. {cure}.")))
    }

    /// The file as UTF-8. If it is that already, it is passed on unchecked.
    pub(super) fn text<'a>(&self, meter: &'a Meter) -> Result<impl Read + use<'a>> {
        let (file, encoding) = (self.input.clone(), Some(self.encoding()?).filter(|encoding| *encoding != UTF_8));
        meter.size.set(file.size().map_err(unreadable)?);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(decoder.build(Metered { file, read: &meter.read, row_start: &meter.row_start }))
    }

    pub(super) fn end_of_row(&self, meter: &Meter) {
        meter.row_start.set(meter.read.get());
        self.advance(meter.read.get(), meter.size.get());
    }

    pub(super) fn advance(&self, done: u64, total: u64) {
        self.progress.store((done * 1_000 / total.max(1)).min(1_000), Ordering::Relaxed);
    }

    /// What the format calls a row.
    pub(super) fn unit(&self) -> &'static str {
        match self.format {
            _ if self.is_workbook() => "row",
            Format::Json => "item",
            _ => "line",
        }
    }

    /// Says which row an error is about, and in `errors` which column.
    pub(super) fn locate(&self, error: Error, row: u64) -> Error {
        let heading = |field: &str| {
            let heading = self.headings.get()?.iter().find(|(name, _)| *name == field)?;
            Some(heading.1.clone())
        };
        error.in_row(row, heading).during(format!("{}, {} {row}", self.name, self.unit()))
    }
}

/// A name as people write it: `Unit Price`, `UnitPrice` and `unit_price` are the same.
pub fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether a file or a sheet is named after an entity, in the singular or the plural.
pub fn is_named_after(name: &str, entity: &Entity) -> bool {
    [entity.name, &crate::sql::plural(entity.name)].map(plain).contains(&plain(name))
}

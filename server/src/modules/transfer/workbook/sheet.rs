//! Chooses the sheet of a workbook of any format, and reads it as a table.

use std::{io::BufReader, ops::ControlFlow, rc::Rc};

use calamine::{DataRef, Dimensions, Sheet, SheetType, SheetVisible};
use ssfmt::{FormatOptions, NumberFormat};

use super::{merged::Merged, size};
use crate::{
    modules::transfer::{
        input::Input,
        source::{Cell, Look, Sink, Source, asking_for, is_named_after, plain},
        table::{HEADER_WITHIN_ROWS, Table, find_header},
    },
    schema::{Error, Result, excerpt, limits, spelling},
};

/// The columns that a sheet can have, and the characters in a number's format.
pub const COLUMNS: usize = 16_384;
const FORMAT_CHARS: usize = 255;
/// Among more than these, none is chosen by its header.
const SHEETS_SEARCHED: usize = 12;

pub type Archive = zip::ZipArchive<BufReader<Input>>;

/// One row of a sheet.
#[derive(Clone, Default)]
pub struct Line {
    /// It counts from 1.
    pub number: u64,
    pub cells: Vec<Cell>,
    /// Merged ranges that start here or further down, and that no earlier row has brought.
    pub merged: Vec<Dimensions>,
    /// Whether the workbook says that it has a table's totals.
    pub is_totals: bool,
    /// The bytes of its texts. Many cells can name one long text.
    weight: usize,
}

impl Line {
    pub fn new(number: u64) -> Self {
        Self { number, ..Self::default() }
    }

    /// Takes the cells from left to right.
    pub fn put(&mut self, column: usize, cell: Cell) -> Result<()> {
        self.weight += if let Cell::Text(text) = &cell { text.len() } else { 0 };
        if column.max(self.cells.len()) >= COLUMNS || self.weight as u64 > limits::IMPORT_ROW_BYTES {
            return Err(size::too_large());
        }
        self.cells.resize(column.max(self.cells.len()), Cell::BLANK);
        self.cells.push(cell);
        Ok(())
    }

    /// The bytes that it takes.
    pub fn weight(&self) -> usize {
        self.weight + self.cells.len()
    }

    fn first_text(&self) -> Option<String> {
        self.cells.iter().find(|cell| !cell.is_blank()).map(Cell::spelling)
    }
}

pub type Lines<'a> = &'a mut dyn FnMut(Line) -> Result<ControlFlow<()>>;

pub trait Workbook {
    /// Those that are visible and can have cells.
    fn sheets(&mut self) -> Result<Vec<String>>;

    fn counts_from_1904(&self) -> bool;

    fn read(&mut self, source: &Source, sheet: &str, each: Lines<'_>) -> Result<()>;

    /// Those of the sheets that are not blank.
    fn filled(&mut self, source: &Source, sheets: Vec<String>) -> Result<Vec<String>> {
        let mut filled = Vec::new();
        for name in sheets {
            let mut is_filled = false;
            self.read(source, &name, &mut |line| {
                is_filled = line.first_text().is_some();
                Ok(if is_filled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
            filled.extend(is_filled.then_some(name));
        }
        Ok(filled)
    }
}

pub fn worksheets(sheets: &[Sheet]) -> Vec<String> {
    let is_shown = |sheet: &&Sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet;
    sheets.iter().filter(is_shown).map(|sheet| sheet.name.clone()).collect()
}

/// How a number in this format is shown.
pub fn look(code: &str) -> Look {
    if ["", "general", "@"].iter().any(|plain| code.eq_ignore_ascii_case(plain)) {
        return Look::Plain;
    }
    let format = Some(code).filter(|code| code.len() <= FORMAT_CHARS).and_then(|code| NumberFormat::parse(code).ok());
    Look::Formatted(Rc::new(move |number| {
        // Excel rounds 1.005 up, although the nearest float is just below that.
        let number = if number.fract() == 0.0 { number } else { number * (1.0 + 2.0 * f64::EPSILON) };
        Some(format.as_ref()?.try_format(number, &FormatOptions::default()).ok()?.trim().to_owned())
    }))
}

pub fn cell(value: DataRef<'_>, look: impl FnOnce() -> Look) -> Cell {
    match value {
        DataRef::Empty => Cell::BLANK,
        DataRef::SharedString(text) => Cell::Text(text.to_owned()),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => Cell::Text(text),
        DataRef::Int(number) => Cell::Number(number as f64, look()),
        DataRef::Bool(flag) => Cell::Text(flag.to_string()),
        DataRef::Float(number) => Cell::Number(number, look()),
        // A time of day, or a length of time, has no date.
        DataRef::DateTime(time) => match time.as_datetime().filter(|_| time.is_datetime() && time.as_f64() >= 1.0) {
            Some(time) => Cell::Time(time),
            None => Cell::Number(time.as_f64(), look()),
        },
        DataRef::Error(error) => Cell::Broken(format!("Holds the error {error} of a formula.")),
    }
}

/// Whether one of its first rows is mostly names of fields.
fn has_header(source: &Source, book: &mut impl Workbook, sheet: &str) -> Result<bool> {
    let (mut rows, mut is_found) = (0, false);
    book.read(source, sheet, &mut |line| {
        let texts: Vec<_> = line.cells.iter().filter(|cell| !cell.is_blank()).map(Cell::spelling).collect();
        rows += usize::from(!texts.is_empty());
        is_found = texts.iter().filter(|text| source.vocabulary.knows(text)).count() * 2 > texts.len();
        Ok(if is_found || rows == HEADER_WITHIN_ROWS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(is_found)
}

/// The one that the option names, or that is named after the entity, or the only one with a header of its fields.
fn choose(source: &Source, book: &mut impl Workbook) -> Result<String> {
    let mut names = book.sheets()?;
    let asking = |error, names: &[String]| {
        let mut error = asking_for("sheet", error);
        error.add_member("sheets".into(), names.iter().map(|name| excerpt(name)).collect());
        Err(error)
    };
    if names.len() > limits::SHEETS {
        return Err(Error::invalid(format!("It has more than {} sheets.", limits::SHEETS)));
    } else if let Some(wanted) = &source.options.sheet {
        let alike = || names.iter().find(|name| plain(name) == plain(wanted));
        let known: Vec<_> = names.iter().map(String::as_str).collect();
        let unknown = || asking(Error::field("sheet", spelling::unknown("sheet", wanted, &known)), &names);
        return names.iter().find(|name| *name == wanted).or_else(alike).cloned().map_or_else(unknown, Ok);
    } else if names.len() > 1 {
        names = book.filled(source, names)?;
    }
    let mut fitting: Vec<_> = names.iter().filter(|name| is_named_after(name, source.entity)).take(1).collect();
    if fitting.is_empty() && (2..=SHEETS_SEARCHED).contains(&names.len()) {
        for name in &names {
            fitting.extend(has_header(source, book, name)?.then_some(name));
        }
    }
    match (names.as_slice(), fitting.as_slice()) {
        ([], _) => Err(Error::invalid("Its sheets are blank or hidden.")),
        ([only], _) => Ok(only.clone()),
        (_, [name]) => {
            source.note(format!("the sheets other than {} were left out.", excerpt(name)));
            Ok((*name).clone())
        }
        _ => {
            let listed = excerpt(&names.join(", "));
            asking(Error::invalid(format!("It has several sheets. Set the option sheet to one of: {listed}.")), &names)
        }
    }
}

/// Holds the first rows until the header is found among them.
struct Reader<'a> {
    source: &'a Source,
    first: Vec<Line>,
    each: Option<Sink<'a>>,
    table: Option<Table<'a>>,
    merged: Merged,
}

impl Reader<'_> {
    fn take(&mut self, mut line: Line) -> Result<()> {
        let Some(table) = &mut self.table else {
            self.first.extend(Some(line).filter(|line| line.first_text().is_some() || !line.merged.is_empty()));
            return if self.first.len() < HEADER_WITHIN_ROWS { Ok(()) } else { self.start() };
        };
        self.merged.add(line.merged);
        if line.is_totals {
            self.source.note(format!("row {} has a table's totals, and was left out.", line.number));
            return Ok(());
        }
        let width = table.columns().len();
        line.cells.resize(line.cells.len().max(width), Cell::BLANK);
        self.merged.fill(table.columns(), line.number, &mut line.cells)?;
        table.take(line.number, line.cells, width)
    }

    fn start(&mut self) -> Result<()> {
        let Some(each) = self.each.take() else { return Ok(()) };
        let mut above = std::mem::take(&mut self.first);
        let spelled = above.iter().map(|line| line.cells.iter().map(Cell::spelling).collect());
        let (at, headings) = find_header(self.source, spelled.enumerate())?;
        let title = above.iter().take(at).find_map(Line::first_text);
        self.table = Some(Table::new(self.source, headings, title.as_deref(), each)?);
        let below = above.split_off(at + 1);
        above.into_iter().for_each(|line| self.merged.add(line.merged));
        below.into_iter().try_for_each(|line| self.take(line))
    }
}

pub fn scan(source: &Source, mut book: impl Workbook, each: Sink<'_>) -> Result<()> {
    source.counts_from_1904.get_or_init(|| book.counts_from_1904());
    let name = choose(source, &mut book)?;
    let mut reader = Reader { source, first: Vec::new(), each: Some(each), table: None, merged: Merged::default() };
    book.read(source, &name, &mut |line| reader.take(line).map(ControlFlow::Continue))?;
    reader.start()?;
    reader.table.map_or(Ok(()), Table::finish)
}

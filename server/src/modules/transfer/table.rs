//! The rows of a CSV file or a sheet. The entity's fields tell where the header is, below any title.

use std::rc::Rc;

use super::{
    columns::{Column, Role},
    source::{Cell, Row, Sink, Source, plain},
    totals::Totals,
};
use crate::schema::{Error, Result, excerpt, limits};

/// How far down the header is looked for.
pub const HEADER_WITHIN_ROWS: usize = 20;

/// Gives the first of the candidates that names the most fields. Where none names any, it is the fullest.
pub fn find_header<T>(
    source: &Source,
    candidates: impl IntoIterator<Item = (T, Vec<String>)>,
) -> Result<(T, Vec<String>)> {
    let mut best = ((0, 0), None);
    for (place, cells) in candidates {
        let filled = || cells.iter().filter(|cell| !cell.trim().is_empty()).take(limits::IMPORT_COLUMNS);
        let named = filled().filter(|cell| source.vocabulary.knows(cell)).count();
        let rank = (named, if named == 0 { filled().count() } else { 0 });
        if rank > best.0 {
            best = (rank, Some((place, cells)));
        }
    }
    best.1.ok_or_else(|| no_header(source))
}

pub fn no_header(source: &Source) -> Error {
    let (entity, names) = (source.entity.name, source.vocabulary.choices().join(", "));
    Error::invalid(format!(
        "It has no header row that names fields of {entity}: {names}. The option map gives other headings to fields."
    ))
}

/// Turns the rows below a header into records' cells.
pub struct Table<'a> {
    source: &'a Source,
    columns: Vec<Rc<Column>>,
    totals: Totals,
    /// A row that is a record only if another follows it.
    held: Option<Row>,
    each: Sink<'a>,
    has_rows: bool,
}

impl<'a> Table<'a> {
    /// `title` is the first text above the header.
    pub fn new(source: &'a Source, mut headings: Vec<String>, title: Option<&str>, each: Sink<'a>) -> Result<Self> {
        headings.truncate(headings.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1));
        if headings.len() > limits::IMPORT_COLUMNS {
            return Err(Error::invalid(format!("It has more than {} columns.", limits::IMPORT_COLUMNS)));
        }
        let columns = source.vocabulary.columns(headings.iter().map(String::as_str), "column");
        let filled = columns.iter().filter_map(|column| Some((column.target()?.field.name, column.heading.clone())));
        source.headings.get_or_init(|| filled.collect());
        if let Some(title) = title {
            source.note(format!("what is above the header, from `{}` on, was left out.", excerpt(title.trim())));
        }
        Ok(Self { source, totals: Totals::new(columns.len()), columns, held: None, each, has_rows: false })
    }

    pub fn columns(&self) -> &[Rc<Column>] {
        &self.columns
    }

    /// `count` is the number of cells that the row has in the file, where a blank one counts.
    pub fn take(&mut self, number: u64, mut cells: Vec<Cell>, count: usize) -> Result<()> {
        let (source, width, unit) = (self.source, self.columns.len(), self.source.unit());
        let is_heading = |(column, cell): (&Rc<Column>, &Cell)| {
            column.target().is_none() || matches!(cell, Cell::Text(text) if plain(text) == plain(&column.heading))
        };
        if cells.iter().all(Cell::is_blank) {
            return Ok(());
        } else if cells.len() >= width
            && self.columns.iter().zip(&cells).all(is_heading)
            && self.columns.iter().filter(|column| column.target().is_some()).count() > 1
        {
            // It comes again where files were joined.
            source.note(format!("{unit} {number} repeats the header, and was left out."));
            return Ok(());
        } else if cells.iter().skip(width).any(|cell| !cell.is_blank()) {
            return Err(Error::invalid(match source.is_workbook() {
                true => format!("Row {number} has a value in a column that has no name in the header."),
                false => format!(
                    "Line {number} has {count} cells, and the header names {width}. A cell that holds the separator needs quotes, and each column a name."
                ),
            }));
        }
        cells.resize(width, Cell::BLANK);
        let row = Row { number, cells: self.columns.iter().cloned().zip(cells).collect() };
        let is_totals = self.totals.judge(source.entity, &row);
        if is_totals == Some(true) {
            source.note(format!("{unit} {number} has totals, and was left out."));
            return Ok(());
        }
        let is_needed =
            |column: &&Rc<Column>| column.target().is_some_and(|target| source.entity.requires(target.field));
        if let Some(lacking) = self.columns.iter().skip(count).find(is_needed) {
            let heading = excerpt(&lacking.heading);
            return Err(Error::invalid(format!(
                "Line {number} has {count} of {width} cells, and so no {heading}, which is required."
            )));
        }
        self.has_rows = true;
        self.held.take().map_or(Ok(()), &mut *self.each)?;
        match is_totals {
            None => self.held = Some(row),
            _ => (self.each)(row)?,
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        if !self.has_rows {
            super::rows::check_columns(self.source, self.columns.iter())?;
        }
        let Some(row) = self.held else { return Ok(()) };
        let why = "Looks like a row of totals, but does not have the sums of the columns. Delete it, or move it up if it is a record.";
        Err(self.source.locate(Error::invalid(why), row.number))
    }
}

/// Whether a cell under no heading is the row number that pandas and R write first.
pub fn is_index(at: usize, column: &Column, cell: &Cell) -> bool {
    at == 0 && matches!(column.role, Role::Unnamed) && cell.spelling().trim().parse::<u64>().is_ok()
}

//! The header of a CSV file or a sheet. The entity's fields tell where it is, below any title.

use super::source::{Cell, Row, Source, plain};
use crate::schema::{Error, Field, FieldErrors, Result, spelling};

/// How far down the header is looked for.
pub const HEADER_WITHIN_ROWS: usize = 20;

/// The field of each column; `None` where its heading is blank.
pub struct Header(Vec<Option<&'static Field>>);

/// Gives the best of the candidates: the first that names the most fields.
pub fn find_header<T>(source: &Source, candidates: impl IntoIterator<Item = (T, Vec<String>)>) -> Result<(T, Header)> {
    let mut best = (0, None);
    for (place, cells) in candidates {
        let named = cells.iter().filter(|cell| source.field_for(cell).is_some()).count();
        if named > best.0 {
            best = (named, Some((place, cells)));
        }
    }
    let (names, mut faults) = (source.field_names(), FieldErrors::default());
    let Some((place, cells)) = best.1 else {
        let (entity, names) = (source.entity.name, names.join(", "));
        return Err(Error::invalid(format!("It has no header row that names fields of {entity}: {names}.")));
    };
    let mut columns: Vec<Option<&'static Field>> = Vec::new();
    for cell in cells.iter().map(|cell| cell.trim()) {
        let field = source.field_for(cell);
        match field {
            None if cell.is_empty() => {}
            None => faults.add_with("header", || spelling::unknown("column", cell, &names)),
            Some(field) if columns.iter().flatten().any(|earlier| earlier.name == field.name) => {
                faults.add("header", format!("Two columns are named {}.", field.name));
            }
            Some(_) => {}
        }
        columns.push(field);
    }
    let headings = columns.iter().zip(cells).filter_map(|(field, cell)| Some(((*field)?.name, cell.trim().to_owned())));
    source.headings.get_or_init(|| headings.collect());
    faults.finish().map(|()| (place, Header(columns)))
}

impl Header {
    pub fn field_at(&self, column: usize) -> Option<&'static Field> {
        self.0.get(column).copied().flatten()
    }

    /// The number of columns up to the last that has a name.
    pub fn width(&self) -> usize {
        self.0.iter().rposition(Option::is_some).map_or(0, |last| last + 1)
    }

    /// `Ok(None)` for a row with no record. A row fails where it lacks a column, or has a value outside those named.
    pub fn row(&self, number: u64, cells: Vec<Cell>) -> Result<Option<Row>, usize> {
        let is_stray = |(at, cell): (usize, &Cell)| !cell.is_blank() && self.field_at(at).is_none();
        // Where files were joined, the header comes again.
        let is_heading = |(field, cell): (&Option<&Field>, &Cell)| {
            field.is_none_or(|field| matches!(cell, Cell::Text(text) if plain(text) == plain(field.name)))
        };
        if cells.iter().all(Cell::is_blank)
            || (cells.len() > 1 && self.width() > 1 && self.0.iter().zip(&cells).all(is_heading))
        {
            return Ok(None);
        } else if cells.len() < self.width() || cells.iter().enumerate().any(is_stray) {
            return Err(cells.len());
        }
        let cells = self.0.iter().zip(cells).filter_map(|(field, cell)| Some(((*field)?, cell)));
        Ok(Some(Row { number, cells: cells.collect() }))
    }
}

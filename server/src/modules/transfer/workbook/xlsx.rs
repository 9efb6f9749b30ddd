//! Reads the sheets of an xlsx workbook, a cell at a time.

use std::{collections::HashMap, io::BufReader};

use calamine::{DataRef, Reader, Xlsx};
use quick_xml::events::Event;

use super::{
    sheet::{Archive, Line, Lines, Workbook, cell, look, worksheets},
    size,
};
use crate::{
    modules::transfer::{
        input::Input,
        source::{Cell, Source, unreadable},
    },
    schema::Result,
};

pub struct Book {
    book: Xlsx<BufReader<Input>>,
    archive: Archive,
}

fn open(source: &Source) -> Result<Xlsx<BufReader<Input>>> {
    Xlsx::new(BufReader::new(source.input.clone())).map_err(unreadable)
}

impl Book {
    pub fn open(source: &Source, mut archive: Archive) -> Result<Self> {
        size::check(&mut archive)?;
        let mut book = open(source)?;
        book.load_tables().map_err(unreadable)?;
        Ok(Self { book, archive })
    }
}

/// The numbers of the rows that a table on the sheet declares as its totals.
fn totals_rows(Book { book, archive }: &mut Book, sheet: &str) -> Result<Vec<u64>> {
    let (names, mut rows) = (book.table_names_in_sheet(sheet), Vec::new());
    for at in (0..archive.len()).filter(|_| !names.is_empty()) {
        let part = archive.by_index(at).map_err(unreadable)?;
        if !part.name_raw().starts_with(b"xl/tables/") {
            continue;
        }
        let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(BufReader::new(part)), Vec::new());
        let table = loop {
            match xml.read_event_into(&mut buffer).map_err(unreadable)? {
                Event::Start(table) => break Some(table.into_owned()),
                Event::Eof => break None,
                _ => {}
            }
        };
        let attribute = |name| Some(table.as_ref()?.try_get_attribute(name).ok()??.value.to_string());
        if attribute("totalsRowCount").is_some_and(|count| count != "0")
            && attribute("displayName").is_some_and(|name| names.contains(&&name))
        {
            rows.extend(
                attribute("ref").and_then(|range| {
                    range.rsplit(|letter: char| !letter.is_ascii_digit()).next()?.parse::<u64>().ok()
                }),
            );
        }
    }
    Ok(rows)
}

impl Workbook for Book {
    fn sheets(&mut self) -> Result<Vec<String>> {
        Ok(worksheets(self.book.sheets_metadata()))
    }

    fn counts_from_1904(&self) -> bool {
        self.book.has_1904_epoch()
    }

    fn read(&mut self, source: &Source, sheet: &str, each: Lines<'_>) -> Result<()> {
        let (totals, mut line) = (totals_rows(self, sheet)?, Line::new(0));
        line.merged = self.book.merge_cells_by_sheet_name(sheet).map_err(unreadable)?;
        let mut cells = self.book.worksheet_cells_reader(sheet).map_err(unreadable)?;
        let (last_row, mut looks) = (cells.dimensions().end.0, HashMap::new());

        // A reader gives a cell's style or its formula. So a second follows, once a cell without a value turns up.
        let mut second = None;
        let (mut unopened, mut formulas) = (Some(&mut second), None);
        let mut has_formula = |place: (u32, u32)| -> Result<bool> {
            if let Some(second) = unopened.take() {
                formulas = Some(second.insert(open(source)?).worksheet_cells_reader(sheet).map_err(unreadable)?);
            }
            while let Some(formulas) = &mut formulas
                && let Some(found) = formulas.next_cell_with_formula().map_err(unreadable)?
            {
                if found.pos == place {
                    return Ok(found.formula.is_some());
                }
            }
            Ok(false)
        };

        while let Some((found, style)) = cells.next_cell_with_style_id().map_err(unreadable)? {
            let (row, column) = found.get_position();
            let number = u64::from(row) + 1;
            if number != line.number {
                source.advance(row.into(), last_row.into());
                if each(std::mem::replace(&mut line, Line::new(number)))?.is_break() {
                    return Ok(());
                }
                line.is_totals = totals.contains(&number);
            }
            let format = cells.styles().get(style).map(|it| it.number_format.as_ref().map_or("", |it| &it.format_code));
            let shown =
                || looks.entry(format.map(|_| style)).or_insert_with(|| look(format.unwrap_or_default())).clone();
            let value = match found.get_value() {
                DataRef::Empty if has_formula((row, column))? => {
                    Cell::Broken("Holds a formula that was never calculated. Open the workbook, and save it.".into())
                }
                DataRef::Empty => continue,
                value => cell(value.clone(), shown),
            };
            line.put(column as usize, value)?;
        }
        each(line).map(drop)
    }
}

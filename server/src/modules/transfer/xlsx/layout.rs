//! What a sheet says about its cells beside their values: which are merged, and which rows are a table's totals.

use std::io::BufReader;

use calamine::{Dimensions, Xlsx};
use quick_xml::events::Event;

use crate::{
    modules::transfer::{
        input::Input,
        source::{Cell, Source, unreadable},
        table::Header,
    },
    schema::{Error, Result},
};

pub type Book = Xlsx<BufReader<Input>>;

/// The numbers of the rows that a table on the sheet declares as its totals.
pub fn totals_rows(source: &Source, book: &mut Book, sheet: &str) -> Result<Vec<u64>> {
    book.load_tables().map_err(unreadable)?;
    let (names, mut rows) = (book.table_names_in_sheet(sheet), Vec::new());
    let mut archive = zip::ZipArchive::new(BufReader::new(source.input.clone())).map_err(unreadable)?;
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

/// A workbook keeps the value of merged cells only in the first.
pub struct Merged {
    /// Those that start below the rows read so far, the nearest last.
    ahead: Vec<Dimensions>,
    open: Vec<(Dimensions, Cell)>,
}

impl Merged {
    /// Rows count from 1.
    pub fn below(header_row: u64, mut ranges: Vec<Dimensions>) -> Self {
        ranges.retain(|range| u64::from(range.start.0) >= header_row);
        ranges.sort_by_key(|range| std::cmp::Reverse(range.start));
        Self { ahead: ranges, open: Vec::new() }
    }

    /// Gives a row the values of the cells that reach down into it. It takes the rows in order.
    pub fn fill(&mut self, header: &Header, number: u64, cells: &mut [Cell]) -> Result<()> {
        let row = number - 1;
        while let Some(range) = self.ahead.pop_if(|range| u64::from(range.start.0) <= row) {
            let value =
                cells.get(range.start.1 as usize).filter(|cell| u64::from(range.start.0) == row && !cell.is_blank());
            let Some(value) = value else { continue };
            let mut named = (range.start.1 as usize..=(range.end.1 as usize).min(header.width()))
                .filter_map(|at| header.field_at(at));
            if let Some((first, second)) = named.next().zip(named.next()) {
                let (first, second) = (first.name, second.name);
                return Err(Error::invalid(format!(
                    "Row {number} has one cell merged over {first} and {second}. Unmerge it, and fill in each."
                )));
            }
            self.open.push((range, value.clone()));
        }
        self.open.retain(|(range, _)| u64::from(range.end.0) >= row);
        // A row with nothing of its own only makes the record above it taller.
        if !cells.iter().all(Cell::is_blank) {
            for (range, value) in &self.open {
                cells.get_mut(range.start.1 as usize).into_iter().for_each(|cell| *cell = value.clone());
            }
        }
        Ok(())
    }
}

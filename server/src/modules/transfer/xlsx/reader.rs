//! Reads one sheet of an xlsx workbook, a cell at a time.

use std::io::BufReader;

use calamine::{DataRef, Reader, SheetVisible, Xlsx};

use super::{
    layout::{Book, Merged, totals_rows},
    number_format, size,
};
use crate::{
    modules::transfer::{
        source::{Cell, Sink, Source, plain, unreadable},
        table::{HEADER_WITHIN_ROWS, find_header},
    },
    schema::{Error, Kind, Result, limits, spelling},
};

/// The columns that a sheet can have.
const COLUMNS: usize = 16_384;

/// The one that is named, or the only one, or the one named after the entity.
fn sheet(source: &Source, book: &Book) -> Result<String> {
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
        DataRef::Empty => {
            Cell::Broken("Holds a formula that was never calculated. Open the workbook, and save it.".into())
        }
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
    size::check(source.input.clone())?;
    let open = || Xlsx::new(BufReader::new(source.input.clone())).map_err(unreadable);
    let mut book = open()?;
    let name = sheet(source, &book)?;
    let (totals, merged) =
        (totals_rows(source, &mut book, &name)?, book.merge_cells_by_sheet_name(&name).map_err(unreadable)?);
    let mut reader = book.worksheet_cells_reader(&name).map_err(unreadable)?;
    let last_row = reader.dimensions().end.0;
    let mut next = reader.next_cell_with_formula().map_err(unreadable)?;
    let mut next_row = || -> Result<Option<(u64, Vec<Cell>)>> {
        let Some((row, _)) = next.as_ref().map(|found| found.pos) else { return Ok(None) };
        let (mut cells, mut weight) = (Vec::new(), 0);
        while let Some(found) = next.take_if(|found| found.pos.0 == row) {
            let column = found.pos.1 as usize;
            if column < COLUMNS && (found.value != DataRef::Empty || found.formula.is_some()) {
                cells.resize_with(column.max(cells.len()), || Cell::Text(String::new()));
                cells.push(cell(&found.value));
                // Many cells can name one long text.
                weight += if let Some(Cell::Text(text)) = cells.last() { text.len() as u64 } else { 0 };
            }
            if weight > limits::IMPORT_ROW_BYTES || cells.len() > COLUMNS {
                return Err(size::too_large());
            }
            next = reader.next_cell_with_formula().map_err(unreadable)?;
        }
        source.advance(row.into(), last_row.into());
        Ok(Some((u64::from(row) + 1, cells)))
    };
    let mut rows = std::iter::from_fn(|| next_row().transpose());
    let first: Vec<_> = rows.by_ref().take(HEADER_WITHIN_ROWS).collect::<Result<_>>()?;
    let text = |cell: &Cell| if let Cell::Text(text) = cell { text.clone() } else { "(not text)".into() };
    let (at, header) =
        find_header(source, first.iter().map(|(_, cells)| cells.iter().map(text).collect()).enumerate())?;
    let mut merged = Merged::below(first[at].0, merged);

    // A reader gives a cell's formula or its style. So a second follows, once a number turns up in a text column.
    let mut second = None;
    let (mut unopened, mut styles) = (Some(&mut second), None);
    let mut format_at = |place: (u32, u32)| -> Result<String> {
        if let Some(second) = unopened.take() {
            styles = Some(second.insert(open()?).worksheet_cells_reader(&name).map_err(unreadable)?);
        }
        while let Some(styles) = &mut styles
            && let Some((cell, style)) = styles.next_cell_with_style_id().map_err(unreadable)?
        {
            if cell.get_position() == place {
                let format = styles.styles().get(style).and_then(|style| style.number_format.as_ref());
                return Ok(format.map(|format| format.format_code.clone()).unwrap_or_default());
            }
        }
        Ok(String::new())
    };

    for row in first.into_iter().skip(at + 1).map(Ok).chain(rows) {
        let (number, mut cells) = row?;
        cells.resize_with(cells.len().max(header.width()), || Cell::Text(String::new()));
        if totals.contains(&number) {
            source.note(format!("row {number} has a table's totals, and was left out."));
            continue;
        }
        for (column, cell) in cells.iter_mut().enumerate() {
            if let (Cell::Number(value @ -1e15..1e15), Some(Kind::Text | Kind::Secret)) =
                (&*cell, header.field_at(column).map(|field| &field.kind))
                && let code = format_at((number as u32 - 1, column as u32))?
                && !number_format::is_plain(&code)
            {
                let unknown = || {
                    Cell::Broken(format!(
                        "Is a number in the format {}. Format the column as text, and enter it again.",
                        spelling::excerpt(&code)
                    ))
                };
                *cell = number_format::show(*value, &code).map_or_else(unknown, Cell::Text);
            }
        }
        merged.fill(&header, number, &mut cells)?;
        let stray = |_| Error::invalid(format!("Row {number} has a value in a column that has no name in the header."));
        header.row(number, cells).map_err(stray)?.map_or(Ok(()), &mut *each)?;
    }
    Ok(())
}

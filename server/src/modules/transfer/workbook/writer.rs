//! Writes an export as an xlsx workbook, through a temporary file.

use std::io::{Seek, Write};

use chrono::{Datelike, NaiveDate};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use serde_json::Value as Json;

use crate::{
    modules::transfer::{export::cell, formula::Medium},
    schema::{Error, Kind, Result},
};

/// A value is a number or a date only where a workbook keeps it exactly, and otherwise text.
fn put(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    kind: &Kind,
    style: &Format,
    value: &Json,
) -> Result<(), XlsxError> {
    let text = cell(kind, value, Medium::Workbook);
    let is_exact = matches!(kind, Kind::F64) || text.bytes().filter(u8::is_ascii_digit).count() <= 15;
    let number = text.parse::<f64>().ok().filter(|_| kind.is_number() && is_exact);
    let day = text.parse::<NaiveDate>().ok().filter(|day| matches!(kind, Kind::Date) && day.year() > 1900);
    match (number, day, value) {
        (.., Json::Null) => return Ok(()),
        (.., Json::Bool(flag)) => sheet.write_boolean(row, column, *flag),
        (Some(number), ..) => sheet.write_number_with_format(row, column, number, style),
        (_, Some(day), _) => sheet.write_datetime_with_format(row, column, day, style),
        _ => sheet.write_string(row, column, text),
    }
    .map(drop)
}

fn style(kind: &Kind) -> Format {
    match (kind, kind.scale()) {
        (Kind::Date, _) => Format::new().set_num_format("yyyy-mm-dd"),
        (_, Some(scale)) => {
            Format::new().set_num_format(format!("0.{}", "0".repeat(scale.into())).trim_end_matches('.'))
        }
        _ => Format::new(),
    }
}

fn refusal(error: XlsxError) -> Error {
    match error {
        XlsxError::MaxStringLengthExceeded => {
            Error::invalid("A workbook's cell holds 32,767 characters, and a value has more. Export as csv or jsonl.")
        }
        XlsxError::RowColumnLimitError => {
            Error::invalid("A workbook holds 1,048,575 records, and more match. Export as csv or jsonl.")
        }
        other => other.into(),
    }
}

pub struct Sheet {
    book: Workbook,
    columns: Vec<(Kind, Format)>,
    last_row: u32,
}

impl Sheet {
    pub fn new(names: &[String], kinds: impl Iterator<Item = Kind>) -> Result<Self> {
        let mut book = Workbook::new();
        let sheet = book.add_worksheet_with_constant_memory()?.set_freeze_panes(1, 0)?;
        for (at, name) in (0..).zip(names) {
            sheet.set_column_width(at, 18)?.write_string_with_format(0, at, name, &Format::new().set_bold())?;
        }
        Ok(Self { book, columns: kinds.map(|kind| (kind.clone(), style(&kind))).collect(), last_row: 0 })
    }

    pub fn add(&mut self, values: &[Json]) -> Result<()> {
        self.last_row += 1;
        let (sheet, mut cells) = (self.book.worksheet_from_index(0)?, (0..).zip(&self.columns).zip(values));
        cells
            .try_for_each(|((column, (kind, style)), value)| put(sheet, (self.last_row, column), kind, style, value))
            .map_err(refusal)
    }

    pub fn save(mut self, file: impl Write + Seek + Send) -> Result<()> {
        self.book.save_to_writer(file).map_err(refusal)
    }
}

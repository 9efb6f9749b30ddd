//! Writes an export as an xlsx workbook, through a temporary file.

use std::io::Seek;

use chrono::{Datelike, NaiveDate};
use futures_util::{TryStreamExt, stream::BoxStream};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use serde_json::Value as Json;
use tokio::sync::mpsc;

use super::{
    export::{Columns, Page, cell},
    formula::Medium,
};
use crate::{Error, Result, value::Kind};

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

pub async fn write(columns: Columns, mut pages: BoxStream<'static, Result<Page>>) -> Result<tokio::fs::File> {
    let (sender, mut receiver) = mpsc::channel::<Page>(1);
    let writer = tokio::task::spawn_blocking(move || {
        let mut book = Workbook::new();
        let sheet = book.add_worksheet_with_constant_memory()?.set_freeze_panes(1, 0)?;
        for (at, (name, _)) in (0..).zip(columns.iter()) {
            sheet.set_column_width(at, 18)?.write_string_with_format(0, at, name, &Format::new().set_bold())?;
        }
        let styles: Vec<_> = columns.iter().map(|(_, kind)| (*kind, style(kind))).collect();
        for (row, values) in (1..).zip(std::iter::from_fn(|| receiver.blocking_recv()).flatten()) {
            for ((column, (kind, style)), value) in (0..).zip(&styles).zip(&values) {
                put(sheet, (row, column), kind, style, value)?;
            }
        }
        let mut file = tempfile::tempfile()?;
        book.save_to_writer(&mut file)?;
        file.rewind().map(|()| file).map_err(XlsxError::from)
    });
    while let Some(page) = pages.try_next().await?
        && sender.send(page).await.is_ok()
    {}
    drop(sender);
    writer.await?.map(tokio::fs::File::from_std).map_err(refusal)
}

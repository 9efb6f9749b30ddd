//! Writes the records that a caller may read as a file.
//!
//! One statement reads them all, so they are of one moment. They go to a temporary file first, so that a slow
//! client holds no connection to the database, and a failure is an error and not half a file.

use std::io::{BufWriter, Seek, Write};

use axum::body::Bytes;
use futures_util::StreamExt;
use onefold_macros::{enumeration, input};
use serde_json::{Map, Value as Json};
use tempfile::{SpooledData, SpooledTempFile};

use super::{
    formula::{self, Medium},
    module::Transfers,
};
use crate::{
    engine::{Engine, Requester, Surface, weigh_words},
    modules::files::{FileStream, storage_failure},
    schema::{Error, Kind, Names, Object, Result, Scaled, json_weight, limits},
    sql::{Cond, SearchMatch, Select, View, parse_filter},
};

/// A file up to this size stays in memory.
const HELD_BYTES: usize = 128 << 10;

#[enumeration]
pub enum ExportFormat {
    Csv,
    Jsonl,
    Xlsx,
}

#[input]
pub struct Export {
    pub entity: String,
    pub filter: Option<Object>,
    pub search: Option<String>,
    pub r#match: Option<SearchMatch>,
    pub sort: Option<Names>,
    pub fields: Option<Names>,
    pub format: Option<ExportFormat>,
}

impl Export {
    /// Refuses what is wrong with it, and gives the columns' names with the statement that reads them.
    pub(crate) fn check(&self, view: &View<'_>) -> Result<(Vec<String>, Select)> {
        let entity = view.readable_entity(&self.entity)?;
        let search = view.search(entity, self.search.as_deref(), self.r#match)?;
        let cond =
            Cond::all([parse_filter(view, entity, self.filter.clone())?, search.cond.clone(), Cond::live(entity)]);
        let mut names = self.fields.as_deref().unwrap_or_default().to_vec();
        view.selection(entity, &names, &[], None)?;
        if let Some((_, twice)) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
            return Err(Error::field("fields", format!("Names `{twice}` twice.")));
        } else if names.is_empty() {
            names.extend(
                view.readable_fields(entity)
                    .iter()
                    .filter(|field| entity.mapping.deleted_at != Some(field.index))
                    .map(|field| field.name.to_owned()),
            );
        }
        let terms = names.iter().map(|name| view.column(entity, name).map_err(|why| Error::field("fields", why)));
        let mut select = Select::visible(view, entity, |_| false, cond);
        (select.terms, select.order) = (
            terms.collect::<Result<_>>()?,
            Some(view.order(entity, self.sort.as_deref().unwrap_or_default())?.or_ranked(&search)),
        );
        Ok((names, select))
    }
}

/// A value as the text of a cell.
pub fn cell(kind: &Kind, value: &Json, medium: Medium) -> String {
    match (kind, value) {
        (_, Json::Null) => String::new(),
        (Kind::Text, Json::String(text)) => formula::marked(text, medium).into_owned(),
        (_, Json::String(text)) if !matches!(kind, Kind::Json(_)) => text.clone(),
        _ => value.to_string(),
    }
}

/// Without a byte order mark, Excel takes the file for the system's legacy encoding.
fn csv_writer<W: Write>(mut to: W) -> Result<csv::Writer<W>> {
    to.write_all("\u{feff}".as_bytes()).map_err(storage_failure)?;
    Ok(csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(to))
}

/// A table as CSV, such as for a run's artifact. Text that a spreadsheet would run as a formula is marked as text,
/// as it is in an export.
///
/// ```
/// use onefold::prelude::*;
///
/// let table = onefold::csv(["name", "total"], [[json!("=1+1"), json!(7)]])?;
/// assert!(String::from_utf8(table)?.contains("'=1+1,7"));
/// # Ok::<(), Error>(())
/// ```
pub fn csv<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [Json; N]>) -> Result<Vec<u8>> {
    let text = |value: Json| {
        let is_decimal = value.as_str().and_then(Scaled::parse).is_some();
        cell(if is_decimal { &Kind::F64 } else { &Kind::Text }, &value, Medium::Text)
    };
    let mut writer = csv_writer(Vec::new())?;
    [header.map(Json::from)].into_iter().chain(rows).try_for_each(|row| writer.write_record(row.map(text)))?;
    writer.into_inner().map_err(Error::internal)
}

/// Hands over each record's cells.
async fn export_rows(
    engine: &Engine,
    requester: &Requester,
    select: &Select,
    mut each: impl FnMut(Vec<Json>) -> Result<()> + Send,
) -> Result<()> {
    let _permit = engine.module::<Transfers>()?.exports_read.acquire().await?;
    engine.check_access(requester.caller.as_deref()).await?;
    let (db, mut weight) = (engine.store.snapshot().await?, 0);
    let mut select = select.clone();
    weigh_words(&db, std::slice::from_mut(&mut select)).await?;
    let row = |row| {
        let values = select.decode(&row)?.term_values;
        let cells: Vec<_> =
            select.terms.iter().zip(&values).map(|(term, value)| term.to_json(value)).collect::<Result<_>>()?;
        weight += cells.iter().map(json_weight).sum::<usize>() as u64;
        if weight > limits::EXPORT_BYTES && requester.surface != Surface::Cli {
            let most = limits::EXPORT_BYTES >> 30;
            return Err(Error::invalid(format!(
                "An export over HTTP holds {most} GiB. Export in parts, or on the command line."
            )));
        }
        each(cells)
    };
    db.scan_slowly(select.built(db.dialect()), row).await?;
    db.rollback().await;
    engine.check_access(requester.caller.as_deref()).await
}

pub async fn export_file(engine: &Engine, requester: &Requester, export: Export) -> Result<FileStream> {
    let ((names, select), format) =
        (export.check(&requester.view(engine.registry))?, export.format.unwrap_or(ExportFormat::Csv));
    let (permit, mut file) = (engine.module::<Transfers>()?.export_permit()?, SpooledTempFile::new(HELD_BYTES));
    let kinds: Vec<_> = select.terms.iter().map(|term| term.kind.clone()).collect();
    let content_type = match format {
        ExportFormat::Csv => {
            let mut writer = csv_writer(&mut file)?;
            writer.write_record(&names).map_err(storage_failure)?;
            let line = |row: Vec<Json>| {
                writer
                    .write_record(kinds.iter().zip(&row).map(|(kind, value)| cell(kind, value, Medium::Text)))
                    .map_err(storage_failure)
            };
            export_rows(engine, requester, &select, line).await?;
            writer.flush().map(|()| "text/csv; charset=utf-8").map_err(storage_failure)?
        }
        ExportFormat::Jsonl => {
            let mut writer = BufWriter::new(&mut file);
            let line = |row| {
                writeln!(writer, "{}", Json::Object(names.iter().cloned().zip(row).collect::<Map<_, _>>()))
                    .map_err(storage_failure)
            };
            export_rows(engine, requester, &select, line).await?;
            writer.flush().map(|()| "application/jsonl").map_err(storage_failure)?
        }
        #[cfg(not(feature = "xlsx"))]
        ExportFormat::Xlsx => return Err(Error::built_without("xlsx")),
        #[cfg(feature = "xlsx")]
        ExportFormat::Xlsx => {
            let mut sheet = super::workbook::Sheet::new(&names, kinds.into_iter())?;
            export_rows(engine, requester, &select, |row| sheet.add(&row)).await?;
            file = tokio::task::spawn_blocking(move || sheet.save(&mut file).map(|()| file)).await??;
            super::options::XLSX_TYPE
        }
    };
    requester.note_untrusted(engine, select.terms.iter().flat_map(|term| term.quoted_fields(select.entity)));
    requester.hand_over_untrusted(engine).await?;
    let size = file.seek(std::io::SeekFrom::End(0))?;
    file.rewind()?;
    let chunks = match file.into_inner() {
        SpooledData::InMemory(held) => futures_util::stream::iter([Ok(Bytes::from(held.into_inner()))]).boxed(),
        // The turn lasts as long as the file does.
        SpooledData::OnDisk(file) => {
            FileStream::from_reader("", tokio::fs::File::from_std(file)).chunks.inspect(move |_| _ = &permit).boxed()
        }
    };
    Ok(FileStream {
        name: format!("{}.{format}", export.entity),
        content_type: content_type.into(),
        charset: None,
        size: Some(size),
        chunks,
    })
}

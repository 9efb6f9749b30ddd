//! Writes the records that a caller may read as a file, a page at a time.

use std::sync::Arc;

use axum::body::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::ready, stream};
use serde_json::{Map, Value as Json};

use super::{
    formula::{self, Medium},
    workbook, workbook_writer,
};
use crate::{
    Cx, Error, Result,
    builtin::arguments::{self, Names, Object},
    engine::{Engine, Listing, Visitor, is_too_heavy},
    enumeration,
    files::Incoming,
    input, limits,
    query::{Cond, View},
    value::Kind,
};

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
    pub sort: Option<Names>,
    pub fields: Option<Names>,
    pub format: Option<ExportFormat>,
}

/// Each column's name or path, with its kind.
pub(super) type Columns = Arc<[(String, &'static Kind)]>;
pub(super) type Page = Vec<Vec<Json>>;

impl Export {
    fn listing<'a>(&self, view: &View<'_>, limit: usize, cursor: Option<&'a str>) -> Result<Listing<'a>> {
        let entity = view.readable_entity(&self.entity)?;
        let search = self.search.as_ref().map_or(Ok(Cond::TRUE), |text| view.search(entity, text))?;
        Ok(Listing {
            cond: Cond::all([arguments::filter(view, entity, self.filter.clone())?, search, Cond::live(entity)]),
            selection: view.selection(entity, self.fields.as_deref().unwrap_or_default(), &[])?,
            order: view.order(entity, self.sort.as_deref().unwrap_or_default())?,
            limit,
            cursor,
            count: false,
        })
    }

    /// Refuses what is wrong with it, and gives the columns.
    pub(crate) fn check(&self, view: &View<'_>) -> Result<Columns> {
        let entity = self.listing(view, 1, None)?.selection.entity;
        let column = |name: &String| {
            Ok((name.clone(), &view.column(entity, name).map_err(|why| Error::field("fields", why))?.kind))
        };
        match self.fields.as_deref().unwrap_or_default() {
            [] => {
                let fields = view.readable_fields(entity).into_iter().filter(|field| field.name != "deleted_at");
                Ok(fields.map(|field| (field.name.to_owned(), &field.kind)).collect())
            }
            named => named.iter().map(column).collect(),
        }
    }
}

/// Reads on from a cursor. Each page is read by itself, so a slow reader holds no connection.
struct Pager {
    cx: Cx,
    export: Export,
    columns: Columns,
    limit: usize,
    cursor: Option<String>,
    is_done: bool,
}

impl Pager {
    async fn next(mut self) -> Result<Option<(Page, Self)>> {
        while !self.is_done {
            self.cx.engine().check_access(self.cx.caller()).await?;
            let mut page = match self
                .cx
                .read_page(self.export.listing(&self.cx.view(), self.limit, self.cursor.as_deref())?)
                .await
            {
                Err(error) if is_too_heavy(&error) && self.limit > 1 => {
                    self.limit /= 2;
                    continue;
                }
                page => page?,
            };
            self.cursor = page["next_cursor"].as_str().map(str::to_owned);
            self.is_done = self.cursor.is_none();
            let value = |record: &Json, path: &str| path.split('.').fold(record, |value, name| &value[name]).clone();
            let records = if let Json::Array(records) = page["records"].take() { records } else { Vec::new() };
            let rows =
                records.into_iter().map(|record| self.columns.iter().map(|(path, _)| value(&record, path)).collect());
            return Ok(Some((rows.collect(), self)));
        }
        Ok(None)
    }
}

/// A value as the text of a cell.
pub(super) fn cell(kind: &Kind, value: &Json, medium: Medium) -> String {
    match (kind, value) {
        (_, Json::Null) => String::new(),
        (Kind::Text, Json::String(text)) => formula::marked(text, medium).into_owned(),
        (_, Json::String(text)) if !matches!(kind, Kind::Json(_)) => text.clone(),
        _ => value.to_string(),
    }
}

fn csv_lines<R: IntoIterator<Item = String>>(rows: impl IntoIterator<Item = R>) -> Result<Bytes> {
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    Ok(writer.into_inner().map_err(Error::internal)?.into())
}

/// A table as CSV, such as for a run's artifact. Text that a spreadsheet would run as a formula is marked as text,
/// as it is in an export.
pub fn csv<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [Json; N]>) -> Result<Vec<u8>> {
    let text = |value: Json| {
        let is_decimal = value.as_str().and_then(crate::value::Scaled::parse).is_some();
        cell(if is_decimal { &Kind::F64 } else { &Kind::Text }, &value, Medium::Text)
    };
    Ok(csv_lines([header.map(Json::from)].into_iter().chain(rows).map(|row| row.map(text)))?.into())
}

fn json_lines(columns: &Columns, page: Page) -> Bytes {
    let records =
        page.into_iter().map(|row| columns.iter().map(|(name, _)| name.clone()).zip(row).collect::<Map<_, _>>());
    records.map(|record| Json::Object(record).to_string() + "\n").collect::<String>().into()
}

impl Engine {
    pub(crate) async fn export(&self, visitor: &Visitor, export: Export) -> Result<Incoming> {
        let (cx, format) = (self.reading(visitor, "export"), export.format.unwrap_or(ExportFormat::Csv));
        let (columns, name) = (export.check(&cx.view())?, format!("{}.{format}", export.entity));
        let pager = Pager { cx, export, columns: columns.clone(), limit: limits::PAGE, cursor: None, is_done: false };
        // The first page is read before anything is sent, so that its failure is an error and not a broken file.
        let mut pages = stream::try_unfold(pager, Pager::next).boxed();
        let pages = stream::iter(pages.try_next().await?.map(Ok)).chain(pages);
        let (content_type, chunks) = match format {
            ExportFormat::Csv => {
                let header = csv_lines([columns.iter().map(|(name, _)| name.clone())]);
                let lines =
                    pages.map(move |page| {
                        let page = page?;
                        csv_lines(page.iter().map(|row| {
                            columns.iter().zip(row).map(|((_, kind), value)| cell(kind, value, Medium::Text))
                        }))
                    });
                ("text/csv; charset=utf-8", stream::once(ready(header)).chain(lines).boxed())
            }
            ExportFormat::Jsonl => ("application/jsonl", pages.map_ok(move |page| json_lines(&columns, page)).boxed()),
            ExportFormat::Xlsx => {
                let _turn = self.site.transfer_turn()?;
                let file = workbook_writer::write(columns, pages.boxed()).await?;
                (workbook::MEDIA_TYPE, Incoming::from_reader("", file).chunks)
            }
        };
        Ok(Incoming { name, content_type: content_type.into(), size: None, chunks })
    }
}

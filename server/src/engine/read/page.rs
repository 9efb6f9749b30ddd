//! Reads a page of records.

use futures_util::future::BoxFuture;
use serde_json::{Value as Json, value::RawValue};

use super::{
    cursor::{cursor_after, start_of_page},
    expand::expand_relations,
    fetch::{count_records, fetch_rows},
};
use crate::{
    engine::{Answer, FILL, UnitOptions, Work, budget},
    schema::{Object, Record, Result},
    sql::{Cond, Order, Select, Selection},
};

#[derive(Clone)]
pub struct Listing<'a> {
    pub selection: Selection,
    pub cond: Cond,
    pub order: Order,
    pub limit: usize,
    pub cursor: Option<&'a str>,
    pub count: bool,
}

pub struct Page {
    pub records: Records,
    pub next_cursor: Option<String>,
    pub total: Option<i64>,
    /// For a model: that it is empty, or was cut.
    pub note: Option<String>,
}

pub enum Records {
    Values(Vec<Object>),
    /// Written straight from the rows.
    Text(Box<RawValue>),
}

impl From<Page> for Answer {
    fn from(Page { records, next_cursor, total, note }: Page) -> Self {
        let (values, records) = match records {
            Records::Values(values) => (Some(values.into()), None),
            Records::Text(text) => (None, Some(text)),
        };
        let members = [
            ("records", values),
            ("next_cursor", Some(next_cursor.into())),
            ("total", total.map(Json::from)),
            ("_note", note.map(Json::from)),
        ];
        Self { members: members.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect(), records }
    }
}

pub async fn read_page(work: &Work, listing: &Listing<'_>) -> Result<Page> {
    let Listing { selection, order, limit, .. } = listing;
    let mut select =
        Select::visible(&work.view(), selection.entity, |field| selection.needs(field), listing.cond.clone());
    let total = if listing.count { Some(count_records(work, &select).await?) } else { None };
    select.order = Some(order.clone());
    if let Some(cursor) = listing.cursor {
        select.after = Box::pin(start_of_page(work, selection.entity, order, order.position(cursor)?)).await?;
    }

    // One more than the page says whether there is another.
    let mut rows = Vec::new();
    for bands in order.stretches(&select.after) {
        if rows.len() <= *limit {
            (select.bands, select.limit) = (bands, Some(limit + 1 - rows.len()));
            rows.extend(fetch_rows(work, &select).await?);
        }
    }
    let found = rows.len();
    let (records, mut sort_values): (Vec<_>, Vec<_>) =
        rows.into_iter().take(*limit).map(|row| (row.record, row.sort_values)).unzip();
    if work.db().transaction().is_err()
        && records.len() < found + usize::from(work.is_tool_call())
        && sort_values.iter().any(|values| order.has_long(values))
    {
        // The cursor takes a second statement then, which must see the same values.
        return read_page_in_snapshot(work, listing).await;
    }
    let (count, shown) = match write_page(work, selection, &records)? {
        Some(text) => (records.len(), Records::Text(text)),
        None => {
            let mut shown = expand_relations(work, selection, &records).await?;
            if work.is_tool_call() {
                budget::fit_page(&mut shown, |record| budget::fit_record(record, selection.entity, 0));
            }
            (shown.len(), Records::Values(shown))
        }
    };
    let next_cursor = match count.checked_sub(1).filter(|_| count < found) {
        Some(last) => Some(cursor_after(work, order, &records[last], sort_values.swap_remove(last)).await?),
        None => None,
    };
    let note = work
        .is_tool_call()
        .then(|| budget::page_note(&format!("{} records", selection.entity.name), count, records.len()))
        .flatten();
    Ok(Page { records: shown, next_cursor, total, note })
}

fn read_page_in_snapshot<'a>(work: &'a Work, listing: &'a Listing<'_>) -> BoxFuture<'a, Result<Page>> {
    Box::pin(async move {
        work.engine()
            .read(UnitOptions::new(&work.unit.requester, work.unit.operation), |snapshot| async move {
                read_page(&snapshot, listing).await
            })
            .await
    })
}

/// The records as JSON text, unless they have related ones, or a model needs a note about them.
fn write_page(work: &Work, selection: &Selection, records: &[Record]) -> Result<Option<Box<RawValue>>> {
    let is_tool = work.is_tool_call();
    if !selection.related.is_empty() || (is_tool && records.iter().map(Record::weight).sum::<usize>() > FILL) {
        return Ok(None);
    }
    let shown: Vec<_> = records.iter().map(|record| record.shown(|field| selection.shows(field))).collect();
    Ok(Some(serde_json::value::to_raw_value(&shown)?).filter(|text| !is_tool || text.get().len() <= FILL))
}

//! Reads a page of records.

use futures_util::future::BoxFuture;
use serde_json::Value as Json;

use super::{
    cursor::{cursor_after, start_of_page},
    expand::expand_relations,
    fetch::{count_records, fetch_rows},
    ranking::weigh_words,
};
use crate::{
    engine::{Answer, FILL, UnitOptions, Work, budget},
    schema::{Object, Result},
    sql::{Cond, Order, Row, Selection},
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
    Text(String),
}

impl Page {
    pub fn is_empty(&self) -> bool {
        match &self.records {
            Records::Values(values) => values.is_empty(),
            Records::Text(text) => text == "[]",
        }
    }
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
    let mut select = selection.select(&work.view(), listing.cond.clone(), None);
    let total = if listing.count { Some(count_records(work, &select).await?) } else { None };
    select.order = Some(order.clone());
    select.now = order.reads_clock().then(|| work.now());
    let is_counted = selection.entity.key.is_empty();
    if let Some(cursor) = listing.cursor.filter(|_| is_counted) {
        select.offset = order.rows_passed(cursor)?;
    } else if let Some(cursor) = listing.cursor {
        let position = order.position(cursor)?;
        select.now = position.now;
        select.order.iter_mut().for_each(|order| order.weigh(&position.weights));
        select.after = Box::pin(start_of_page(work, selection.entity, order, position)).await?;
    } else if order.to_weigh().is_some() {
        weigh_words(work.db(), std::slice::from_mut(&mut select)).await?;
    }

    // One more than the page says whether there is another.
    let mut rows = Vec::new();
    for bands in order.stretches(&select.after) {
        if rows.len() <= *limit {
            (select.bands, select.limit) = (bands, Some(limit + 1 - rows.len()));
            rows.append(&mut fetch_rows(work, &select).await?);
        }
    }
    let found = rows.len();
    rows.truncate(*limit);

    if work.db().transaction().is_err()
        && rows.len() < found + usize::from(work.is_tool_call())
        && rows.iter().any(|row| order.has_long(&row.sort_values))
    {
        // The cursor takes a second statement then, which must see the same values.
        return read_page_in_snapshot(work, listing).await;
    }
    let (count, shown) = match write_page(work, selection, &rows)? {
        Some(text) => (rows.len(), Records::Text(text)),
        None => {
            let mut shown = expand_relations(work, selection, &rows).await?;
            if work.is_tool_call() {
                budget::fit_page(&mut shown, |record| budget::fit_record(record, selection.entity, 0));
            }
            (shown.len(), Records::Values(shown))
        }
    };
    let next_cursor = match count.checked_sub(1).filter(|_| count < found) {
        Some(_) if is_counted => Some(order.counting_cursor(select.offset + count as u64)),
        Some(last) => {
            let order = select.order.as_ref().unwrap_or(order);
            Some(cursor_after(work, order, &rows[last].record, rows[last].sort_values.clone(), select.now).await?)
        }
        None => None,
    };
    let note = work
        .is_tool_call()
        .then(|| budget::page_note(&format!("{} records", selection.entity.name), count, rows.len()))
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

/// The records as JSON text, unless they have related ones or computed values, or a model needs a note about them.
fn write_page(work: &Work, selection: &Selection, rows: &[Row]) -> Result<Option<String>> {
    let is_tool = work.is_tool_call();
    if !selection.related.is_empty()
        || !selection.terms.is_empty()
        || (is_tool && rows.iter().map(|row| row.record.weight()).sum::<usize>() > FILL)
    {
        return Ok(None);
    }
    let text = selection.entity.json_text(rows.iter().map(|row| &row.record), |field| selection.shows(field))?;
    Ok(Some(text).filter(|text| !is_tool || text.len() <= FILL))
}

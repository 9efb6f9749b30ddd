//! Reads a page of records, and finds where the next one starts.

use chrono::TimeDelta;
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};

use super::{Cx, Visitor, budget, key_text};
use crate::{
    Error, Result,
    query::{Carried, Cond, Order, Position, Row, Select, Selection},
    registry::{Entity, Field, Key, Record},
    value::Value,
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

impl Cx {
    pub(crate) async fn read_page(&self, listing: &Listing<'_>) -> Result<Json> {
        let Listing { selection, order, limit, .. } = listing;
        let mut select =
            Select::visible(&self.view(), selection.entity, |field| selection.needs(field), listing.cond.clone());
        let total = if listing.count { Some(self.count(&select).await?) } else { None };
        select.order = Some(order.clone());
        if let Some(cursor) = listing.cursor {
            select.after = Box::pin(self.start_of_page(selection.entity, order, order.position(cursor)?)).await?;
        }

        // One more than the page says whether there is another.
        let mut rows = Vec::new();
        for bands in order.stretches(&select.after) {
            if rows.len() <= *limit {
                (select.bands, select.limit) = (bands, Some(limit + 1 - rows.len()));
                rows.extend(self.fetch_rows(&select).await?);
            }
        }
        let found = rows.len();
        let (records, mut sort_values): (Vec<_>, Vec<_>) =
            rows.into_iter().take(*limit).map(|row| (row.record, row.sort_values)).unzip();
        if self.db().transaction().is_err()
            && records.len() < found + usize::from(self.is_tool_call())
            && sort_values.iter().any(|values| order.has_long(values))
        {
            // The cursor takes a second statement then, which must see the same values.
            return Box::pin(self.read_page_in_snapshot(listing)).await;
        }
        let (mut page, mut count) = (json!({}), records.len());
        if !self.write_page(selection, &records)? {
            let mut shown = self.expand(selection, &records).await?;
            if self.is_tool_call() {
                budget::fit_page(&mut shown, |record| budget::fit_record(record, selection.entity, 0));
            }
            count = shown.len();
            page["records"] = shown.into();
        }
        page["next_cursor"] = match count.checked_sub(1).filter(|_| count < found) {
            Some(last) => self.cursor_after(order, &records[last], sort_values.swap_remove(last)).await?.into(),
            None => Json::Null,
        };
        total.into_iter().for_each(|total| page["total"] = total.into());
        if self.is_tool_call() {
            let note = budget::page_note(&format!("{} records", selection.entity.name), count, records.len());
            note.into_iter().for_each(|note| page["_note"] = note.into());
        }
        Ok(page)
    }

    async fn read_page_in_snapshot(&self, listing: &Listing<'_>) -> Result<Json> {
        let (engine, visitor) =
            (self.engine(), Visitor { caller: self.call.standing.caller.clone(), surface: self.surface() });
        let cx = engine.within(engine.store.snapshot().await?, &visitor, self.call.operation, None);
        let page = cx.read_page(listing).await;
        cx.finish(page).await
    }

    /// Writes the records straight to text, if the surface takes that and a model needs no note about them.
    fn write_page(&self, selection: &Selection, records: &[Record]) -> Result<bool> {
        let (weight, is_tool) = (records.iter().map(Record::weight).sum::<usize>(), self.is_tool_call());
        if self.ledger().page_text.is_none()
            || !selection.related.is_empty()
            || (is_tool && !(1..=budget::FILL).contains(&weight))
        {
            return Ok(false);
        }
        let shown: Vec<_> = records.iter().map(|record| record.shown(|field| selection.shows(field))).collect();
        let mut text = Vec::with_capacity(weight + (2 * weight).min(1 << 20));
        serde_json::to_writer(&mut text, &shown)?;
        let fits = !is_tool || text.len() <= budget::FILL;
        self.ledger().page_text = fits.then_some(text);
        Ok(fits)
    }

    /// It is keyed, so that nobody can make a cursor to test a guess at a value.
    fn fingerprint(&self, text: &str) -> String {
        crate::migrate::hex(&Sha256::new_with_prefix(&self.engine().seal_key).chain_update(text).finalize()[..12])
    }

    async fn whole_sort_values(&self, entity: &'static Entity, order: &Order, key: &Key) -> Result<Vec<Value>> {
        let mut select = Select::visible(&self.view(), entity, |_| false, Cond::key(entity, key));
        (select.order, select.cuts_sort_values) = (Some(order.clone()), false);
        Ok(self.fetch_rows(&select).await?.pop().map(|Row { sort_values, .. }| sort_values).unwrap_or_default())
    }

    async fn cursor_after(&self, order: &Order, record: &Record, mut values: Vec<Value>) -> Result<String> {
        if order.has_long(&values) {
            values = Box::pin(self.whole_sort_values(record.entity, order, &record.key())).await?;
        }
        Ok(order.cursor(&values, || (record.key(), self.now()), |text| self.fingerprint(text)))
    }

    /// The sort values that the last record had. A long one is read from it again, or from the audit if it has changed.
    async fn start_of_page(&self, entity: &'static Entity, order: &Order, position: Position) -> Result<Vec<Value>> {
        let Position { values, record } = position;
        let present = match &record {
            Some((key, _)) => self.whole_sort_values(entity, order, key).await?,
            None => Vec::new(),
        };
        let mut after = Vec::new();
        for (at, (carried, (holder, field))) in values.into_iter().zip(order.fields()).enumerate() {
            let (fingerprint, (key, time)) = match (carried, &record) {
                (Carried::Whole(value), _) => {
                    after.push(value);
                    continue;
                }
                (Carried::Fingerprint(fingerprint), record) => (fingerprint, record.clone().unwrap_or_default()),
            };
            let same = |text: &&str| self.fingerprint(text) == fingerprint;
            let value = match present.get(at).and_then(Value::as_text).filter(same) {
                Some(text) => Some(text.to_owned()),
                None => {
                    self.former_value((holder.unwrap_or(entity), field), holder.is_none().then_some(&key), time, same)
                        .await?
                }
            };
            let lost = || {
                Error::field(
                    "cursor",
                    "Points at a record whose place in this order has changed, and can no longer be told. Start again.",
                )
            };
            after.push(Value::Text(value.ok_or_else(lost)?));
        }
        Ok(after)
    }

    async fn former_value(
        &self,
        (entity, field): (&Entity, &Field),
        key: Option<&Key>,
        since: crate::Timestamp,
        is_it: impl Fn(&&str) -> bool + Sync,
    ) -> Result<Option<String>> {
        // An entry has the time at which its change began.
        let (only, value) = match key {
            Some(key) => ("record_key = $2", key_text(entity, key).into()),
            None => ("at >= $2", (since - TimeDelta::minutes(1)).into()),
        };
        let select = format!(
            "SELECT before FROM onefold_audit WHERE entity = $1 AND {only} AND before IS NOT NULL AND fields LIKE '%,{},%'",
            field.lineage
        );
        let mut found = None;
        let look = |row: sea_orm::QueryResult| {
            let before: Map<String, Json> = serde_json::from_str(&row.try_get_by_index::<String>(0)?)?;
            found = found.take().or_else(|| before.get(field.lineage)?.as_str().filter(&is_it).map(str::to_owned));
            Ok(())
        };
        self.db().scan(self.db().statement(&select, vec![entity.lineage.into(), value]), look).await.map(|()| found)
    }
}

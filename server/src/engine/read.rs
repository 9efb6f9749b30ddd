//! Reads records, and asks the database whether conditions hold.

use sea_orm::sea_query::{LockType, Query};
use serde_json::{Map, Value as Json, json};

use super::{Cx, budget};
use crate::{
    Code, Error, Result, enumeration, limits,
    query::{Cond, Order, Position, Row, Select, Selection, Sql, View},
    registry::{Entity, Key, Record},
    spelling::excerpt,
    store::Cost,
    value::Value,
};

#[enumeration]
#[derive(Default)]
pub enum Deleted {
    #[default]
    Exclude,
    Include,
    Only,
}

impl Deleted {
    pub(crate) fn cond(self, entity: &'static Entity) -> Cond {
        match self {
            Deleted::Exclude => Cond::live(entity),
            Deleted::Include => Cond::TRUE,
            Deleted::Only => Cond::live(entity).negate(),
        }
    }
}

pub struct Listing<'a> {
    pub selection: Selection,
    pub cond: Cond,
    pub order: Order,
    pub limit: usize,
    pub cursor: Option<&'a str>,
    pub count: bool,
}

pub fn not_found(entity: &Entity, key: &Key) -> Error {
    Error::not_found(format!("No {} has the id {}.", entity.name, excerpt(&entity.format_id(key))))
}

pub(super) fn too_heavy() -> Error {
    Error::invalid(format!(
        "These records hold more than {} MiB. Take fewer records, fields or relations at a time.",
        limits::READ_BYTES >> 20
    ))
}

pub fn is_too_heavy(error: &Error) -> bool {
    error.detail() == too_heavy().detail()
}

impl Cx {
    async fn fetch_rows(&self, select: &Select) -> Result<Vec<Row>> {
        if select.cond.is(false) {
            return Ok(Vec::new());
        }
        let (db, keyring) = (self.db(), &self.engine().keyring);
        let secrets: Vec<_> = select.entity.fields.iter().filter(|field| field.is_secret()).collect();
        let decode = |row: &dyn crate::store::Columns, weight: &mut usize| {
            let mut row = select.decode(row)?;
            for field in &secrets {
                if let Some(stored) = row.record.get(field).as_text() {
                    row.record.set(field, Value::Text(keyring.decrypt(stored)?));
                }
            }
            *weight += row.record.weight();
            if *weight <= limits::READ_BYTES { Ok(row) } else { Err(too_heavy()) }
        };
        let rows = db.read_records(select.built(db), select.cost, &decode).await?;
        self.used(rows.iter().map(|row| &row.record));
        Ok(rows)
    }

    pub(crate) async fn fetch(&self, select: &Select) -> Result<Vec<Record>> {
        Ok(self.fetch_rows(select).await?.into_iter().map(|row| row.record).collect())
    }

    pub(crate) async fn count(&self, select: &Select) -> Result<i64> {
        let db = self.db();
        let rows = db.query(db.build(&select.count(db.dialect()))).await?;
        Ok(rows.first().map(|row| row.try_get_by_index(0)).transpose()?.unwrap_or_default())
    }

    /// Whether a condition holds for a record with these values, stored or not.
    pub(super) async fn holds(&self, cond: &Cond, record: &Record) -> Result<bool> {
        let (db, open) = (self.db(), cond.given(record));
        if let Cond::Always(holds) = open {
            return Ok(holds);
        }
        let question = db.build(Query::select().expr(Sql::flag(Sql::new(db.dialect()).cond(&[], &open))));
        Ok(db.query(question).await?.first().map(|row| row.try_get_by_index(0)).transpose()?.unwrap_or_default())
    }

    pub(super) async fn holds_throughout(&self, cond: &Cond, old: Option<&Record>, new: &Record) -> Result<bool> {
        Ok(self.holds(cond, old.unwrap_or(new)).await? && (old.is_none() || self.holds(cond, new).await?))
    }

    /// A whole record without the fields that `view` may not read.
    pub(super) async fn masked(&self, view: &View<'_>, record: &Record) -> Result<Record> {
        let mut seen = record.clone();
        for field in &record.entity.fields {
            if !self.holds(&view.mask(record.entity, field), record).await? {
                seen.unset(field);
            }
        }
        Ok(seen)
    }

    /// A whole record as `view` sees it, if at all.
    pub(super) async fn sight(&self, view: &View<'_>, record: &Record) -> Result<Option<Record>> {
        let visible = record.entity.exposure <= view.depth && self.holds(&view.readable(record.entity), record).await?;
        Ok(if visible { Some(self.masked(view, record).await?) } else { None })
    }

    /// What a writer is shown of the record that they wrote: its key at the least.
    pub(crate) async fn show(&self, record: &Record) -> Result<Map<String, Json>> {
        let seen = self.sight(&self.view(), record).await?;
        Ok(seen.unwrap_or_else(|| record.only(|field| record.entity.key.contains(&field.index))).to_json())
    }

    /// The whole records that the caller can see and that pass `cond`, locked for a write.
    pub(crate) async fn lock_all(&self, entity: &'static Entity, cond: Cond, lock: LockType) -> Result<Vec<Record>> {
        let select = Select::whole(entity, self.view().readable(entity).and(cond));
        let records = self.fetch(&select.locked(lock).limit(limits::SELECTED_RECORDS + 1)).await?;
        if records.len() > limits::SELECTED_RECORDS {
            let message =
                format!("Selects more than {} records. Narrow it, and work in parts.", limits::SELECTED_RECORDS);
            return Err(Error::field("filter", message));
        }
        Ok(records)
    }

    /// One whole record that the caller can see, locked for a write, and at `version` if that is given.
    pub(crate) async fn lock_one(
        &self,
        entity: &'static Entity,
        key: &Key,
        deleted: Deleted,
        lock: LockType,
        version: Option<i64>,
    ) -> Result<Record> {
        let found = self.lock_all(entity, Cond::key(entity, key).and(deleted.cond(entity)), lock).await?.pop();
        let record = found.ok_or_else(|| not_found(entity, key))?;
        match version.filter(|version| *version != record.version()) {
            None => Ok(record),
            Some(stale) => Err(Error::new(
                Code::StaleVersion,
                format!(
                    "{} is at version {}, not {stale}. Read it again, then retry.",
                    record.title(),
                    record.version()
                ),
            )),
        }
    }

    pub(crate) async fn read_one(
        &self,
        selection: &Selection,
        key: &Key,
        deleted: Deleted,
    ) -> Result<Map<String, Json>> {
        let entity = selection.entity;
        let cond = Cond::key(entity, key).and(deleted.cond(entity));
        let mut select = Select::visible(&self.view(), entity, |field| selection.needs(field), cond);
        select.cost = Cost::Slight;
        let records = self.fetch(&select).await?;
        self.expand(selection, &records).await?.pop().ok_or_else(|| not_found(entity, key))
    }

    pub(crate) async fn read_page(&self, listing: Listing<'_>) -> Result<Json> {
        let Listing { ref selection, ref order, ref limit, .. } = listing;
        let mut select = Select::visible(&self.view(), selection.entity, |field| selection.needs(field), listing.cond);
        let total = if listing.count { Some(self.count(&select).await?) } else { None };
        select.order = Some(order.clone());
        select.after = self.start_of_page(selection.entity, order, listing.cursor).await?;

        // One more than the page says whether there is another.
        let mut rows = Vec::new();
        for bands in order.stretches(&select.after) {
            if rows.len() <= *limit {
                (select.bands, select.limit) = (bands, Some(limit + 1 - rows.len()));
                rows.extend(self.fetch_rows(&select).await?);
            }
        }
        let found = rows.len();
        let (records, sort_values): (Vec<_>, Vec<_>) =
            rows.into_iter().take(*limit).map(|row| (row.record, row.sort_values)).unzip();
        if self.write_page(selection, &records)? {
            let last = records.last().zip(sort_values.last()).filter(|_| records.len() < found);
            let mut page = json!({"next_cursor": last.map(|(record, values)| order.cursor(values, &record.key()))});
            total.into_iter().for_each(|total| page["total"] = total.into());
            return Ok(page);
        }
        let mut shown = self.expand(selection, &records).await?;
        if self.is_tool_call() {
            budget::fit_page(&mut shown, |record| budget::fit_record(record, selection.entity, 0));
        }

        let last = shown.len().checked_sub(1).filter(|_| shown.len() < found);
        let next_cursor = last.map(|last| order.cursor(&sort_values[last], &records[last].key()));
        let note = budget::page_note(&format!("{} records", selection.entity.name), shown.len(), records.len());
        let mut page = json!({"records": null, "next_cursor": next_cursor});
        page["records"] = shown.into();
        if let Some(total) = total {
            page["total"] = total.into();
        }
        if let Some(note) = note.filter(|_| self.is_tool_call()) {
            page["_note"] = note.into();
        }
        Ok(page)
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
        let mut text = Vec::with_capacity(3 * weight);
        serde_json::to_writer(&mut text, &shown)?;
        let fits = !is_tool || text.len() <= budget::FILL;
        self.ledger().page_text = fits.then_some(text);
        Ok(fits)
    }

    async fn start_of_page(&self, entity: &'static Entity, order: &Order, cursor: Option<&str>) -> Result<Vec<Value>> {
        match cursor.map(|cursor| order.position(cursor)).transpose()? {
            None => Ok(Vec::new()),
            Some(Position::After(values)) => Ok(values),
            Some(Position::AfterRecord(key)) => {
                let mut select = Select::visible(&self.view(), entity, |_| false, Cond::key(entity, &key));
                select.order = Some(order.clone());
                let row = self.fetch_rows(&select).await?.pop();
                row.map(|row| row.sort_values)
                    .ok_or_else(|| Error::field("cursor", "Points at a record that is gone; start again."))
            }
        }
    }
}

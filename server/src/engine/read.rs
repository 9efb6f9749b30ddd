//! Reads records, and asks the database whether conditions hold.

use sea_orm::sea_query::{LockType, Query};
use serde_json::{Map, Value as Json};

use super::Cx;
use crate::{
    Code, Error, Result, enumeration, limits,
    query::{Cond, Row, Select, Selection, Sql, View},
    registry::{Entity, Key, Record},
    spelling::excerpt,
    store::{Columns, Cost},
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

pub fn not_found(entity: &Entity, key: &Key) -> Error {
    Error::not_found(format!("No {} has the id {}.", entity.name, excerpt(&entity.format_id(key))))
}

impl Cx {
    fn decode(&self, select: &Select, row: &dyn Columns) -> Result<Row> {
        let mut row = select.decode(row)?;
        for field in select.entity.fields.iter().filter(|field| field.is_secret()) {
            if let Some(stored) = row.record.get(field).as_text() {
                row.record.set(field, Value::Text(self.engine().keyring.decrypt(stored)?));
            }
        }
        Ok(row)
    }

    pub(super) async fn fetch_rows(&self, select: &Select) -> Result<Vec<Row>> {
        if select.cond.is(false) {
            return Ok(Vec::new());
        }
        let db = self.db();
        let rows = db.read_records(select.built(db), select.cost, &|row| self.decode(select, row)).await?;
        self.used(rows.iter().map(|row| &row.record));
        Ok(rows)
    }

    /// Reads records that are to be written, however much they hold. Once `weight` has counted up to
    /// [`limits::WHOLE_BYTES`], the further ones come abridged.
    pub(super) async fn fetch_lightly(&self, select: &Select, weight: &mut usize) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let keep = |row| {
            let record = self.decode(select, &row)?.record;
            let record = if *weight > limits::WHOLE_BYTES { record.abridged() } else { record };
            *weight += record.weight();
            records.push(record);
            self.check_weight(*weight)
        };
        self.db().scan(select.built(self.db()), keep).await?;
        self.used(&records);
        Ok(records)
    }

    /// The whole of a record that this call has locked.
    pub(super) async fn unabridged(&self, record: Record) -> Result<Record> {
        if !record.is_abridged {
            return Ok(record);
        }
        self.reload(&record).await?.ok_or_else(|| not_found(record.entity, &record.key()))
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

    /// The records that the caller can see and that pass `cond`, locked for a write. All but the first may be abridged.
    pub(crate) async fn lock_all(&self, entity: &'static Entity, cond: Cond, lock: LockType) -> Result<Vec<Record>> {
        let select = Select::whole(entity, self.view().readable(entity).and(cond));
        let records = self.fetch_lightly(&select.locked(lock).limit(limits::SELECTED_RECORDS + 1), &mut 0).await?;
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
}

//! Reads records, and asks the database whether conditions hold.

use onefold_macros::{boxed, enumeration};
use sea_orm::sea_query::{LockType, Query};
use serde_json::{Map, Value as Json};

use super::{expand::expand_relations, slow::timed};
use crate::{
    engine::{Work, check_weight, note_all_as_sources, note_sources, reload, untrusted::note_untrusted_in},
    schema::{Code, Codec, Entity, Error, Key, Record, Result, Value, excerpt, limits},
    sql::{Columns, Cond, Cost, Row, Select, Selection, Sql, View},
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

fn decode_row(work: &Work, select: &Select, row: &dyn Columns) -> Result<Row> {
    let mut row = select.decode(row)?;
    for field in select.entity.fields.iter().filter(|field| field.column.codec == Codec::Encrypted) {
        if let Some(stored) = row.record.get(field).as_text() {
            row.record.set(field, Value::Text(work.engine().keyring.decrypt(stored)?));
        }
    }
    Ok(row)
}

pub async fn fetch_rows(work: &Work, select: &Select) -> Result<Vec<Row>> {
    if select.cond.is(false) {
        return Ok(Vec::new());
    }
    let db = work.db();
    let decode = &|row: &dyn Columns| decode_row(work, select, row);
    let rows = timed(work, select.shape(), db.read_records(select.built(db.dialect()), select.cost, decode)).await?;
    note_sources(work, rows.iter().map(|row| &row.record));
    for term in select.terms.iter().filter(|_| !rows.is_empty()) {
        work.note_untrusted(term.quoted_fields(select.entity));
        term.each_field(select.entity, &mut |entity, _| note_all_as_sources(work, entity));
    }
    if select.is_visible {
        note_untrusted_in(work, select.entity, rows.iter().map(|row| &row.record));
    }
    Ok(rows)
}

/// Reads records that are to be written, however much they hold. Once `weight` has counted up to
/// [`limits::WHOLE_BYTES`], the further ones come abridged.
pub async fn fetch_lightly(work: &Work, select: &Select, weight: &mut usize) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    let keep = |row| {
        let record = decode_row(work, select, &row)?.record;
        let record = if *weight > limits::WHOLE_BYTES { record.abridged() } else { record };
        *weight += record.weight();
        records.push(record);
        check_weight(work, *weight)
    };
    timed(work, select.shape(), work.db().scan(select.built(work.db().dialect()), keep)).await?;
    note_sources(work, &records);
    Ok(records)
}

/// The whole of a record that this call has locked.
pub async fn reload_whole(work: &Work, record: Record) -> Result<Record> {
    if !record.is_abridged {
        return Ok(record);
    }
    reload(work, &record).await?.ok_or_else(|| not_found(record.entity, &record.key()))
}

#[boxed]
pub async fn fetch_records(work: &Work, select: &Select) -> Result<Vec<Record>> {
    Ok(fetch_rows(work, select).await?.into_iter().map(|row| row.record).collect())
}

#[boxed]
pub async fn count_records(work: &Work, select: &Select) -> Result<i64> {
    let db = work.db();
    let rows = timed(work, select.shape(), db.query(db.build(&select.count(db.dialect())))).await?;
    Ok(rows.first().map(|row| row.try_get_by_index(0)).transpose()?.unwrap_or_default())
}

/// Whether a condition holds for a record with these values, stored or not.
pub async fn holds(work: &Work, cond: &Cond, record: &Record) -> Result<bool> {
    let (db, open) = (work.db(), cond.given(record));
    if let Cond::Always(holds) = open {
        return Ok(holds);
    }
    let question = db.build(Query::select().expr(Sql::flag(Sql::new(db.dialect()).cond(&[], &open))));
    Ok(db.query(question).await?.first().map(|row| row.try_get_by_index(0)).transpose()?.unwrap_or_default())
}

pub async fn holds_throughout(work: &Work, cond: &Cond, old: Option<&Record>, new: &Record) -> Result<bool> {
    Ok(holds(work, cond, old.unwrap_or(new)).await? && (old.is_none() || holds(work, cond, new).await?))
}

/// A whole record without the fields that `view` may not read.
#[boxed]
pub async fn mask_fields(work: &Work, view: &View<'_>, record: &Record) -> Result<Record> {
    let mut seen = record.clone();
    for field in &record.entity.fields {
        if !holds(work, &view.mask(record.entity, field), record).await? {
            seen.unset(field);
        }
    }
    note_untrusted_in(work, record.entity, [&seen].into_iter());
    Ok(seen)
}

/// A whole record as `view` sees it, if at all.
pub async fn visible_part(work: &Work, view: &View<'_>, record: &Record) -> Result<Option<Record>> {
    let visible = record.entity.exposure <= view.depth && holds(work, &view.readable(record.entity), record).await?;
    Ok(if visible { Some(mask_fields(work, view, record).await?) } else { None })
}

/// What a writer is shown of the record that they wrote: its key at the least.
pub async fn show_written(work: &Work, record: &Record) -> Result<Map<String, Json>> {
    let seen = visible_part(work, &work.view(), record).await?;
    Ok(seen.unwrap_or_else(|| record.only(|field| record.entity.key.contains(&field.index))).to_json())
}

/// The records that the caller can see and that pass `cond`, locked for a write. All but the first may be abridged.
pub async fn lock_all(work: &Work, entity: &'static Entity, cond: Cond, lock: LockType) -> Result<Vec<Record>> {
    let select = Select::whole(entity, work.view().readable(entity).and(cond));
    let records = fetch_lightly(work, &select.locked(lock).limit(limits::SELECTED_RECORDS + 1), &mut 0).await?;
    if records.len() > limits::SELECTED_RECORDS {
        let message = format!("Selects more than {} records. Narrow it, and work in parts.", limits::SELECTED_RECORDS);
        return Err(Error::field("filter", message));
    }
    Ok(records)
}

/// One whole record that the caller can see, locked for a write, and at `version` if that is given.
#[boxed]
pub async fn lock_one(
    work: &Work,
    entity: &'static Entity,
    key: &Key,
    deleted: Deleted,
    lock: LockType,
    version: Option<i64>,
) -> Result<Record> {
    let found = lock_all(work, entity, Cond::key(entity, key).and(deleted.cond(entity)), lock).await?.pop();
    let record = found.ok_or_else(|| not_found(entity, key))?;
    version.map_or(Ok(()), |version| check_version(&record, version)).map(|()| record)
}

pub fn check_version(record: &Record, known: i64) -> Result<()> {
    if known == record.version() {
        return Ok(());
    }
    let detail =
        format!("{} is at version {}, not {known}. Read it again, then retry.", record.title(), record.version());
    Err(Error::new(Code::StaleVersion, detail))
}

pub async fn read_one(work: &Work, selection: &Selection, key: &Key, deleted: Deleted) -> Result<Map<String, Json>> {
    let entity = selection.entity;
    let cond = Cond::key(entity, key).and(deleted.cond(entity));
    let mut select = selection.select(&work.view(), cond, None);
    if selection.terms.is_empty() {
        select.cost = Cost::Slight;
    }
    expand_relations(work, selection, &fetch_rows(work, &select).await?)
        .await?
        .pop()
        .ok_or_else(|| not_found(entity, key))
}

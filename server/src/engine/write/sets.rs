//! Work on many records. It is the code for one record, whose writes wait to be sent together, and whose lookups have
//! been made for many at once. What has not been looked up, it asks the database one by one.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::Ordering,
};

use onefold_macros::boxed;
use sea_orm::sea_query::LockType;
use uuid::Uuid;

use crate::{
    engine::{Work, fetch_lightly},
    schema::{Entity, Field, Key, Kind, Record, Result, Value},
    sql::{Cond, Dialect, Select},
};

/// What has been looked up ahead, and still holds.
#[derive(Default)]
pub struct Known {
    /// By the [name](name_of) of a key or of unique values: the record that has them, if any does.
    holders: HashMap<String, Option<Record>>,
    /// By entity: the references to it that are sound.
    pub(super) referable: HashMap<&'static str, HashSet<Reference>>,
    /// The table whose sequence a rehearsal has asked.
    pub(super) borrows_from: Option<&'static str>,
}

/// The entity and the field that refer, whether rules apply, the tenant, and the values.
pub type Reference = (&'static str, &'static str, bool, Option<Uuid>, Vec<String>);

impl Work {
    /// [`Work::end_sets`] must follow, unless the job fails.
    pub fn in_sets(&self) -> Work {
        let mut work = self.clone();
        work.takes_sets =
            !self.unit.attempts.as_ref().is_some_and(|attempts| attempts.avoids_sets.load(Ordering::Relaxed));
        work
    }

    /// Sends the writes that wait, and forgets what was looked up ahead.
    pub async fn end_sets(&self) -> Result<()> {
        self.state().known = Known::default();
        self.db().release_keys(None);
        self.db().catch_up().await
    }

    /// Takes over the records that the unit before it in a group has looked up.
    pub(in crate::engine) fn follow(&self, earlier: &Work) {
        self.state().known.holders = std::mem::take(&mut earlier.state().known.holders);
    }

    pub(in crate::engine) fn writes_sets_of(&self, entity: &Entity) -> bool {
        self.takes_sets && entity.mapping.is_owned && !entity.builtin && entity.hooks.is_none()
    }
}

/// The fields of the key, and then those of each unique index.
fn unique_sets(entity: &'static Entity) -> impl Iterator<Item = Vec<&'static Field>> {
    let with_tenant = |set: &Vec<usize>| {
        let tenant = entity.tenant.filter(|tenant| entity.tenanted && !set.contains(tenant));
        set.iter().copied().chain(tenant).map(|at| &entity.fields[at]).collect()
    };
    [entity.key_fields().collect()].into_iter().chain(entity.uniques.iter().map(with_tenant))
}

/// It is the same for records that are equal in these fields. `None` where one is null, or a float, of which two can be
/// equal and yet be spelled differently.
fn name_of(record: &Record, fields: &[&'static Field]) -> Option<String> {
    let mut name = String::from(record.entity.name);
    for field in record.entity.fields.iter().filter(|field| fields.iter().any(|each| each.index == field.index)) {
        let value = record.cell(field).filter(|value| !value.is_null() && !matches!(field.kind, Kind::F64))?;
        let text = if field.ignore_case { field.kind.to_text(&value.folded()) } else { field.kind.to_text(value) };
        name.extend(["\0", field.name, "\0", &text]);
    }
    Some(name)
}

fn any_alike(entity: &'static Entity, fields: &[&'static Field], is_key: bool, records: &[&Record]) -> Cond {
    let live = if is_key { Cond::TRUE } else { Cond::live(entity) };
    let differs = |field: &&&Field| records.iter().any(|record| record.get(field) != records[0].get(field));
    let same = |field: &'static Field, record: &Record| Cond::same(field, record.get(field));
    match fields.iter().filter(differs).collect::<Vec<_>>()[..] {
        [only] if !only.ignore_case => {
            let others = fields.iter().filter(|field| field.index != only.index).map(|field| same(field, records[0]));
            Cond::all(others.chain([Cond::one_of(only, records.iter().map(|record| record.get(only).clone())), live]))
        }
        _ => Cond::any(
            records.iter().map(|record| Cond::all(fields.iter().map(|field| same(field, record))).and(live.clone())),
        ),
    }
}

/// Finds the records that have the keys and the unique values of these, which need have no other values. It locks those
/// that pass `among`. Of the others it keeps nothing.
#[boxed]
pub async fn look_ahead(
    work: &Work,
    entity: &'static Entity,
    coming: &[Record],
    among: &Cond,
    lock: LockType,
) -> Result<()> {
    for (at, fields) in unique_sets(entity).enumerate().filter(|_| work.writes_sets_of(entity)) {
        let (names, asked): (Vec<_>, Vec<_>) =
            coming.iter().filter_map(|record| Some((name_of(record, &fields)?, record))).unzip();
        if asked.is_empty() {
            continue;
        }
        let (alike, mut found) = (any_alike(entity, &fields, at == 0, &asked), [Vec::new(), Vec::new()]);
        let selects = [
            Select::whole(entity, alike.clone().and(among.clone())).locked(lock),
            Select::whole(entity, alike.and(among.clone().negate())),
        ];
        for (select, found) in selects.iter().zip(&mut found).filter(|(select, _)| !select.cond.is(false)) {
            *found = fetch_lightly(work, select, &mut 0).await?;
        }
        if found.iter().flatten().all(|record| !record.is_abridged) {
            let [found, others] = found;
            let holders = &mut work.state().known.holders;
            holders.extend(names.into_iter().map(|name| (name, None)));
            holders.extend(found.into_iter().filter_map(|record| Some((name_of(&record, &fields)?, Some(record)))));
            others.iter().filter_map(|record| name_of(record, &fields)).for_each(|name| drop(holders.remove(&name)));
        }
    }
    Ok(())
}

/// Locks the records that have these keys and pass `among`, for the updates of a group. It notes only those that it finds.
#[boxed]
pub async fn lock_ahead(work: &Work, entity: &'static Entity, keys: &[Key], among: Cond) -> Result<()> {
    let select = Select::whole(entity, Cond::keys(entity, keys).and(among)).locked(LockType::NoKeyUpdate);
    let (found, key) = (fetch_lightly(work, &select, &mut 0).await?, Vec::from_iter(entity.key_fields()));
    let whole = found.into_iter().filter(|record| !record.is_abridged);
    work.state().known.holders.extend(whole.filter_map(|record| Some((name_of(&record, &key)?, Some(record)))));
    Ok(())
}

/// The record that is equal to this one in a key or in unique values, or that there is none, where that is known.
pub fn known_holder(work: &Work, record: &Record, fields: &[&'static Field]) -> Option<Option<Record>> {
    let name = name_of(record, fields).filter(|_| work.writes_sets_of(record.entity))?;
    work.state().known.holders.get(&name).cloned()
}

/// Whether it is known that no record is equal to this one in these fields.
pub(super) fn is_known_absent(work: &Work, record: &Record, fields: &[&'static Field]) -> bool {
    let name = name_of(record, fields).filter(|_| work.writes_sets_of(record.entity));
    name.is_some_and(|name| work.state().known.holders.get(&name).is_some_and(Option::is_none))
}

/// Whether a new record is known to clash with none.
pub(super) fn is_known_free(work: &Work, record: &Record, has_new_key: bool) -> bool {
    let is_free = |fields: Vec<&'static Field>| {
        fields.iter().any(|field| record.get(field).is_null()) || is_known_absent(work, record, &fields)
    };
    work.writes_sets_of(record.entity) && unique_sets(record.entity).skip(has_new_key.into()).all(is_free)
}

/// Takes a record as it was before a write, or is after it.
pub(super) fn forget(work: &Work, record: &Record) {
    let known = &mut work.state().known;
    known.referable.remove(record.entity.name);
    if !known.holders.is_empty() {
        unique_sets(record.entity)
            .filter_map(|set| name_of(record, &set))
            .for_each(|name| drop(known.holders.remove(&name)));
    }
}

/// Lets so many new records have their generated keys before they are sent.
pub async fn reserve_keys(work: &Work, entity: &'static Entity, count: usize) -> Result<()> {
    // No rollback gives back what PostgreSQL's sequence has given, and it does not know of the keys that a file gave.
    let borrows = work.db().dialect() == Dialect::Postgres
        && (work.is_rehearsal() || work.state().given_keys.contains_key(entity.mapping.table));
    match entity.generated_key().filter(|key| key.kind.is_integer() && work.writes_sets_of(entity)) {
        Some(key) if count > 0 && !borrows => {
            work.db().reserve_keys(entity.mapping.table, key.column.name, count).await
        }
        _ => Ok(()),
    }
}

/// A record with nothing but a key.
pub fn with_key(entity: &'static Entity, key: &[Value]) -> Record {
    let mut record = Record::empty(entity);
    entity.key_fields().zip(key).for_each(|(field, value)| record.set(field, value.clone()));
    record
}

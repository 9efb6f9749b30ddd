//! The three statements that change a table. They check nothing: the callers have.

use sea_orm::Value as Bound;

use super::{
    existing,
    sets::{forget, is_known_free},
};
use crate::{
    engine::{Work, fetch_records, note_sources, note_written},
    schema::{Codec, Entity, Error, Field, Record, Result, Value, limits, out_of_keys},
    sql::{Cond, RowWrite, Select, WriteKind, bind},
};

/// Those that match the record as it was read. It is locked, so only this call's own hooks can have changed it.
fn as_read(entity: &'static Entity) -> impl Iterator<Item = &'static Field> {
    entity.key_fields().chain(entity.version())
}

/// A write of these fields, and beside each of its folded column, where it has one. `old` is the row to find.
fn row_write(
    work: &Work,
    record: &Record,
    fields: impl Iterator<Item = &'static Field>,
    old: Option<&Record>,
) -> Result<(RowWrite, Vec<Bound>)> {
    let (mut columns, mut values, entity) = (Vec::new(), Vec::new(), record.entity);
    for field in fields {
        let value = record.get(field);
        columns.push(field.column.name.into());
        values.push(match value.as_text().filter(|_| field.column.codec == Codec::Encrypted) {
            Some(secret) => encrypt_secret(work, secret)?.into(),
            None => bind(field.column.codec, value),
        });
        if let Some(column) = field.fold_column() {
            columns.push(column.into());
            values.push(bind(Codec::Text, &value.folded()));
        }
    }
    let kind = match old {
        None => WriteKind::InsertIfFree,
        Some(_) if columns.is_empty() => WriteKind::Delete,
        Some(_) => WriteKind::Update(as_read(entity).count()),
    };
    for (old, field) in old.into_iter().flat_map(|old| as_read(entity).map(move |field| (old, field))) {
        columns.push(field.column.name.into());
        values.push(bind(field.column.codec, old.get(field)));
    }
    Ok((RowWrite { table: entity.mapping.table, columns, kind }, values))
}

/// The text as it is stored. The call then commits only while the key is still the database's.
pub fn encrypt_secret(work: &Work, text: &str) -> Result<String> {
    work.state().uses_key = true;
    work.engine().keyring.encrypt(text)
}

/// A call holds what it writes until it ends or [spills](crate::engine::spill_journal) it, for the audit and for its result.
pub fn weigh(work: &Work, record: &Record) -> Result<()> {
    let weight = {
        let mut state = work.state();
        state.weight += 2 * record.weight();
        state.weight
    };
    check_weight(work, weight)
}

pub fn check_weight(work: &Work, weight: usize) -> Result<()> {
    if weight <= limits::CHANGED_BYTES {
        return work.db().hold_in_all(weight);
    }
    Err(Error::invalid(format!(
        "This call holds more than {} MiB of records. Work in parts.",
        limits::CHANGED_BYTES >> 20
    )))
}

fn count_mutation(work: &Work, record: &Record) -> Result<()> {
    // Every write passes here, cascades and undos too.
    if record.is_abridged {
        return Err(Error::internal("an abridged record was about to be written"));
    }
    if work.caller().zip(record.tenant()).is_some_and(|(caller, tenant)| !caller.reaches(tenant)) {
        return Err(Error::forbidden("This would change records outside the one tenant that the credential reaches."));
    }
    // A trigger's refusal may have ended SQLite's transaction, after which each statement would commit by itself.
    work.state().failure.clone().map_or(Ok(()), Err)?;
    weigh(work, record)?;
    if record.entity.builtin {
        work.db().changes_access();
    }
    work.state().mutations += 1;
    if work.unit.writes {
        Ok(())
    } else {
        Err(Error::internal("an operation that is declared `read_only` tried to write"))
    }
}

/// Inserts the record, filling in an integer key that it lacks. Gives `false` where a unique value is taken.
/// `has_new_key` where its key has just been made up.
pub async fn insert_row(work: &Work, record: &mut Record, mut has_new_key: bool) -> Result<bool> {
    let (entity, db) = (record.entity, work.db());
    count_mutation(work, record)?;
    if !entity.mapping.is_owned {
        existing::insert(work, record).await?;
        return tell_observers(work, entity, None, Some(record)).await.map(|()| true);
    }
    let counter = entity.generated_key().filter(|key| key.kind.is_integer());
    if let Some(key) = counter {
        has_new_key = record.get(key).is_null();
        match record.get(key).as_int() {
            Some(given) => {
                db.release_keys(Some(entity.mapping.table));
                let mut state = work.state();
                let (_, highest) = state.given_keys.entry(entity.mapping.table).or_insert((key.column.name, given));
                *highest = Ord::max(given, *highest);
            }
            None if let Some(made) = db.reserved_key(entity.mapping.table) => {
                record.set(key, key.kind.parse(&made.into()).map_err(|_| out_of_keys())?)
            }
            None if work.is_rehearsal() || work.state().given_keys.contains_key(entity.mapping.table) => {
                borrow_key(work, record, key).await?
            }
            None => {}
        }
    }
    let generated = counter.filter(|key| record.get(key).is_null());
    let given = entity.fields.iter().filter(|field| generated.is_none_or(|key| key.index != field.index));
    let (insert, values) = row_write(work, record, given, None)?;
    // No time limit: interrupting a write would end SQLite's whole transaction.
    let is_stored = match generated {
        Some(key) => match db.insert_counted(insert.statement(db.dialect(), values), key.column.name).await? {
            Some(made) => {
                record.set(key, key.kind.parse(&made.into()).map_err(|_| out_of_keys())?);
                true
            }
            None => false,
        },
        None if is_known_free(work, record, has_new_key) => db.write_later(&insert, values).await.map(|()| true)?,
        None => db.execute(insert.statement(db.dialect(), values)).await? > 0,
    };
    if !is_stored {
        work.state().mutations -= 1;
    }
    if is_stored {
        tell_observers(work, record.entity, None, Some(record)).await?;
    }
    Ok(is_stored)
}

/// Gives the next key without telling the sequence: for a rehearsal, and after a key that was given.
async fn borrow_key(work: &Work, record: &mut Record, key: &'static Field) -> Result<()> {
    let (entity, table) = (record.entity, record.entity.mapping.table);
    let has_asked = work.state().known.borrows_from == Some(table);
    let last = if has_asked { Some(0) } else { work.db().last_key_if_irrevocable(table, key.column.name).await? };
    if let Some(last) = last {
        let mut state = work.state();
        state.known.borrows_from = (work.takes_sets && work.unit.dry_run).then_some(table);
        let (_, highest) = state.given_keys.entry(entity.mapping.table).or_insert((key.column.name, last));
        *highest = Ord::max(last, *highest).saturating_add(1);
        record.set(key, key.kind.parse(&(*highest).into()).map_err(|_| out_of_keys())?);
    }
    Ok(())
}

pub async fn continue_generated_keys(work: &Work) -> Result<()> {
    let given = std::mem::take(&mut work.state().given_keys);
    for (table, (column, highest)) in given {
        work.db().continue_keys_after(table, column, highest).await?;
    }
    Ok(())
}

/// Stores what differs in `new`, as the next version.
pub async fn update_row(work: &Work, old: &Record, new: &mut Record) -> Result<()> {
    let entity = old.entity;
    if !entity.mapping.is_owned {
        count_mutation(work, old)?;
        weigh(work, new)?;
        existing::update(work, old, new).await?;
        return tell_observers(work, entity, Some(old), Some(new)).await;
    }
    new.keep(entity.version(), Value::Int(old.version() + 1));
    new.keep(entity.updated_at(), Value::Timestamp(work.now()));
    weigh(work, new)?;
    let changed = entity.fields.iter().filter(|field| old.get(field) != new.get(field));
    change_one(work, row_write(work, new, changed, Some(old))?, old).await?;
    tell_observers(work, entity, Some(old), Some(new)).await
}

pub async fn delete_row(work: &Work, old: &Record) -> Result<()> {
    if old.entity.mapping.is_owned {
        change_one(work, row_write(work, old, std::iter::empty(), Some(old))?, old).await?;
    } else {
        count_mutation(work, old)?;
        existing::delete(work, old).await?;
    }
    tell_observers(work, old.entity, Some(old), None).await
}

async fn tell_observers(
    work: &Work,
    entity: &'static Entity,
    old: Option<&Record>,
    new: Option<&Record>,
) -> Result<()> {
    if entity.worded_fields().any(|field| old.zip(new).is_none_or(|(old, new)| old.get(field) != new.get(field))) {
        let reworded = &mut work.state().reworded;
        reworded.extend(reworded.iter().all(|known| known.name != entity.name).then_some(entity));
    }
    for record in old.into_iter().chain(new) {
        note_written(work, record);
        forget(work, record);
    }
    note_sources(work, new);
    for observer in work.engine().observers().filter(|observer| observer.observes(entity)) {
        observer.on_write(work, old, new).await?;
    }
    Ok(())
}

async fn change_one(work: &Work, (write, values): (RowWrite, Vec<Bound>), old: &Record) -> Result<()> {
    count_mutation(work, old)?;
    if work.writes_sets_of(old.entity) {
        return work.db().write_later(&write, values).await;
    }
    match work.db().execute(write.statement(work.db().dialect(), values)).await? {
        0 => Err(Error::internal(format!(
            "a hook wrote to a {} that was about to be written; change `write.new` instead",
            old.entity.name
        ))),
        _ => Ok(()),
    }
}

/// The record as it is stored now, in the bin or not.
pub async fn reload(work: &Work, record: &Record) -> Result<Option<Record>> {
    Ok(fetch_records(work, &Select::whole(record.entity, Cond::key(record.entity, &record.key()))).await?.pop())
}

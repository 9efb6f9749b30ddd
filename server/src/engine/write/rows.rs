//! The three statements that change a table. They check nothing: the callers have.

use sea_orm::sea_query::{DynIden, Expr, ExprTrait, OnConflict, Query};

use super::existing;
use crate::{
    engine::{Work, fetch_records, note_sources, note_written},
    schema::{Codec, Entity, Error, Field, Record, Result, Value, limits, out_of_keys},
    sql::{Cond, Select, Sql, bind},
};

/// Matches the record as it was read. It is locked, so only this call's own hooks can have changed it.
fn as_read(record: &Record) -> Expr {
    let fields = record.entity.key_fields().chain(record.entity.version());
    Sql::all(fields.map(|field| Expr::col(field.column.name).eq(bind(field.column.codec, record.get(field)))).collect())
}

/// The columns of these fields with their values, and beside each its folded column, where it has one.
fn column_values<'a>(
    work: &Work,
    record: &Record,
    fields: impl Iterator<Item = &'a Field>,
) -> Result<Vec<(DynIden, Expr)>> {
    let mut assignments = Vec::new();
    for field in fields {
        let value = record.get(field);
        let stored = match value.as_text().filter(|_| field.column.codec == Codec::Encrypted) {
            Some(secret) => encrypt_secret(work, secret)?.into(),
            None => bind(field.column.codec, value),
        };
        assignments.push((field.column.name.into(), Expr::val(stored)));
        assignments
            .extend(field.fold_column().map(|column| (column.into(), Expr::val(bind(Codec::Text, &value.folded())))));
    }
    Ok(assignments)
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
pub async fn insert_row(work: &Work, record: &mut Record) -> Result<bool> {
    let (entity, db) = (record.entity, work.db());
    count_mutation(work, record)?;
    if !entity.mapping.is_owned {
        existing::insert(work, record).await?;
        return tell_observers(work, entity, None, Some(record)).await.map(|()| true);
    }
    let counter = entity.generated_key().filter(|key| key.kind.is_integer());
    if let Some(key) = counter {
        match record.get(key).as_int() {
            Some(given) => {
                let mut state = work.state();
                let (_, highest) = state.given_keys.entry(entity.mapping.table).or_insert((key.column.name, given));
                *highest = Ord::max(given, *highest);
            }
            None if work.is_rehearsal() || work.state().given_keys.contains_key(entity.mapping.table) => {
                borrow_key(work, record, key).await?
            }
            None => {}
        }
    }
    let generated = counter.filter(|key| record.get(key).is_null());
    let given = entity.fields.iter().filter(|field| generated.is_none_or(|key| key.index != field.index));
    let (columns, values): (Vec<_>, Vec<_>) = column_values(work, record, given)?.into_iter().unzip();
    let mut insert = Query::insert();
    insert.into_table(entity.mapping.table).columns(columns).values(values)?;
    insert.on_conflict(OnConflict::new().do_nothing().to_owned());
    // No time limit: interrupting a write would end SQLite's whole transaction.
    let is_stored = match generated {
        Some(key) => match db.insert_counted(insert, key.column.name).await? {
            Some(made) => {
                record.set(key, key.kind.parse(&made.into()).map_err(|_| out_of_keys())?);
                true
            }
            None => false,
        },
        None => db.execute(db.build(&insert)).await? > 0,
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
    let entity = record.entity;
    if let Some(last) = work.db().last_key_if_irrevocable(entity.mapping.table, key.column.name).await? {
        let mut state = work.state();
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
    let mut update = Query::update();
    update.table(entity.mapping.table).values(column_values(work, new, changed)?).and_where(as_read(old));
    change_one(work, work.db().build(&update), old).await?;
    tell_observers(work, entity, Some(old), Some(new)).await
}

pub async fn delete_row(work: &Work, old: &Record) -> Result<()> {
    if old.entity.mapping.is_owned {
        let delete = work.db().build(Query::delete().from_table(old.entity.mapping.table).and_where(as_read(old)));
        change_one(work, delete, old).await?;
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
    old.into_iter().chain(new).for_each(|record| note_written(work, record));
    note_sources(work, new);
    for observer in work.engine().observers().filter(|observer| observer.observes(entity)) {
        observer.on_write(work, old, new).await?;
    }
    Ok(())
}

async fn change_one(work: &Work, statement: sea_orm::Statement, old: &Record) -> Result<()> {
    count_mutation(work, old)?;
    match work.db().execute(statement).await? {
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

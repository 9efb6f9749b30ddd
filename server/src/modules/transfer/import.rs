//! Writes the rows of files as one change: all of them, or none.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use super::{
    cells::{Fault, Reading},
    source::{Row, Source},
    stale::{Exported, check_not_stale},
};
use crate::{
    engine::{
        Creation, Edit, LateReferences, Work, create_one, flush_journal, lock_match, same_unique_key, update_one,
        visible_changes,
    },
    schema::{Code, Error, Field, FieldErrors, Record, Result, Value},
};

/// Records, and bytes, between two flushes of what an import holds in memory.
const BATCH: usize = 500;
const BATCH_BYTES: usize = 4 << 20;
/// The bad rows that one refusal names, and the changes that a dry run shows.
const SHOWN: usize = 20;

/// A row's number, and its values by field, or what is wrong with its cells.
type Parsed = (u64, Result<Map<String, Json>>);

/// What one import has done so far.
#[derive(Default)]
pub struct Imported {
    /// The rows of each source.
    pub rows: Vec<usize>,
    pub created: usize,
    pub updated: usize,
    pub unchanged: usize,
    /// The columns that the server keeps, whose values were not taken.
    pub ignored: BTreeSet<&'static str>,
    /// What was left out of the files.
    pub notes: Vec<String>,
    pub changes: Vec<Json>,
    pub is_cut: bool,
    /// Takes in what becomes of each row, for an `Approval`.
    pub effects: Sha256,
}

/// A blank cell is null where that is allowed, and is otherwise left to the field's default. A blank key that the
/// server makes is kept as null: in an upsert it marks a new record.
fn parse(source: &Source, reading: &Reading<'_>, row: Row) -> Result<Parsed> {
    let (mut data, mut faults) = (Map::new(), FieldErrors::default());
    for (field, cell) in row.cells {
        let is_generated = source.entity.generated_key().is_some_and(|key| key.name == field.name);
        match reading.value(field, cell) {
            Ok(value) => {
                let is_null = (field.nullable && !field.is_secret()) || is_generated;
                data.extend(value.or(is_null.then_some(Json::Null)).map(|value| (field.name.to_owned(), value)));
            }
            Err(Fault::Own(why)) => faults.add(field.name, why),
            Err(Fault::Undecided(why)) => return Err(source.locate(Error::field(field.name, why), row.number)),
        }
    }
    Ok((row.number, faults.finish().map(|()| data)))
}

/// Parses on a thread of its own, a little ahead of the writes.
fn read_ahead(source: Arc<Source>) -> (mpsc::Receiver<Parsed>, tokio::task::JoinHandle<Result<()>>) {
    let (sender, receiver) = mpsc::channel(4);
    let reader = tokio::task::spawn_blocking(move || {
        let reading = Reading::new(&source);
        let read = source.scan(&mut |row| Ok(sender.blocking_send(parse(&source, &reading, row)?)?));
        read.map_err(|error| {
            if error.errors().iter().any(|fault| fault.row.is_some()) { error } else { error.during(&source.name) }
        })
    });
    (receiver, reader)
}

/// Takes what the server works out from a row. An admin's import keeps the version and the timestamps,
/// so that it restores an export.
fn take_history(
    work: &Work,
    source: &Source,
    data: &mut Map<String, Json>,
    outcome: &mut Imported,
) -> Result<Vec<(&'static Field, Value)>> {
    let (mut history, mut faults) = (Vec::new(), FieldErrors::default());
    let computed =
        source.fields.iter().filter(|field| field.computed.is_some() && data.shift_remove(field.name).is_some());
    outcome.ignored.extend(computed.map(|field| field.name));
    for field in source.entity.fields.iter().filter(|field| field.source == crate::schema::Source::Runtime) {
        let Some(given) = data.shift_remove(field.name).filter(|given| !given.is_null()) else { continue };
        if field.nullable {
            faults.add(field.name, "A deleted record cannot be imported. Leave the row out, or clear this cell.");
        } else if !work.view().is_admin() || field.is_digest() {
            outcome.ignored.insert(field.name);
        } else if let Some(value) = field.admit(&given, &mut faults) {
            history.push((field, value));
        }
    }
    faults.finish().map(|()| history)
}

/// Gives the record, and whether it is new.
async fn import_row(
    work: &Work,
    source: &Source,
    mut data: Map<String, Json>,
    outcome: &mut Imported,
) -> Result<(Record, bool)> {
    let (entity, exported) = (source.entity, Exported::of(source.entity, &data));
    let history = take_history(work, source, &mut data, outcome)?;
    let blank_key = entity.generated_key().filter(|key| data.get(key.name).is_some_and(Json::is_null));
    let is_new = blank_key.and_then(|key| data.shift_remove(key.name)).is_some();
    let mut old = None;
    if source.options.is_upsert() {
        match same_unique_key(work, entity, &data, source.options.on.as_deref()) {
            Ok(same) => old = lock_match(work, entity, same).await?,
            Err(_) if is_new && source.options.on.is_none() => {}
            Err(error) => return Err(error),
        }
    }
    if source.options.is_upsert() {
        check_not_stale(work, exported, entity, &data, old.as_ref()).await?;
    }
    let Some(old) = old else {
        let record = create_one(work, entity, &data, Creation::Imported(&history)).await?;
        outcome.created += 1;
        outcome.effects.update(b"+");
        return Ok((record, true));
    };
    let record = update_one(work, old.clone(), Edit { data: &data, transition: None }).await?;
    let is_changed = record.is_newer_than(&old);
    *if is_changed { &mut outcome.updated } else { &mut outcome.unchanged } += 1;
    let overwritten = is_changed.then_some(old.version());
    outcome.effects.update(json!([record.id(), overwritten]).to_string());
    Ok((record, false))
}

async fn keep_preview(work: &Work, outcome: &mut Imported) -> Result<()> {
    if work.is_rehearsal() && !outcome.is_cut {
        outcome.changes.extend(visible_changes(work).await?);
        outcome.is_cut |= outcome.changes.len() > SHOWN;
        outcome.changes.truncate(SHOWN);
    }
    Ok(())
}

pub async fn import_sources(work: &Work, sources: &[Arc<Source>]) -> Result<Imported> {
    let (mut references, mut outcome) = (LateReferences::default(), Imported::default());
    for (at, source) in sources.iter().enumerate() {
        let (mut rows, reader) = read_ahead(source.clone());
        let (mut count, mut weight, mut refusals) = (0, 0, Vec::new());
        while let Some((number, data)) = rows.recv().await {
            let mutations = work.mutations();
            match async { import_row(work, source, data?, &mut outcome).await }.await {
                Ok((record, is_new)) => {
                    references.add(work, is_new.then_some(&record), (at, number)).await?;
                    weight += record.weight();
                }
                Err(error) => {
                    // Later rows are looked at only while this one has left the transaction as it was.
                    let goes_on =
                        error.cause().is_none() && work.mutations() == mutations && error.code() != Code::Forbidden;
                    refusals.push(source.locate(error, number));
                    if !goes_on || refusals.len() == SHOWN {
                        return Err(Error::joined(refusals));
                    }
                }
            }
            count += 1;
            if count % BATCH == 0 || weight > BATCH_BYTES {
                weight = 0;
                keep_preview(work, &mut outcome).await?;
                flush_journal(work).await?;
            }
        }
        refusals.extend(reader.await?.err());
        if !refusals.is_empty() {
            return Err(Error::joined(refusals));
        }
        keep_preview(work, &mut outcome).await?;
        flush_journal(work).await?;
        outcome.rows.push(count);
        outcome.notes.extend(source.notes());
    }
    let dangling = references.finish(work, SHOWN).await?.into_iter();
    let refusals: Vec<_> = dangling.map(|((at, number), error)| sources[at].locate(error, number)).collect();
    if refusals.is_empty() { Ok(outcome) } else { Err(Error::joined(refusals)) }
}

//! Writes the rows of files as one change: all of them, or none.

use std::{collections::BTreeSet, sync::Arc};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::TryStreamExt;
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};
use tokio::{io::AsyncWriteExt, sync::mpsc};

use super::{
    ImportOptions, Input, Source,
    cells::{Fault, Reading},
    source::Row,
    stale::Exported,
};
use crate::{
    Code, Cx, Error, Result,
    engine::{Approval, CHANGED, Claim, Creation, Edit, Engine, LateReferences, Visitor},
    error::Faults,
    files::Incoming,
    limits,
    registry::{self, Field, Record},
    value::{Admission, Value},
};

/// Records, and bytes, between two flushes of what an import holds in memory.
const BATCH: usize = 500;
const BATCH_BYTES: usize = 4 << 20;
/// The bad rows that one refusal names, and the changes that a dry run shows.
const SHOWN: usize = 20;

#[derive(Default)]
pub struct Controls {
    pub is_dry_run: bool,
    pub key: Option<String>,
    pub approval: Approval,
}

/// A row's number, and its values by field, or what is wrong with its cells.
type Parsed = (u64, Result<Map<String, Json>>);

/// What one import has done so far.
#[derive(Default)]
pub struct Outcome {
    /// The rows of each source.
    pub rows: Vec<usize>,
    pub created: usize,
    pub updated: usize,
    pub unchanged: usize,
    /// The columns that the server keeps, whose values were not taken.
    pub ignored: BTreeSet<&'static str>,
    /// What was left out of the files.
    pub notes: Vec<String>,
    changes: Vec<Json>,
    is_cut: bool,
    /// Takes in what becomes of each row, for an [`Approval`].
    effects: Sha256,
}

/// A blank cell is null where that is allowed, and is otherwise left to the field's default. A blank key that the
/// server makes is kept as null: in an upsert it marks a new record.
fn parse(source: &Source, reading: &Reading<'_>, row: Row) -> Result<Parsed> {
    let (mut data, mut faults) = (Map::new(), Faults::default());
    for (field, cell) in row.cells {
        let is_generated = source.entity.generated_key().is_some_and(|key| key.index == field.index);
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

impl Cx {
    /// Takes the version and the timestamps out of a row. An admin's import keeps them, so that it restores an export.
    fn history(
        &self,
        source: &Source,
        data: &mut Map<String, Json>,
        outcome: &mut Outcome,
    ) -> Result<Vec<(&'static Field, Value)>> {
        let (mut history, mut faults) = (Vec::new(), Faults::default());
        for field in source.entity.fields.iter().filter(|field| field.source == registry::Source::Runtime) {
            let Some(given) = data.shift_remove(field.name).filter(|given| !given.is_null()) else { continue };
            if field.nullable {
                faults.add(field.name, "A deleted record cannot be imported. Leave the row out, or clear this cell.");
            } else if !self.view().is_admin() {
                outcome.ignored.insert(field.name);
            } else if let Some(value) = field.admit(&given, &mut faults) {
                history.push((field, value));
            }
        }
        faults.finish().map(|()| history)
    }

    /// Gives the record, and whether it is new.
    async fn import_row(
        &self,
        source: &Source,
        mut data: Map<String, Json>,
        outcome: &mut Outcome,
    ) -> Result<(Record, bool)> {
        let (entity, exported) = (source.entity, Exported::of(source.entity, &data));
        let history = self.history(source, &mut data, outcome)?;
        let blank_key = entity.generated_key().filter(|key| data.get(key.name).is_some_and(Json::is_null));
        let is_new = blank_key.and_then(|key| data.shift_remove(key.name)).is_some();
        let mut old = None;
        if source.options.is_upsert() {
            match self.same_unique_key(entity, &data, source.options.on.as_deref()) {
                Ok(same) => old = self.lock_match(entity, same).await?,
                Err(_) if is_new && source.options.on.is_none() => {}
                Err(error) => return Err(error),
            }
        }
        if source.options.is_upsert() {
            self.check_not_stale(exported, entity, &data, old.as_ref()).await?;
        }
        let Some(old) = old else {
            let record = self.create_record(entity, &data, Creation::Imported(&history)).await?;
            outcome.created += 1;
            outcome.effects.update(b"+");
            return Ok((record, true));
        };
        let (version, record) = (old.version(), self.update_record(old, Edit { data: &data, transition: None }).await?);
        *if record.version() == version { &mut outcome.unchanged } else { &mut outcome.updated } += 1;
        let overwritten = (record.version() != version).then_some(version);
        outcome.effects.update(json!([record.id(), overwritten]).to_string());
        Ok((record, false))
    }

    async fn keep_preview(&self, outcome: &mut Outcome) -> Result<()> {
        if self.is_rehearsal() && !outcome.is_cut {
            outcome.changes.extend(self.changes().await?);
            outcome.is_cut |= outcome.changes.len() > SHOWN;
            outcome.changes.truncate(SHOWN);
        }
        Ok(())
    }

    async fn import(&self, sources: &[Arc<Source>]) -> Result<Outcome> {
        let (mut references, mut outcome) = (LateReferences::default(), Outcome::default());
        for (at, source) in sources.iter().enumerate() {
            let (mut rows, reader) = read_ahead(source.clone());
            let (mut count, mut weight, mut refusals) = (0, 0, Vec::new());
            while let Some((number, data)) = rows.recv().await {
                let mutations = self.mutations();
                match async { self.import_row(source, data?, &mut outcome).await }.await {
                    Ok((record, is_new)) => {
                        references.add(self, is_new.then_some(&record), (at, number)).await?;
                        weight += record.weight();
                    }
                    Err(error) => {
                        // Later rows are looked at only while this one has left the transaction as it was.
                        let goes_on =
                            error.cause().is_none() && self.mutations() == mutations && error.code() != Code::Forbidden;
                        refusals.push(source.locate(error, number));
                        if !goes_on || refusals.len() == SHOWN {
                            return Err(Error::joined(refusals));
                        }
                    }
                }
                count += 1;
                if count % BATCH == 0 || weight > BATCH_BYTES {
                    weight = 0;
                    self.keep_preview(&mut outcome).await?;
                    self.flush().await?;
                }
            }
            refusals.extend(reader.await?.err());
            if !refusals.is_empty() {
                return Err(Error::joined(refusals));
            }
            self.keep_preview(&mut outcome).await?;
            self.flush().await?;
            outcome.rows.push(count);
            outcome.notes.extend(source.notes());
        }
        let dangling = references.finish(self, SHOWN).await?.into_iter();
        let refusals: Vec<_> = dangling.map(|((at, number), error)| sources[at].locate(error, number)).collect();
        if refusals.is_empty() { Ok(outcome) } else { Err(Error::joined(refusals)) }
    }

    async fn import_once(&self, source: Source, controls: &Controls, digest: &[u8]) -> Result<Map<String, Json>> {
        let key = controls.key.as_deref().filter(|_| !self.is_rehearsal());
        if let Some(key) = key
            && let Claim::Answered(answer) =
                self.claim(key, &json!([source.entity.name, source.options, digest])).await?
        {
            return Ok(answer);
        }
        let Outcome { created, updated, unchanged, ignored, changes, effects, notes, is_cut, .. } =
            self.import(&[source.into()]).await?;
        let approval = URL_SAFE_NO_PAD.encode(effects.chain_update(digest).finalize());
        if matches!(&controls.approval, Approval::Given(given) if *given != approval) {
            return Err(Error::new(Code::ConfirmationRequired, format!("{CHANGED}. Check the file again.")));
        }
        let mut result =
            crate::object(json!({"created": created, "updated": updated, "unchanged": unchanged, "ignored": ignored}));
        result.extend(crate::object(match self.is_rehearsal() {
            true => json!({"dry_run": true, "changes": changes}),
            false => json!({"_change_id": self.change_id()}),
        }));
        result.extend(is_cut.then(|| ("truncated".into(), true.into())));
        result.extend((!notes.is_empty()).then(|| ("_note".into(), notes.join(" ").into())));
        result.extend((controls.approval == Approval::Ask).then(|| ("approval".into(), approval.into())));
        if let Some(key) = key {
            self.remember(key, &result).await?;
        }
        Ok(result)
    }
}

fn nothing_imported(error: Error) -> Error {
    error.during("Nothing was imported")
}

impl Engine {
    pub(crate) async fn import(&self, visitor: &Visitor, sources: &[Arc<Source>], is_dry_run: bool) -> Result<Outcome> {
        let cx = self.writing(visitor, "import", is_dry_run).await?;
        let outcome = cx.import(sources).await;
        let outcome = cx.finish(outcome).await.map_err(nothing_imported)?;
        self.store.refresh_statistics().await.map(|()| outcome)
    }

    /// The file goes to disk first, so that a slow sender holds no transaction open.
    pub(crate) async fn import_upload(
        &self,
        visitor: &Visitor,
        entity: &str,
        options: ImportOptions,
        incoming: Incoming,
        controls: Controls,
    ) -> Result<Map<String, Json>> {
        visitor.caller.as_ref().ok_or_else(crate::query::sign_in)?;
        let (spool, mut incoming) = (
            tempfile::tempfile()?,
            incoming.admitted(Admission { max_bytes: limits::IMPORT_BYTES, accept: Vec::new() })?,
        );
        let source = Source::new(
            &visitor.view(self.registry),
            entity,
            Input::new(spool.try_clone()?),
            (&incoming.name, &incoming.content_type),
            options,
        )?;
        let _turn = self.site.import_turn()?;
        let (mut file, mut digest) = (tokio::fs::File::from_std(spool), Sha256::new());
        while let Some(chunk) = incoming.chunks.try_next().await? {
            digest.update(&chunk);
            file.write_all(&chunk).await.map_err(crate::files::storage_failure)?;
        }
        file.flush().await.map_err(crate::files::storage_failure)?;
        let cx = self.writing(visitor, "import", controls.is_dry_run || controls.approval == Approval::Ask).await?;
        let outcome = cx.import_once(source, &controls, &digest.finalize()).await;
        cx.finish(outcome).await.map_err(nothing_imported)
    }
}

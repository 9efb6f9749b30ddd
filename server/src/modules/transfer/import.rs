//! Writes the rows of files as one change: all of them, or none.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use sea_orm::sea_query::LockType;
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use super::{
    columns::Target,
    names::Names,
    refusals::{Refusals, SHOWN},
    rows::{Parsed, Parser, Values},
    source::{Source, asking_for},
    stale::{Exported, check_not_stale},
};
use crate::{
    engine::{
        Creation, Edit, LateReferences, UniqueKey, Work, create_one, default_tenant, flush_journal, lock_match,
        look_ahead, look_up_references, reserve_keys, update_one, visible_changes, visible_part,
    },
    schema::{Code, Error, Field, FieldErrors, Key, Record, Result, Value, excerpt, json_weight, limits},
    sql::Cond,
};

/// Bytes in a set of rows, and of records between two flushes of what an import holds in memory.
const SET_BYTES: usize = 1 << 20;
const FLUSHED_BYTES: usize = 4 << 20;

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
    /// The changes beyond those that a dry run shows.
    pub more_changes: usize,
    /// Takes in what becomes of each row, for an `Approval`.
    pub effects: Sha256,
}

/// Parses on a thread of its own, a set of rows ahead of the writes.
fn read_ahead(source: Arc<Source>) -> (mpsc::Receiver<Vec<Parsed>>, tokio::task::JoinHandle<Result<()>>) {
    let (sender, receiver) = mpsc::channel(1);
    let reader = tokio::task::spawn_blocking(move || {
        let (mut parser, mut rows, mut weight) = (Parser::new(&source), Vec::new(), 0);
        let send = |rows: Vec<Parsed>| match rows.is_empty() {
            true => Ok(()),
            false => sender.blocking_send(rows).map_err(Error::internal),
        };
        let read = source.scan(&mut |row| {
            let row = parser.parse(row)?;
            weight += row.1.iter().flat_map(|values| values.data.values()).map(json_weight).sum::<usize>();
            rows.push(row);
            if rows.len() < limits::SET && weight < SET_BYTES {
                return Ok(());
            }
            weight = 0;
            send(std::mem::take(&mut rows))
        });
        send(rows).and(read).map_err(|error| {
            if error.errors().iter().any(|fault| fault.row.is_some()) { error } else { error.during(&source.name) }
        })
    });
    (receiver, reader)
}

/// The import of one file.
struct Importer<'a> {
    work: &'a Work,
    source: &'a Arc<Source>,
    outcome: &'a mut Imported,
    names: Option<Names>,
    /// By a digest of its id: the row that has written each record whose key the file gives.
    rows: BTreeMap<u64, u64>,
    digests: RandomState,
    /// References by name to records further down the file: the row, its record's key, and the name.
    ahead: Vec<(u64, Key, Target, String)>,
}

impl Importer<'_> {
    /// Takes what the server works out from a row. An admin's import keeps the version and the timestamps,
    /// so that it restores an export.
    fn take_history(&mut self, data: &mut Map<String, Json>) -> Result<Vec<(&'static Field, Value)>> {
        let (mut history, mut faults, entity) = (Vec::new(), FieldErrors::default(), self.source.entity);
        let computed = entity.computed.iter().filter(|field| data.shift_remove(field.name).is_some());
        self.outcome.ignored.extend(computed.map(|field| field.name));
        for field in entity.fields.iter().filter(|field| field.source == crate::schema::Source::Runtime) {
            let Some(given) = data.shift_remove(field.name).filter(|given| !given.is_null()) else { continue };
            if field.nullable {
                faults.add(field.name, "A deleted record cannot be imported. Leave the row out, or clear this cell.");
            } else if !self.work.view().is_admin() || field.is_digest() {
                self.outcome.ignored.insert(field.name);
            } else if let Some(value) = field.admit(given, &mut faults) {
                history.push((field, value));
            }
        }
        faults.finish().map(|()| history)
    }

    /// Puts the ids of the named records into the data. Gives the names that a later row may yet bring.
    async fn look_up(&mut self, values: &mut Values) -> Result<Vec<(Target, String, String)>> {
        let (entity, mut faults, mut ahead) = (self.source.entity, FieldErrors::default(), Vec::new());
        for (target, name) in std::mem::take(&mut values.named) {
            let names = match &mut self.names {
                Some(names) => names,
                none => none.insert(Names::gather(self.work, self.source).await?),
            };
            let is_own = target.lookup.is_some_and(|(hop, _)| hop.target.name == entity.name);
            match names.resolve(self.work, target, &name, &values.data) {
                Ok(id) => {
                    self.outcome.effects.update(id.to_string());
                    values.data.insert(target.field.name.into(), id);
                }
                Err(fault)
                    if fault.is_unknown && is_own && target.field.nullable && entity.can_update(target.field) =>
                {
                    ahead.push((target, name, fault.why));
                }
                Err(fault) => faults.add(target.field.name, fault.why),
            }
        }
        faults.finish().map(|()| ahead)
    }

    /// Asks the database at once what each of these rows would.
    async fn look_ahead(&self, rows: &[Parsed]) -> Result<()> {
        let (work, entity, options) = (self.work, self.source.entity, &self.source.options);
        let rows = || rows.iter().flat_map(|(_, values)| values).map(|values| &values.data);
        let refers = |field: &Field| options.is_upsert() && field.reference.is_some();
        let is_unique =
            |field: &Field| entity.uniques.iter().chain([&entity.key]).any(|set| set.contains(&field.index));
        let fields: Vec<_> = entity
            .fields
            .iter()
            .filter(|field| is_unique(field) || refers(field) || entity.tenant == Some(field.index))
            .collect();
        let mut blank = Record::empty(entity);
        if let (Some(field), Ok(tenant)) = (entity.tenant_field(), default_tenant(work)) {
            blank.set(field, Value::Uuid(tenant));
        }
        let coming = rows().map(|data| {
            let mut record = blank.clone();
            for field in &fields {
                let given = data.get(field.name).and_then(|given| field.given_kind().parse_present(given).ok());
                given.into_iter().for_each(|value| record.set(field, value));
            }
            record
        });
        let coming: Vec<_> = coming.collect();
        let updatable = if options.is_upsert() { work.view().readable(entity) } else { Cond::FALSE };
        look_ahead(work, entity, &coming, &updatable, LockType::NoKeyUpdate).await?;
        if options.is_upsert() {
            look_up_references(work, &coming).await?;
        }
        let Some(key) = entity.generated_key() else { return Ok(()) };
        let is_new = |data: &Map<String, Json>| {
            !options.is_upsert()
                || UniqueKey::of(work, entity, data, options.on.as_deref())
                    .map_or(options.on.is_none() && data.contains_key(key.name), |same| same.is_known_absent(work))
        };
        // A given key ends the reservation, and what is left of it would be a gap.
        let keyless =
            rows().zip(&coming).filter(|(data, _)| is_new(data)).take_while(|(_, record)| record.cell(key).is_none());
        reserve_keys(work, entity, keyless.count()).await
    }

    /// Refuses a record that an earlier row has written.
    fn check_first(&self, id: &str) -> Result<()> {
        let Some(earlier) = self.rows.get(&self.digests.hash_one(id)) else { return Ok(()) };
        let (entity, unit) = (self.source.entity.name, self.source.unit());
        Err(Error::invalid(format!("This {entity} is in {unit} {earlier} too. Keep one of the two.")))
    }

    /// Gives the record, and whether it is new.
    async fn take(&mut self, number: u64, mut values: Values) -> Result<(Record, bool)> {
        let ahead = self.look_up(&mut values).await?;
        let (work, options, entity, mut data) = (self.work, &self.source.options, self.source.entity, values.data);
        let (exported, history) = (Exported::of(entity, &data), self.take_history(&mut data)?);
        let blank_key = entity.generated_key().filter(|key| data.get(key.name).is_some_and(Json::is_null));
        let is_new = blank_key.and_then(|key| data.shift_remove(key.name)).is_some();
        let given = |field: &Field| field.given_kind().parse_present(data.get(field.name)?).ok();
        let key = entity.key_fields().map(given).collect::<Option<Key>>().filter(|key| !key.is_empty());
        let id = key.map(|key| entity.format_id(&key));
        let mut old = None;
        if options.is_upsert() {
            match UniqueKey::of(work, entity, &data, options.on.as_deref()) {
                Ok(same) => old = same.lock_match(work).await?,
                Err(_) if is_new && options.on.is_none() => {}
                Err(error) => return Err(error),
            }
        }
        old.as_ref().map(Record::id).or(id.clone()).map_or(Ok(()), |id| self.check_first(&id))?;
        if options.is_upsert() {
            check_not_stale(work, exported, entity, &data, old.as_ref()).await?;
        }
        let (record, is_new) = match old {
            None => {
                let given: Vec<_> = data.keys().filter_map(|name| Some(entity.field(name)?.name)).collect();
                let created = create_one(work, entity, data, Creation::Imported(&history)).await;
                let record = created.map_err(|error| self.explain(error, &given, id.as_deref()))?;
                self.outcome.created += 1;
                self.outcome.effects.update(b"+");
                (record, true)
            }
            Some(old) => {
                if let Some((target, _, why)) = ahead.first() {
                    return Err(Error::field(
                        target.field.name,
                        format!("{why} If the file brings it, move its row up."),
                    ));
                }
                let record = update_one(work, old.clone(), Edit { data: &data, transition: None }).await?;
                let is_changed = record.is_newer_than(&old);
                *if is_changed { &mut self.outcome.updated } else { &mut self.outcome.unchanged } += 1;
                self.outcome.effects.update(json!([record.id(), is_changed.then_some(old.version())]).to_string());
                (record, false)
            }
        };
        if options.is_upsert() || id.is_some() {
            self.rows.insert(self.digests.hash_one(record.id()), number);
        }
        if let Some(names) = self.names.as_mut().filter(|names| is_new && names.are_of(&record)) {
            visible_part(work, &work.view(), &record).await?.iter().for_each(|seen| names.add(seen));
        }
        self.ahead.extend(ahead.into_iter().map(|(target, name, _)| (number, record.key(), target, name)));
        Ok((record, is_new))
    }

    /// Says what a failed create means, where the importer had an update in mind.
    fn explain(&self, error: Error, given: &[&str], id: Option<&str>) -> Error {
        let (entity, options) = (self.source.entity, &self.source.options);
        let is_key = |name: &str| entity.key_fields().any(|field| field.name == name);
        let faults = error.errors().iter().map(|fault| fault.field.as_str());
        if !options.is_upsert() && error.code() == Code::Conflict {
            let clashing: Vec<_> = faults.collect();
            let mut keys = [&entity.key]
                .into_iter()
                .chain(&entity.uniques)
                .map(|set| set.iter().map(|at| entity.fields[*at].name).collect::<Vec<_>>());
            let Some(on) = keys.find(|key| !key.is_empty() && key.iter().all(|name| clashing.contains(name))) else {
                return error;
            };
            let mut error = asking_for("mode", error);
            error.add_member("on".into(), on.into());
            return error;
        }
        let is_unfit = |name: &&str| {
            entity.field(name).is_some()
                && (!given.contains(name) || (is_key(name) && id.is_some() && entity.generated_key().is_some()))
        };
        let unfit: Vec<_> = faults.filter(is_unfit).collect();
        let on = options.on.as_deref().filter(|on| !on.iter().all(|name| is_key(name)));
        let (field, unknown) = match (on, id) {
            _ if !options.is_upsert() || error.code() != Code::Invalid || unfit.is_empty() => return error,
            (Some(on), _) => (on.join(", "), format!("No {} has this {}.", entity.name, on.join(" and "))),
            (None, Some(id)) => {
                let key: Vec<_> = entity.key_fields().map(|field| field.name).collect();
                (key.join(", "), format!("No {} has the id {}.", entity.name, excerpt(id)))
            }
            (None, None) => return error,
        };
        let cure = match unfit.iter().any(|name| is_key(name) && given.contains(name)) {
            true => "For a new one, leave the id blank.".into(),
            false => format!("A new one would need: {}.", unfit.join(", ")),
        };
        Error::field(field, format!("{unknown} {cure}"))
    }

    /// Fills in the references to records that came later in the file.
    async fn catch_up(&mut self, refusals: &mut Refusals) -> Result<()> {
        let (work, entity) = (self.work, self.source.entity);
        for (count, (number, key, target, name)) in std::mem::take(&mut self.ahead).into_iter().enumerate() {
            let (Some(names), Some(old)) = (&mut self.names, lock_match(work, entity, Cond::key(entity, &key)).await?)
            else {
                let why = "Names a record further down, for one that you may not read. Move that row up.";
                refusals.add(self.source.locate(Error::field(target.field.name, why), number));
                continue;
            };
            match names.resolve(work, target, &name, &old.to_json()) {
                Ok(id) => {
                    let data = Map::from_iter([(target.field.name.to_owned(), id)]);
                    let updated = update_one(work, old, Edit { data: &data, transition: None }).await;
                    updated.map_err(|error| self.source.locate(error, number))?;
                }
                Err(fault) => refusals.add(self.source.locate(Error::field(target.field.name, fault.why), number)),
            }
            if count % limits::SET == limits::SET - 1 {
                self.flush().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if self.work.is_rehearsal() {
            let Imported { changes, more_changes, .. } = self.outcome;
            changes.extend(visible_changes(self.work).await?);
            *more_changes += changes.len().saturating_sub(SHOWN);
            changes.truncate(SHOWN);
        }
        flush_journal(self.work).await
    }

    /// `at` is the file's place among those of the import.
    async fn run(mut self, at: usize, references: &mut LateReferences) -> Result<()> {
        let (work, source) = (self.work, self.source);
        let (mut rows, reader) = read_ahead(source.clone());
        let (mut count, mut weight, mut refusals) = (0, 0, Refusals::default());
        while let Some(set) = rows.recv().await {
            self.look_ahead(&set).await?;
            let mut set = set.into_iter();
            while let Some((number, values)) = set.next() {
                let mutations = work.mutations();
                match async { self.take(number, values?).await }.await {
                    Ok((record, is_new)) => {
                        references.add(work, is_new.then_some(&record), (at, number)).await?;
                        weight += record.weight();
                    }
                    Err(error) if error.is_lost_race() || error.is_of_set() => return Err(error),
                    Err(error) => {
                        // Later rows are looked at only while this one has left the transaction as it was.
                        let goes_on =
                            error.cause().is_none() && work.mutations() == mutations && error.code() != Code::Forbidden;
                        refusals.add(source.locate(error, number));
                        if !goes_on || refusals.is_full() {
                            return refusals.finish(set.len() > 0 || rows.recv().await.is_some());
                        }
                    }
                }
                count += 1;
                if count % limits::SET == 0 || weight > FLUSHED_BYTES {
                    weight = 0;
                    self.flush().await?;
                }
            }
            work.end_sets().await?;
        }
        match reader.await? {
            Err(error) => return refusals.stopped_by(error),
            Ok(()) if refusals.is_empty() => self.catch_up(&mut refusals).await?,
            Ok(()) => {}
        }
        refusals.finish(false)?;
        work.end_sets().await?;
        self.flush().await?;
        self.outcome.rows.push(count);
        self.outcome.notes.extend(source.notes());
        Ok(())
    }
}

/// A heading in an option that no column has is a slip, by which a column could be imported unwanted.
fn check_options_used(sources: &[Arc<Source>]) -> Result<()> {
    let used: BTreeSet<_> = sources.iter().flat_map(|source| source.vocabulary.used()).collect();
    let Some(options) = sources.first().map(|source| &source.options) else { return Ok(()) };
    let skipped = options.skip.as_deref().unwrap_or_default().iter().map(|heading| ("skip", heading));
    let mut given = skipped.chain(options.map.iter().flatten().map(|(heading, _)| ("map", heading)));
    let unused = given.find(|(_, heading)| !used.contains(*heading));
    unused.map_or(Ok(()), |(option, heading)| {
        Err(Error::field(option, format!("No column is named {}.", excerpt(heading))))
    })
}

pub async fn import_sources(work: &Work, sources: &[Arc<Source>]) -> Result<Imported> {
    // Two upserts would lock the same records in the order of their files.
    let upserted = sources.iter().filter(|source| source.options.is_upsert()).map(|source| source.entity.audit_name);
    for entity in upserted.collect::<BTreeSet<_>>() {
        work.db().queue_for(entity).await?;
    }
    let (work, mut references, mut outcome) = (&work.in_sets(), LateReferences::default(), Imported::default());
    for (at, source) in sources.iter().enumerate() {
        let (names, rows, digests, ahead) = Default::default();
        let importer = Importer { work, source, outcome: &mut outcome, names, rows, digests, ahead };
        // A guessed encoding or a column that was left out may be the cause.
        importer.run(at, &mut references).await.map_err(|error| {
            let lines: Vec<_> = [error.detail().to_owned()].into_iter().chain(source.notes()).collect();
            error.saying(lines.join("\n"))
        })?;
    }
    check_options_used(sources)?;
    let mut refusals = Refusals::default();
    for ((at, number), error) in references.finish(work).await? {
        refusals.add(sources[at].locate(error, number));
    }
    refusals.finish(false).map(|()| outcome)
}

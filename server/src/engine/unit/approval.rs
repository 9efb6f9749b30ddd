//! Binds a write to the effects that a person was shown: if it would now do anything else, it does nothing.
//!
//! An approval is a digest of the changes that the caller can see. It leaves out what differs from run to run on the
//! same data, such as a generated key or the time. It needs no signature, since its holder may write without one.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use chrono::TimeDelta;
use serde_json::{Map, Value as Json, json};

use super::{
    preview::{confirmation_of, entries_in},
    state::Unit,
    transaction::{UnitOptions, attempt, end_transaction},
    work::Work,
};
use crate::{
    engine::{Call, Engine, Verb, answer_write},
    schema::{Action, Confirmation, Error, Field, Object, Record, Result, digest},
    store::Session,
};

#[derive(Clone, Default, PartialEq)]
pub enum Approval {
    #[default]
    None,
    /// Rehearse, and give the approval of what is shown.
    Ask,
    Given(String),
}

impl Approval {
    /// The argument that carries it, which is in no schema, and REST's header for it.
    pub const ARGUMENT: &str = "_approval";
    pub const HEADER: &str = "Onefold-Approval";
    pub const ASK: &str = "ask";

    pub fn take(arguments: &mut Map<String, Json>) -> Result<Self> {
        match arguments.shift_remove(Self::ARGUMENT) {
            None | Some(Json::Null) => Ok(Self::None),
            Some(Json::String(given)) => Ok(if given == Self::ASK { Self::Ask } else { Self::Given(given) }),
            Some(_) => Err(Error::field(Self::ARGUMENT, "Must be text.")),
        }
    }
}

/// Each write: what it does, and the values of its key and its fields by `entity.field`.
struct Effects(Vec<(Verb, Vec<(String, Json)>)>);

impl Effects {
    fn differences<'a>(&'a self, other: &'a Effects) -> BTreeSet<&'a str> {
        let pairs = self.0.iter().zip(&other.0).flat_map(|((_, own), (_, other))| own.iter().zip(other));
        pairs.filter(|(own, other)| own.0 == other.0 && own.1 != other.1).map(|((name, _), _)| name.as_str()).collect()
    }

    fn approval(&self, varying: &BTreeSet<&str>) -> String {
        let steady = self.0.iter().map(|(action, values)| {
            let values = values.iter().map(|(name, value)| (name, (!varying.contains(name.as_str())).then_some(value)));
            digest(&json!([action, values.collect::<Vec<_>>()]).to_string())
        });
        let mut steady: Vec<_> = steady.collect();
        steady.sort();
        varying.iter().fold(digest(&steady.concat()), |approval, name| format!("{approval}~{name}"))
    }
}

async fn effects_of(work: &Work) -> Result<Effects> {
    let entries = entries_in(work, work.persons_view()).await?;
    let created =
        entries.iter().filter(|(entry, seen)| entry.action == Action::Create && seen.entity.generated_key().is_some());
    let created: HashMap<_, _> = created.enumerate().map(|(at, (_, seen))| (seen.identity(), at)).collect();
    // A record that the call makes is known by its place among those.
    let value = |record: &Record, field: &Field| {
        let is_key = record.entity.key == [field.index];
        let named = field.reference.as_ref().map(|reference| reference.target).or(is_key.then_some(record.entity.name));
        match named.and_then(|entity| created.get(&(entity, field.kind.to_text(record.get(field))))) {
            Some(place) => json!({"created": place}),
            None => field.kind.to_json(record.get(field)),
        }
    };
    let effects = entries.iter().map(|(entry, seen)| {
        let name = |field: &Field| format!("{}.{}", seen.entity.name, field.name);
        let mut values: Vec<_> = seen.entity.key_fields().map(|field| (name(field), value(seen, field))).collect();
        for side in &entry.sides().into_iter().flatten().map(Record::abridged).collect::<Vec<_>>() {
            let shown = side.entity.fields.iter().filter(|field| side.cell(field).and(seen.cell(field)).is_some());
            values.extend(shown.map(|field| (name(field), value(side, field))));
        }
        (entry.verb(), values)
    });
    Ok(Effects(effects.collect()))
}

/// Holds the writes so far against the call's approval, if it came with one.
pub async fn check_approval(work: &Work) -> Result<()> {
    let Some(approval) = work.state().approval.take() else { return Ok(()) };
    if effects_of(work).await?.approval(&approval.split('~').skip(1).collect()) == approval {
        return Ok(());
    }
    Err(Error::unconfirmed(Confirmation { is_stale: true, ..confirmation_of(work).await? }))
}

/// Gives a dry run's answer, or else a request for confirmation, with the approval of what it shows.
pub async fn rehearse(engine: &Engine, call: &Call) -> Result<Object> {
    let (db, mut units) = (Arc::new(engine.store.writer().await?), Vec::new());
    let rehearsed = async {
        db.read_one_state().await?;
        let (outcome, first) = rehearse_once(engine, &db, call, &mut units).await?;
        let only_deletes = first.0.iter().all(|(action, _)| matches!(action, Verb::Delete | Verb::Purge));
        let second = if only_deletes { None } else { Some(rehearse_once(engine, &db, call, &mut units).await?.1) };
        let approval = first.approval(&first.differences(second.as_ref().unwrap_or(&first)));
        match outcome {
            Ok(shown) => Ok(shown
                .into_iter()
                .chain(call.controls.dry_run.then(|| ("approval".into(), approval.into())))
                .collect()),
            Err(asked) => Err(Error::unconfirmed(Confirmation { approval: Some(approval), ..asked })),
        }
    };
    let outcome = rehearsed.await;
    end_transaction(db, units, false).await.and(outcome)
}

/// Each is a second later than the one before, so that what follows the time differs.
async fn rehearse_once(
    engine: &Engine,
    db: &Arc<Session>,
    call: &Call,
    units: &mut Vec<Work>,
) -> Result<(Result<Object, Confirmation>, Effects)> {
    db.script("SAVEPOINT rehearsal").await?;
    let unit = Unit::new(engine, db.clone(), UnitOptions { is_confirmed: false, ..call.options() }, true);
    let work = Work::from(Unit { now: unit.now + TimeDelta::seconds(units.len() as i64), ..unit });
    units.push(work.clone());
    work.require_confirmation();
    let outcome = match attempt(&work, call.operation.timeout, |work| answer_write(work, call)).await {
        Ok(shown) => Ok(shown),
        Err(error) => Err(error.into_confirmation()?),
    };
    let effects = effects_of(&work).await?;
    db.script("ROLLBACK TO rehearsal").await.map(|()| (outcome, effects))
}

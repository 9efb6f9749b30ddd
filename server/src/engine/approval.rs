//! Binds a write to the effects that a person was shown: if it would now do anything else, it does nothing.
//!
//! An approval is a digest of the changes that the caller can see. It leaves out what differs from run to run on the
//! same data, such as a generated key or the time. It needs no signature, since its holder may write without one.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, PoisonError},
};

use chrono::TimeDelta;
use serde_json::{Map, Value as Json, json};

use super::{
    Cx, Engine, Visitor,
    cx::Call,
    pipeline::Controls,
    transaction::{guarded, run_effects},
};
use crate::{
    Code, Error, Result,
    identity::secrets::digest,
    registry::{Action, Field, Operation, Record},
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
struct Effects(Vec<(&'static str, Vec<(String, Json)>)>);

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

impl Cx {
    async fn effects(&self) -> Result<Effects> {
        let entries = self.entries_in(self.persons_view()).await?;
        let created = entries
            .iter()
            .filter(|(entry, seen)| entry.action == Action::Create && seen.entity.generated_key().is_some());
        let created: HashMap<_, _> = created.enumerate().map(|(at, (_, seen))| (seen.identity(), at)).collect();
        // A record that the call makes is known by its place among those.
        let value = |record: &Record, field: &Field| {
            let is_key = record.entity.key == [field.index];
            let named =
                field.reference.as_ref().map(|reference| reference.target).or(is_key.then_some(record.entity.name));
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
            (entry.action_name(), values)
        });
        Ok(Effects(effects.collect()))
    }

    /// Holds the writes so far against the call's approval, if it came with one.
    pub(super) async fn check_approval(&self) -> Result<()> {
        let Some(approval) = self.ledger().approval.take() else { return Ok(()) };
        if self.effects().await?.approval(&approval.split('~').skip(1).collect()) == approval {
            return Ok(());
        }
        Err(self.confirmation_request().await?.during(super::preview::CHANGED))
    }
}

impl Engine {
    /// Gives a dry run's answer, or else a request for confirmation, with the approval of what it shows.
    pub(super) async fn rehearse(
        &self,
        visitor: &Visitor,
        operation: &'static Operation,
        arguments: &Json,
        controls: &Controls,
    ) -> Result<Map<String, Json>> {
        let db = Arc::new(self.store.writer().await?);
        db.read_one_state().await?;
        let at_end = std::sync::Mutex::new(Vec::new());
        let rehearse = async |later: TimeDelta| {
            db.script("SAVEPOINT rehearsal").await?;
            let call = self.call_on(db.clone(), visitor, operation.name, true);
            let cx = Cx::root(Call { dry_run: controls.dry_run, confirmed: false, now: call.now + later, ..call });
            cx.require_confirmation();
            let outcome = guarded(operation.timeout, cx.attempt(operation, arguments, controls)).await;
            let effects = match &outcome {
                Err(error) if error.code() != Code::ConfirmationRequired => Err(error.clone()),
                _ => cx.effects().await,
            };
            at_end.lock().unwrap_or_else(PoisonError::into_inner).extend(cx.abandon());
            let effects = effects?;
            db.script("ROLLBACK TO rehearsal").await.map(|()| (outcome, effects))
        };
        let rehearsed = async {
            let (outcome, first) = rehearse(TimeDelta::zero()).await?;
            let only_deletes = first.0.iter().all(|(action, _)| matches!(*action, "delete" | "purge"));
            let second = if only_deletes { None } else { Some(rehearse(TimeDelta::seconds(1)).await?.1) };
            let approval = first.approval(&first.differences(second.as_ref().unwrap_or(&first)));
            match outcome {
                Ok(mut shown) => {
                    shown.extend(controls.dry_run.then(|| ("approval".into(), approval.into())));
                    Ok(shown)
                }
                Err(question) => Err(question.with_approval(approval)),
            }
        };
        let outcome = rehearsed.await;
        if let Some(db) = Arc::into_inner(db) {
            db.rollback().await;
        }
        run_effects(operation.name, at_end.into_inner().unwrap_or_else(PoisonError::into_inner)).await;
        outcome
    }
}

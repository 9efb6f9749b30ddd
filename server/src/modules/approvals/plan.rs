//! What a proposal would do, as it is kept for its reviewers. It has whole records, so that their rules can be asked.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use uuid::Uuid;

use super::{reason::Reason, related::subject};
use crate::{
    engine::{JournalEntry, Origin, Verb},
    schema::{
        Action, Entity, Field, File, Kind, Object, Operation, Record, Registry, Value, holds_secret, limits, marked,
        mask_secrets,
    },
};

/// Entities and fields have their audit names.
#[derive(Serialize, Deserialize)]
struct StoredWrite {
    entity: String,
    verb: Verb,
    before: Option<Object>,
    after: Option<Object>,
    /// The fields that it writes whether or not their values differ here, such as secrets.
    blind: Vec<String>,
    transition: Option<String>,
    reasons: Vec<Reason>,
}

/// The writes of one kind.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    pub entity: String,
    pub verb: Verb,
    pub all: usize,
    pub kept: usize,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedCall {
    pub operation: String,
    /// With secrets masked.
    pub arguments: Json,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    writes: Vec<StoredWrite>,
    pub tallies: Vec<Tally>,
    /// Those of operations that are not generic tools.
    pub calls: Vec<PlannedCall>,
    pub notes: Vec<String>,

    /// The uploads that must wait with it.
    #[serde(skip)]
    pub files: Vec<Uuid>,
    #[serde(skip)]
    pub has_secrets: bool,
    #[serde(skip)]
    weight: usize,
}

fn restored(entity: &'static Entity, values: &Object) -> Record {
    let mut record = Record::empty(entity);
    for field in &entity.fields {
        let Some(value) = values.get(field.audit_name) else { continue };
        // A list that was cut no longer fits its kind.
        record.set(field, field.recall(value).unwrap_or_else(|_| Value::json(value.clone())));
    }
    record
}

impl Plan {
    pub fn add_call(&mut self, operation: &Operation, arguments: &Json) {
        let mut arguments = arguments.clone();
        let handles = marked(&operation.input, &mut arguments, File::KEYWORD);
        self.files.extend(handles.iter().filter_map(|handle| handle.value.as_str()?.parse::<Uuid>().ok()));
        self.has_secrets |= holds_secret(&operation.input);
        mask_secrets(&operation.input, &mut arguments);
        self.calls.push(PlannedCall { operation: operation.name.into(), arguments });
    }

    /// Each kind of write has its own share, so that none can be hidden behind many of another. One that brings a new
    /// reason is always kept.
    pub fn add_write(&mut self, entry: &JournalEntry, reasons: &[Reason], has_new_reason: bool) {
        let Some(entity) = subject(entry).map(|record| record.entity) else { return };
        let (name, verb, written) = (entity.audit_name, entry.verb(), entry.fields());
        if let Some(after) = &entry.after {
            let files = written.iter().filter(|field| matches!(field.kind, Kind::File));
            self.files.extend(files.filter_map(|field| Some(File::of(after.get(field))?.id)));
            self.has_secrets |= written.iter().any(|field| field.is_secret() && !after.get(field).is_null());
        }
        let at =
            self.tallies.iter().position(|tally| tally.entity == name && tally.verb == verb).unwrap_or_else(|| {
                self.tallies.push(Tally { entity: name.into(), verb, all: 0, kept: 0 });
                self.tallies.len() - 1
            });
        let tally = &mut self.tallies[at];
        tally.all += 1;
        if tally.kept >= limits::PROPOSED_WRITES && !has_new_reason {
            return;
        }
        tally.kept += 1;
        let is_written = |field: &Field| written.iter().any(|each| each.index == field.index);
        let [before, after] = [&entry.before, &entry.after].map(|side| {
            let side = side.as_ref()?;
            self.weight += side.only(is_written).weight();
            let values = entity.fields.iter().filter(|field| !field.is_secret()).filter_map(|field| {
                let value = side.cell(field)?;
                let is_whole = (is_written(field) && self.weight <= limits::PROPOSED_BYTES) || field.indexed;
                let short = value.abridged().filter(|_| !is_whole && !matches!(field.kind, Kind::File));
                Some((field.audit_name.to_owned(), field.kind.to_json(short.as_ref().unwrap_or(value))))
            });
            Some(values.collect())
        });
        let is_blind = |field: &Field| {
            let has_value =
                entry.action == Action::Update || entry.after.iter().any(|after| !after.get(field).is_null());
            (field.is_secret() && has_value) || entry.blind.iter().any(|blind| blind.index == field.index)
        };
        self.writes.push(StoredWrite {
            entity: name.into(),
            verb,
            before,
            after,
            blind: written.iter().filter(|field| is_blind(field)).map(|field| field.audit_name.into()).collect(),
            transition: entry.origin.transition.map(Into::into),
            reasons: reasons.to_vec(),
        });
    }

    /// The writes that are kept, each with its reasons.
    pub fn writes(&self, registry: &'static Registry) -> Vec<(JournalEntry, Vec<Reason>)> {
        let writes = self.writes.iter().filter_map(|write| {
            let entity = registry.audited_entity(&write.entity)?;
            let [before, after] = [&write.before, &write.after].map(|side| Some(restored(entity, side.as_ref()?)));
            let action = match write.verb {
                Verb::Create => Action::Create,
                Verb::Update => Action::Update,
                Verb::Delete | Verb::Purge => Action::Delete,
                Verb::Restore => Action::Restore,
            };
            let mut names = entity.transitions().map(|(_, transition)| transition.name);
            let entry = JournalEntry {
                action,
                purge: write.verb == Verb::Purge,
                before,
                after,
                seen_before: None,
                blind: entity
                    .fields
                    .iter()
                    .filter(|field| write.blind.iter().any(|name| name == field.audit_name))
                    .collect(),
                origin: Origin {
                    transition: names.find(|name| write.transition.as_deref() == Some(name)),
                    ..Origin::default()
                },
            };
            Some((entry, write.reasons.clone()))
        });
        writes.collect()
    }
}

//! Whether a record is still as an audit entry left it.

use std::collections::{HashMap, HashSet};

use sea_orm::sea_query::{ExprTrait, Order};
use serde_json::{Map, Value as Json};

use crate::{
    engine::{AuditEntry, AuditRow, Verb, Work, about, scan_entries},
    schema::{Entity, Record, Result, Value},
};

/// What is known of one record's life after the entry at hand.
#[derive(Default)]
pub struct History {
    /// The entries after this number have been taken in.
    known_after: Option<i64>,
    /// By field: the value that it had at that point, abridged, where a later entry tells and it still fits.
    values: HashMap<usize, Option<Value>>,
    /// Whether something that the undoer cannot see was written. Its values are never compared, since the outcome
    /// would tell them.
    written_unseen: bool,
    /// For a table of others: the version that the row had at that point, if it was there, going by the later entries.
    version: Option<i64>,
    /// Whether those leave a gap, which another program's write explains.
    written_outside: bool,
    /// The fields that the database has changed by itself along with later writes, such as a time of the last change.
    filled: HashSet<usize>,
}

fn short(value: &Value) -> Value {
    value.abridged().unwrap_or_else(|| value.clone())
}

impl History {
    fn take_in(&mut self, entity: &Entity, side: &Option<Map<String, Json>>) {
        let given = entity.data_fields().filter_map(|field| Some((field, side.as_ref()?.get(field.audit_name)?)));
        self.values.extend(given.map(|(field, value)| (field.index, field.recall(value).ok().as_ref().map(short))));
    }

    /// Takes the record as a reverse write has left it.
    pub fn note_reversed(&mut self, record: &Record) {
        self.filled.extend(&record.filled);
    }

    /// Takes the whole record, and the record as the undoer sees it. Changes that have themselves been undone do
    /// not count.
    pub async fn is_as_left_by(
        &mut self,
        work: &Work,
        entry: &AuditEntry,
        is_latest: bool,
        current: Option<(&Record, &Record)>,
    ) -> Result<bool> {
        let entity = entry.entity;
        if self.known_after.is_none() {
            self.version = current.map(|(current, _)| current.version());
        }
        let later =
            AuditRow::seq.expr().between(entry.seq + 1, self.known_after.replace(entry.seq).unwrap_or(i64::MAX));
        let take_in = |later: AuditEntry| {
            let mut unseen = entity
                .data_fields()
                .filter(|field| field.is_secret() || current.is_some_and(|(_, seen)| seen.cell(field).is_none()));
            self.written_unseen |= later.action == Verb::Update && unseen.any(|field| later.touched(field));
            let [before, after] = later.versions();
            self.written_outside |= std::mem::replace(&mut self.version, before) != after;
            self.filled.extend(later.filled());
            self.take_in(entity, &later.before);
            Ok(())
        };
        if !is_latest {
            scan_entries(work, about(entity, &entry.key).and(later), Order::Desc, take_in).await?;
        }
        self.take_in(entity, &entry.after);
        if !entity.mapping.is_owned && (self.written_outside || self.version != entry.versions()[1]) {
            return Ok(false);
        }
        self.values.retain(|field, _| !self.filled.contains(field));
        let Some((current, _)) = current else { return Ok(entry.action == Verb::Delete) };
        let left_in_bin = entry.action == Verb::Delete || (entry.action == Verb::Update && entry.binned_at.is_some());
        Ok(current.born_at() == entry.born_at
            && current.is_deleted() == left_in_bin
            && !self.written_unseen
            && self.values.iter().all(|(field, value)| *value == Some(short(current.get(&entity.fields[*field])))))
    }
}

//! Whether the caller could have read a value while it was current, with the roles that they have now.
//!
//! It winds a record, and those that its rules look at, back through their audit entries. What cannot be told counts
//! as unreadable.

use std::collections::{HashMap, HashSet};

use futures_util::future::BoxFuture;
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::{
    entry::AuditEntry,
    table::{AuditRow, Verb, about, key_text, touching},
};
use crate::{
    engine::{Work, fetch_records},
    schema::{Entity, Field, Hop, Key, Record, Result, Source, Timestamp, Value},
    sql::{Cond, Select, Sql, lookup},
};

/// Related records that are tried for one `some` in a rule.
const TRIED: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Before,
    After,
}

/// A state of the database: on one side of an entry, or of the whole transaction that wrote it.
#[derive(Clone, Copy)]
struct Moment<'a> {
    entry: &'a AuditEntry,
    side: Side,
    of_transaction: bool,
}

/// One write to a record, with what it replaced of the fields that rules look at.
struct Step {
    seq: i64,
    transaction: (Uuid, Timestamp),
    action: Verb,
    binned_at: Option<Timestamp>,
    /// `None` where a value has been erased, or no longer fits its field.
    replaced: Option<Vec<(&'static Field, Value)>>,
}

impl Moment<'_> {
    fn is_before(self, step: &Step) -> bool {
        let Self { entry, side, of_transaction } = self;
        let is_own = step.seq == entry.seq || (of_transaction && step.transaction == (entry.change_id, entry.at));
        if is_own { side == Side::Before } else { step.seq > entry.seq }
    }
}

/// A record as it is now, and its writes, newest first.
struct Timeline {
    present: Option<Record>,
    steps: Vec<Step>,
}

pub struct Past<'a> {
    work: &'a Work,
    /// The fields that the caller's read rules look at, by entity and index.
    watched: HashSet<(&'static str, usize)>,
    timelines: HashMap<(&'static str, String), Timeline>,
}

fn is_fixed(entity: &Entity, field: &Field) -> bool {
    entity.key.contains(&field.index)
        || entity.tenant == Some(field.index)
        || entity.mapping.created_at == Some(field.index)
}

impl<'a> Past<'a> {
    pub fn new(work: &'a Work) -> Self {
        let (view, mut watched) = (work.callers_view(), HashSet::new());
        for entity in view.entities() {
            for cond in entity.fields.iter().map(|field| view.mask(entity, field)).chain([view.readable(entity)]) {
                cond.each_field(&[entity], &mut |entity, field| _ = watched.insert((entity.name, field.index)));
            }
        }
        Self { work, watched, timelines: HashMap::new() }
    }

    /// Those of these fields, which the caller may read in the record now, whose values on one side of the entry they
    /// could not have read.
    pub async fn hidden(
        &mut self,
        entry: &AuditEntry,
        side: Side,
        fields: &[&'static Field],
    ) -> Result<Vec<&'static Field>> {
        let (view, entity) = (self.work.callers_view(), entry.entity);
        let values = if side == Side::Before { &entry.before } else { &entry.after };
        let Some(values) =
            values.as_ref().filter(|_| !view.is_admin() || (view.is_agent() && view.keeps_from_agents(entity)))
        else {
            return Ok(Vec::new());
        };
        let (was_readable, mut hidden) = (self.held(&view.readable(entity), entry, side).await?, Vec::new());
        for field in fields.iter().filter(|field| values.contains_key(field.audit_name)) {
            if !was_readable || !self.held(&view.mask(entity, field), entry, side).await? {
                hidden.push(*field);
            }
        }
        if !hidden.is_empty() {
            // A value that the record still has is there for them to read.
            let wanted = |field: &Field| hidden.iter().any(|each| each.index == field.index);
            let present =
                fetch_records(self.work, &Select::visible(&view, entity, wanted, Cond::key(entity, &entry.key)))
                    .await?
                    .pop();
            let is_current = |field: &Field| {
                let value = values.get(field.audit_name).and_then(|value| field.recall(value).ok());
                value.is_some() && present.as_ref().and_then(|present| present.cell(field)) == value.as_ref()
            };
            hidden.retain(|field| !is_current(field));
        }
        Ok(hidden)
    }

    /// Whether a condition that holds for the entry's record now held on one side of it. A state in the middle of a
    /// transaction was there for nobody to read, so it must have held at the transaction's edge too.
    async fn held(&mut self, cond: &Cond, entry: &AuditEntry, side: Side) -> Result<bool> {
        let mut can_change = false;
        cond.each_field(&[entry.entity], &mut |entity, field| {
            can_change |= entity.name != entry.entity.name || !is_fixed(entity, field)
        });
        for of_transaction in [false, true].into_iter().filter(|_| can_change) {
            let moment = Moment { entry, side, of_transaction };
            let holds = match self.record_at(entry.entity, &entry.key, moment).await? {
                Some(Some(record)) => self.holds_at(cond, &record, moment).await?,
                _ => None,
            };
            if holds != Some(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` where it cannot be told.
    fn holds_at<'b>(
        &'b mut self,
        cond: &'b Cond,
        record: &'b Record,
        moment: Moment<'b>,
    ) -> BoxFuture<'b, Result<Option<bool>>> {
        Box::pin(async move {
            Ok(match cond {
                Cond::All(parts) | Cond::Any(parts) => {
                    let deciding = matches!(cond, Cond::Any(_));
                    let mut outcome = Some(!deciding);
                    for part in parts {
                        match self.holds_at(part, record, moment).await? {
                            Some(holds) if holds == deciding => return Ok(Some(deciding)),
                            Some(_) => {}
                            None => outcome = None,
                        }
                    }
                    outcome
                }
                Cond::Not(inner) => self.holds_at(inner, record, moment).await?.map(|holds| !holds),
                Cond::Chain(hop, inner) if hop.target.key == [hop.there.index] => {
                    self.chain_at(*hop, inner, record, moment).await?
                }
                Cond::Related(hop, _) if record.get(hop.here).is_null() => Some(false),
                Cond::Related(hop, inner) => {
                    let inner = Cond::beyond(*hop, record).and(inner.with_outer(record, 1));
                    let is_to_one = hop.target.key == [hop.there.index];
                    let keys = match is_to_one {
                        true => vec![vec![record.get(hop.here).clone()]],
                        false => fetch_records(self.work, &Select::keys(hop.target, inner.clone()).limit(TRIED))
                            .await?
                            .iter()
                            .map(Record::key)
                            .collect(),
                    };
                    let mut last = None;
                    for key in &keys {
                        last = match self.record_at(hop.target, key, moment).await? {
                            Some(Some(related)) => self.holds_at(&inner, &related, moment).await?,
                            absent => absent.map(|_| false),
                        };
                        if last == Some(true) {
                            break;
                        }
                    }
                    // Of many, one that passed then may have been changed or deleted since.
                    last.filter(|holds| *holds || is_to_one)
                }
                leaf => [true, false].into_iter().find(|holds| leaf.given(record).is(*holds)),
            })
        })
    }

    async fn chain_at(&mut self, hop: Hop, inner: &Cond, record: &Record, moment: Moment<'_>) -> Result<Option<bool>> {
        let (mut record, mut met) = (record.clone(), HashSet::new());
        while met.insert(record.id()) {
            match self.holds_at(inner, &record, moment).await? {
                Some(false) if !record.get(hop.here).is_null() => {}
                outcome => return Ok(outcome),
            }
            match self.record_at(hop.target, &vec![record.get(hop.here).clone()], moment).await? {
                Some(Some(next)) if !next.is_deleted() => record = next,
                end => return Ok(end.map(|_| false)),
            }
        }
        Ok(Some(false))
    }

    /// The watched fields of a record at a moment: `None` where they cannot be told, and `Some(None)` where it did not
    /// exist.
    async fn record_at(
        &mut self,
        entity: &'static Entity,
        key: &Key,
        moment: Moment<'_>,
    ) -> Result<Option<Option<Record>>> {
        let identity = (entity.name, key_text(entity, key));
        if !self.timelines.contains_key(&identity) {
            self.timelines.insert(identity.clone(), self.timeline(entity, key).await?);
        }
        let Timeline { present, steps } = &self.timelines[&identity];
        let mut record = present.clone();
        for step in steps.iter().filter(|step| moment.is_before(step)) {
            let Some(replaced) = &step.replaced else { return Ok(None) };
            if step.action == Verb::Create {
                record = None;
                continue;
            }
            let record = record.get_or_insert_with(|| Record::empty(entity));
            replaced.iter().for_each(|(field, value)| record.set(field, value.clone()));
            record.keep(entity.deleted_at(), step.binned_at.map_or(Value::Null, Value::Timestamp));
        }
        let is_watched = |field: &Field| self.watched.contains(&(entity.name, field.index));
        // The audit does not keep these.
        let is_untold = |field: &Field| field.source == Source::Runtime && !field.nullable && !is_fixed(entity, field);
        Ok((!entity.fields.iter().any(|field| is_watched(field) && is_untold(field))).then_some(record))
    }

    async fn timeline(&self, entity: &'static Entity, key: &Key) -> Result<Timeline> {
        let is_watched = |field: &Field| self.watched.contains(&(entity.name, field.index)) || is_fixed(entity, field);
        let present = fetch_records(
            self.work,
            &Select::visible(&self.work.system().view(), entity, is_watched, Cond::key(entity, key)),
        )
        .await?
        .pop();
        let watched: Vec<_> = entity.data_fields().filter(|field| is_watched(field)).collect();
        let matters = watched.iter().map(|field| touching(field)).chain([AuditRow::action.ne(Verb::Update)]);
        let columns = (
            AuditRow::seq,
            AuditRow::change_id,
            AuditRow::at,
            AuditRow::action,
            AuditRow::binned_at,
            AuditRow::erased,
            AuditRow::before,
        );
        let (writes, mut steps) =
            (lookup(columns, [about(entity, key), Sql::any(matters.collect())]).descending(AuditRow::seq), Vec::new());
        self.work
            .db()
            .each(writes, |(seq, change_id, at, action, binned_at, erased, before)| {
                let before: Map<String, Json> = serde_json::from_str(before.as_deref().unwrap_or("{}"))?;
                let values = watched.iter().filter_map(|field| Some((*field, before.get(field.audit_name)?)));
                let replaced =
                    values.map(|(field, value)| Some((field, field.recall(value).ok()?))).collect::<Option<_>>();
                steps.push(Step {
                    seq,
                    transaction: (change_id, at),
                    action,
                    binned_at,
                    replaced: replaced.filter(|_| !erased),
                });
                Ok(())
            })
            .await?;
        Ok(Timeline { present, steps })
    }
}

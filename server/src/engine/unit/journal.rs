//! Notes each write as it is made, and stores the notes as audit entries before the commit.

use std::{borrow::Cow, sync::LazyLock};

use onefold_macros::boxed;
use sea_orm::Value as Bound;
use serde::{Serializer, ser::SerializeMap};
use serde_json::{Map, Value as Json, json};

use super::{
    gate::review_writes,
    work::{Origin, Work},
};
use crate::{
    engine::{AuditEntry, AuditRow, Verb, key_text},
    schema::{Action, Error, Field, Record, Result, Value, limits},
    sql::{Dialect, RowWrite, WriteKind},
    store::Session,
};

/// Entries that one statement moves.
const MOVED: usize = 10_000;
/// The columns that an entry fills: first those that are the same throughout a change.
const COLUMNS: &str = "change_id, at, actor_id, client, surface, operation, irreversible, is_agent, approval, \
    entity, record_key, tenant_id, version, born_at, binned_at, action, fields, before, after, handler, transition, \
    derived, erased";
const AUDIT: &str = AuditRow::TABLE.name;

#[derive(Clone)]
pub struct JournalEntry {
    pub action: Action,
    pub purge: bool,
    /// The whole record on each side. One that went to the bin has both.
    pub before: Option<Record>,
    pub after: Option<Record>,
    /// For a delete: the record as the caller could see it then, since afterwards the rules may no longer say.
    pub seen_before: Option<Record>,
    /// For an update: fields that were written unseen. They count as changed, or else the record of the write would
    /// tell the writer whether they had guessed the value.
    pub blind: Vec<&'static Field>,
    pub origin: Origin,
}

/// On PostgreSQL, where a long job keeps its entries until it ends.
const STAGED: &str = "onefold_staged";

/// Into the audit, or where they wait. From then on they count as stored.
async fn insert_entries(work: &Work, table: &'static str) -> Result<usize> {
    static COLUMN_NAMES: LazyLock<Vec<Cow<'static, str>>> =
        LazyLock::new(|| COLUMNS.split(',').map(|name| name.trim().into()).collect());
    let (unit, caller) = (&work.unit, work.caller());
    let (places, irreversible, approval) = {
        let state = &mut *work.state();
        let first = std::mem::replace(&mut state.stored, state.entries.len());
        (first..state.stored, state.irreversible, state.approved.as_ref().map(|approved| json!(approved).to_string()))
    };
    if places.is_empty() {
        return Ok(0);
    } else if table == AUDIT {
        work.db().announce_audit_entries().await?;
    }
    let shared: [Bound; 9] = [
        unit.change_id.into(),
        unit.now.into(),
        caller.map(|caller| caller.id).into(),
        caller.and_then(|caller| caller.client.clone()).into(),
        unit.requester.surface.name().into(),
        unit.operation.into(),
        irreversible.into(),
        caller.is_some_and(|caller| caller.is_agent).into(),
        approval.into(),
    ];
    let insert = RowWrite { table, columns: COLUMN_NAMES.clone(), kind: WriteKind::Insert };
    for place in places.clone() {
        let own = work.state().entries[place].columns()?;
        work.db().write_later(&insert, shared.clone().into_iter().chain(own)).await?;
    }
    Ok(places.len())
}

impl JournalEntry {
    pub fn verb(&self) -> Verb {
        match self.action {
            _ if self.purge => Verb::Purge,
            Action::Create => Verb::Create,
            Action::Read | Action::Update => Verb::Update,
            Action::Delete => Verb::Delete,
            Action::Restore => Verb::Restore,
        }
    }

    pub fn record(&self) -> Option<&Record> {
        self.after.as_ref().or(self.before.as_ref())
    }

    /// What an update changed, or else all the data.
    pub fn fields(&self) -> Vec<&'static Field> {
        match (&self.before, &self.after) {
            (Some(before), Some(after)) if self.action == Action::Update => {
                let is_blind = |field: &Field| self.blind.iter().any(|blind| blind.index == field.index);
                after
                    .entity
                    .data_fields()
                    .filter(|field| before.get(field) != after.get(field) || is_blind(field))
                    .collect()
            }
            _ => self.record().map(|record| record.entity.data_fields().collect()).unwrap_or_default(),
        }
    }

    /// The values that are shown and stored, which a purge has none of.
    pub fn sides(&self) -> [Option<Record>; 2] {
        if self.purge { [None, None] } else { self.values() }
    }

    /// The values that change, before and after. Secrets are not among them.
    pub fn values(&self) -> [Option<Record>; 2] {
        let fields = self.fields();
        let side = |record: &Option<Record>, shown: bool| {
            let kept = |field: &Field| !field.is_secret() && fields.iter().any(|changed| changed.index == field.index);
            record.as_ref().filter(|_| shown).map(|record| record.only(kept))
        };
        [side(&self.before, self.action != Action::Restore), side(&self.after, self.action != Action::Delete)]
    }

    /// One of its [sides](JournalEntry::sides) as the audit keeps it.
    fn stored(record: &Record, fields: &[&'static Field], more: Map<String, Json>) -> Result<String> {
        let values: usize = fields.iter().filter_map(|field| record.cell(field)).map(Value::weight).sum();
        let mut text = serde_json::Serializer::new(Vec::with_capacity(values + 32 * fields.len()));
        let mut object = text.serialize_map(None)?;
        for (field, value) in fields.iter().filter_map(|field| Some((field, record.cell(field)?))) {
            if !field.is_secret() {
                object.serialize_entry(field.audit_name, &field.kind.shown(value))?;
            }
        }
        more.iter().try_for_each(|(name, value)| object.serialize_entry(name, value))?;
        SerializeMap::end(object)?;
        Ok(String::from_utf8(text.into_inner())?)
    }

    /// The last of [`COLUMNS`].
    fn columns(&self) -> Result<[Bound; 14]> {
        let record = self.record().ok_or_else(|| Error::internal("a write has no record"))?;
        let (entity, fields, mut more) = (record.entity, self.fields(), Map::new());
        if !entity.mapping.is_owned {
            more.insert(
                AuditEntry::FILLED.into(),
                record.filled.iter().map(|at| entity.fields[*at].audit_name).collect(),
            );
            more.insert(AuditEntry::FORMER_VERSION.into(), self.before.as_ref().map(Record::version).into());
        }
        let spellings = self.before.iter().flat_map(|before| &before.spellings);
        let spellings: Map<_, _> =
            spellings.map(|(at, text)| (entity.fields[*at].audit_name.into(), text.as_str().into())).collect();
        let exact = (!spellings.is_empty()).then(|| (AuditEntry::SPELLINGS.into(), spellings.into()));
        let side = |record: &Option<Record>, hidden_in, more| {
            let record = record.as_ref().filter(|_| !self.purge && self.action != hidden_in);
            record.map(|record| Self::stored(record, &fields, more)).transpose()
        };
        let touched = fields.iter().filter(|field| self.action == Action::Update || !record.get(field).is_null());
        let touched: String = [","].into_iter().chain(touched.flat_map(|field| [field.audit_name, ","])).collect();
        let binned_at = match self.before.as_ref().zip(entity.deleted_at()).map(|(before, field)| before.get(field)) {
            Some(Value::Timestamp(time)) => Some(*time),
            _ => None,
        };
        Ok([
            entity.audit_name.into(),
            key_text(entity, &record.key()).into(),
            record.tenant().into(),
            record.version().into(),
            record.born_at().into(),
            binned_at.into(),
            self.verb().as_str().into(),
            touched.into(),
            side(&self.before, Action::Restore, Map::from_iter(exact))?.into(),
            side(&self.after, Action::Delete, more)?.into(),
            self.origin.operation.map(str::to_owned).into(),
            self.origin.transition.map(str::to_owned).into(),
            self.origin.derived.into(),
            self.purge.into(),
        ])
    }
}

fn as_it_was(work: &Work, record: &Record) -> Record {
    let spellings = (!record.entity.mapping.is_owned).then(|| work.state().spellings.remove(&record.identity()));
    Record { spellings: spellings.flatten().unwrap_or_default(), ..record.clone() }
}

pub fn journal_write(
    work: &Work,
    action: Action,
    before: Option<&Record>,
    after: Option<&Record>,
    seen_before: Option<Record>,
) {
    let (before, after) = (before.map(|before| as_it_was(work, before)), after.cloned());
    work.state().entries.push(JournalEntry {
        action,
        purge: false,
        before,
        after,
        seen_before,
        blind: Vec::new(),
        origin: work.origin,
    });
}

pub fn journal_update(work: &Work, old: &Record, new: &Record, blind: Vec<&'static Field>) {
    let (before, after) = (Some(as_it_was(work, old)), Some(new.clone()));
    work.state().entries.push(JournalEntry {
        action: Action::Update,
        purge: false,
        before,
        after,
        seen_before: None,
        blind,
        origin: work.origin,
    });
}

/// Stores the entries that are not yet.
#[boxed]
pub async fn store_entries(work: &Work) -> Result<()> {
    let staged = work.state().staged;
    let count = insert_entries(work, if staged.is_some() { STAGED } else { AUDIT }).await?;
    work.state().staged = staged.map(|staged| staged + count);
    work.db().catch_up().await
}

/// A call that writes many records calls it as it goes. Once they weigh much, it stores their entries and keeps
/// only enough of them to say what the call did.
pub async fn spill_journal(work: &Work) -> Result<()> {
    let (weight, abridged) = {
        let state = work.state();
        (state.weight, state.abridged_weight)
    };
    if weight - abridged <= limits::WHOLE_BYTES {
        return Ok(());
    }
    Box::pin(review_writes(work)).await?;
    if !work.is_rehearsal() {
        store_entries(work).await?;
    }
    let state = &mut *work.state();
    state.stored = state.entries.len();
    let sides =
        state.entries.iter_mut().flat_map(|entry| [&mut entry.before, &mut entry.after, &mut entry.seen_before]);
    let abridged = sides.flatten().chain(&mut state.unchanged).map(|record| {
        record.abridge();
        record.weight()
    });
    state.weight = abridged.sum();
    state.abridged_weight = state.weight;
    Ok(())
}

/// Stores the entries noted so far, and forgets them. An import calls it as it goes.
pub async fn flush_journal(work: &Work) -> Result<()> {
    review_writes(work).await?;
    if !work.is_rehearsal() {
        // Readers of the audit cannot read past entries that are stored and not committed.
        if work.db().dialect() == Dialect::Postgres && work.state().staged.is_none() {
            work.db()
                .script(&format!(
                    "CREATE TEMPORARY TABLE {STAGED} ON COMMIT DROP AS SELECT {COLUMNS} FROM {AUDIT} WITH NO DATA; \
                     ALTER TABLE {STAGED} ADD place bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
                ))
                .await?;
            work.state().staged = Some(0);
        }
        store_entries(work).await?;
    }
    let mut state = work.state();
    (state.entries, state.unchanged, state.stored, state.reviewed, state.weight, state.abridged_weight) =
        Default::default();
    Ok(())
}

pub fn journal_purge(work: &Work, record: &Record, seen_before: Option<Record>) {
    let mut state = work.state();
    let before = Some(record.clone());
    state.entries.push(JournalEntry {
        action: Action::Delete,
        purge: true,
        before,
        after: None,
        seen_before,
        blind: Vec::new(),
        origin: work.origin,
    });
    state.irreversible = true;
}

/// Stores all the entries of the units that share a transaction, just before its commit.
pub async fn publish_entries(db: &Session, units: &[Work]) -> Result<()> {
    let staged = units.iter().find_map(|work| work.state().staged.take()).unwrap_or_default();
    for first in (0..staged).step_by(MOVED) {
        let these = format!("place > {first} AND place <= {}", first + MOVED);
        db.announce_audit_entries().await?;
        db.script(&format!(
            "INSERT INTO {AUDIT} ({COLUMNS}) SELECT {COLUMNS} FROM {STAGED} WHERE {these} ORDER BY place"
        ))
        .await?;
    }
    for work in units {
        insert_entries(work, AUDIT).await?;
    }
    db.catch_up().await
}

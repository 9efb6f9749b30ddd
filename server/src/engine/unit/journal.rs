//! Notes each write as it is made, and stores the notes as audit entries before the commit.

use onefold_macros::boxed;
use sea_orm::sea_query::Query;
use serde_json::{Map, Value as Json, json};

use super::{
    gate::review_writes,
    work::{Origin, Work},
};
use crate::{
    engine::{AuditEntry, AuditRow, Verb, key_text},
    schema::{Action, Field, Record, Result, Value, limits},
    sql::{Assignment, Dialect},
    store::Session,
};

/// Entries in one statement.
const BATCH: usize = 500;
const MOVED: usize = 10_000;
/// The columns that an entry fills, for the statements on a whole table of them.
pub const COLUMNS: &str = "change_id, at, actor_id, client, surface, operation, irreversible, entity, record_key, tenant_id, version, \
                       born_at, binned_at, action, fields, before, after, handler, transition, derived, erased, \
    is_agent, approval";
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

/// Into the audit, or where they wait.
async fn insert_entries(db: &Session, table: &'static str, mut rows: Vec<Vec<Assignment>>) -> Result<()> {
    for batch in rows.chunks_mut(BATCH) {
        if table == AUDIT {
            db.announce_audit_entries().await?;
        }
        let mut insert = Query::insert();
        insert.into_table(table).columns(batch[0].iter().map(|each| each.column));
        for row in batch {
            insert.values(row.drain(..).map(|each| each.value))?;
        }
        db.execute(db.build(&insert)).await?;
    }
    Ok(())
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

    fn columns(&self) -> Option<[Assignment; 14]> {
        let record = self.record()?;
        let entity = record.entity;
        let stored = |side: Option<Record>, more: Map<String, Json>| {
            side.map(|side| {
                let values = entity
                    .fields
                    .iter()
                    .filter_map(|field| Some((field.audit_name.to_owned(), field.kind.to_json(side.cell(field)?))));
                Json::Object(values.chain(more).collect::<Map<_, _>>()).to_string()
            })
        };
        let mut more = Map::new();
        if !entity.mapping.is_owned {
            more.insert(
                AuditEntry::FILLED.into(),
                record.filled.iter().map(|at| entity.fields[*at].audit_name).collect(),
            );
            more.insert(AuditEntry::FORMER_VERSION.into(), self.before.as_ref().map(Record::version).into());
        }
        let [before, after] = self.sides();
        let spellings = self.before.iter().flat_map(|before| &before.spellings);
        let spellings: Map<_, _> =
            spellings.map(|(at, text)| (entity.fields[*at].audit_name.into(), text.as_str().into())).collect();
        let exact = (!spellings.is_empty()).then(|| (AuditEntry::SPELLINGS.into(), spellings.into()));
        let (before, after) = (stored(before, Map::from_iter(exact)), stored(after, more));
        let touched =
            self.fields().into_iter().filter(|field| self.action == Action::Update || !record.get(field).is_null());
        let touched: String = touched.flat_map(|field| [field.audit_name, ","]).collect();
        let binned_at = match self.before.as_ref().zip(entity.deleted_at()).map(|(before, field)| before.get(field)) {
            Some(Value::Timestamp(time)) => Some(*time),
            _ => None,
        };
        Some([
            AuditRow::entity.set(entity.audit_name),
            AuditRow::record_key.set(key_text(entity, &record.key())),
            AuditRow::tenant_id.set(record.tenant()),
            AuditRow::version.set(record.version()),
            AuditRow::born_at.set(record.born_at()),
            AuditRow::binned_at.set(binned_at),
            AuditRow::action.set(self.verb()),
            AuditRow::fields.set(format!(",{touched}")),
            AuditRow::before.set(before),
            AuditRow::after.set(after),
            AuditRow::handler.set(self.origin.operation.map(str::to_owned)),
            AuditRow::transition.set(self.origin.transition.map(str::to_owned)),
            AuditRow::derived.set(self.origin.derived),
            AuditRow::erased.set(self.purge),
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
    let (rows, staged) = (audit_rows(work), work.state().staged);
    match staged {
        Some(staged) => {
            work.state().staged = Some(staged + rows.len());
            insert_entries(work.db(), STAGED, rows).await
        }
        None => insert_entries(work.db(), AUDIT, rows).await,
    }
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

/// The entries that are not yet stored, as the values of their columns. They count as stored from now on.
fn audit_rows(work: &Work) -> Vec<Vec<Assignment>> {
    let state = &mut *work.state();
    let (first, irreversible) = (std::mem::replace(&mut state.stored, state.entries.len()), state.irreversible);
    let (unit, caller) = (&work.unit, work.caller());
    let shared = [
        AuditRow::change_id.set(unit.change_id),
        AuditRow::at.set(unit.now),
        AuditRow::actor_id.set(caller.map(|caller| caller.id)),
        AuditRow::client.set(caller.and_then(|caller| caller.client.clone())),
        AuditRow::surface.set(unit.requester.surface.name()),
        AuditRow::operation.set(unit.operation),
        AuditRow::irreversible.set(irreversible),
        AuditRow::is_agent.set(caller.is_some_and(|caller| caller.is_agent)),
        AuditRow::approval.set(state.approved.as_ref().map(|approved| json!(approved).to_string())),
    ];
    state
        .entries
        .iter()
        .skip(first)
        .filter_map(JournalEntry::columns)
        .map(|own| shared.iter().cloned().chain(own).collect())
        .collect()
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
    insert_entries(db, AUDIT, units.iter().flat_map(audit_rows).collect()).await
}

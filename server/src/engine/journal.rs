//! Notes each write as it is made, and stores the notes as audit entries before the commit.

use sea_orm::{
    Value as Bound,
    sea_query::{Expr, Query},
};
use serde_json::{Map, Value as Json};

use super::{Cx, cx::Origin};
use crate::{
    Result, limits,
    registry::{Action, Entity, Field, Record},
    store::{Dialect, Session, bind},
    value::{Kind, Value},
};

/// Entries in one statement.
const BATCH: usize = 500;
const MOVED: usize = 10_000;

const COLUMNS: [&str; 21] = [
    "change_id",
    "at",
    "actor_id",
    "client",
    "surface",
    "operation",
    "irreversible",
    "entity",
    "record_key",
    "tenant_id",
    "version",
    "born_at",
    "binned_at",
    "action",
    "fields",
    "before",
    "after",
    "handler",
    "transition",
    "derived",
    "erased",
];

#[derive(Clone)]
pub(super) struct Entry {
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

/// A key as the audit keeps it: a JSON array of wire values.
pub fn key_text(entity: &Entity, key: &[Value]) -> String {
    entity.key_fields().zip(key).map(|(field, value)| field.kind.to_json(value)).collect::<Json>().to_string()
}

const AUDIT: &str = "onefold_audit";
/// On PostgreSQL, where a long job keeps its entries until it ends.
const STAGED: &str = "onefold_staged";

/// For the audit itself, the transaction must have announced its entries.
async fn insert(db: &Session, table: &'static str, mut rows: Vec<Vec<Bound>>) -> Result<()> {
    for batch in rows.chunks_mut(BATCH) {
        let mut insert = Query::insert();
        insert.into_table(table).columns(COLUMNS);
        for row in batch {
            insert.values(row.drain(..).map(Expr::val))?;
        }
        db.execute(db.build(&insert)).await?;
    }
    Ok(())
}

pub(super) async fn store_audit_rows(db: &Session, rows: Vec<Vec<Bound>>) -> Result<()> {
    if !rows.is_empty() {
        db.announce_audit_entries().await?;
    }
    insert(db, AUDIT, rows).await
}

impl Entry {
    pub fn action_name(&self) -> &'static str {
        if self.purge { "purge" } else { self.action.name() }
    }

    fn record(&self) -> Option<&Record> {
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

    /// The values that are shown and stored, before and after. Secrets are not among them.
    pub fn sides(&self) -> [Option<Record>; 2] {
        let fields = self.fields();
        let side = |record: &Option<Record>, shown: bool| {
            let kept = |field: &Field| !field.is_secret() && fields.iter().any(|changed| changed.index == field.index);
            record.as_ref().filter(|_| shown && !self.purge).map(|record| record.only(kept))
        };
        [side(&self.before, self.action != Action::Restore), side(&self.after, self.action != Action::Delete)]
    }

    fn columns(&self) -> Option<Vec<Bound>> {
        let record = self.record()?;
        let entity = record.entity;
        let stored = |side: Option<Record>| {
            side.map(|side| {
                let values = entity
                    .fields
                    .iter()
                    .filter_map(|field| Some((field.lineage.to_owned(), field.kind.to_json(side.cell(field)?))));
                Json::Object(values.collect::<Map<_, _>>()).to_string()
            })
        };
        let [before, after] = self.sides().map(stored);
        let touched =
            self.fields().into_iter().filter(|field| self.action == Action::Update || !record.get(field).is_null());
        let touched: String = touched.flat_map(|field| [field.lineage, ","]).collect();
        let binned_at =
            self.before.as_ref().zip(entity.deleted_at()).map_or(&Value::Null, |(before, field)| before.get(field));
        Some(vec![
            entity.lineage.into(),
            key_text(entity, &record.key()).into(),
            record.tenant().into(),
            record.version().into(),
            bind(&Kind::Timestamp, record.get(entity.created_at())),
            bind(&Kind::Timestamp, binned_at),
            self.action_name().into(),
            format!(",{touched}").into(),
            before.into(),
            after.into(),
            self.origin.operation.map(str::to_owned).into(),
            self.origin.transition.map(str::to_owned).into(),
            self.origin.derived.into(),
            self.purge.into(),
        ])
    }
}

impl Cx {
    pub(super) fn note(
        &self,
        action: Action,
        before: Option<&Record>,
        after: Option<&Record>,
        seen_before: Option<Record>,
    ) {
        let (before, after) = (before.cloned(), after.cloned());
        self.ledger().entries.push(Entry {
            action,
            purge: false,
            before,
            after,
            seen_before,
            blind: Vec::new(),
            origin: self.origin,
        });
    }

    pub(super) fn note_update(&self, old: &Record, new: &Record, blind: Vec<&'static Field>) {
        let (before, after) = (Some(old.clone()), Some(new.clone()));
        self.ledger().entries.push(Entry {
            action: Action::Update,
            purge: false,
            before,
            after,
            seen_before: None,
            blind,
            origin: self.origin,
        });
    }

    /// Stores the entries that are not yet.
    pub(super) async fn store_entries(&self) -> Result<()> {
        let (rows, staged) = (self.audit_rows(), self.ledger().staged);
        match staged {
            Some(staged) => {
                self.ledger().staged = Some(staged + rows.len());
                insert(self.db(), STAGED, rows).await
            }
            None => store_audit_rows(self.db(), rows).await,
        }
    }

    /// A call that writes many records calls it as it goes. Once they weigh much, it stores their entries and keeps
    /// only enough of them to say what the call did.
    pub(crate) async fn shed(&self) -> Result<()> {
        let (weight, abridged) = {
            let ledger = self.ledger();
            (ledger.weight, ledger.abridged_weight)
        };
        if weight - abridged <= limits::WHOLE_BYTES {
            return Ok(());
        } else if !self.is_rehearsal() {
            Box::pin(self.store_entries()).await?;
        }
        let ledger = &mut *self.ledger();
        ledger.stored = ledger.entries.len();
        let sides =
            ledger.entries.iter_mut().flat_map(|entry| [&mut entry.before, &mut entry.after, &mut entry.seen_before]);
        let abridged = sides.flatten().chain(&mut ledger.unchanged).map(|record| {
            record.abridge();
            record.weight()
        });
        ledger.weight = abridged.sum();
        ledger.abridged_weight = ledger.weight;
        Ok(())
    }

    /// Stores the entries noted so far, and forgets them. An import calls it as it goes.
    pub(crate) async fn flush(&self) -> Result<()> {
        if !self.call.dry_run {
            // Readers of the audit cannot read past entries that are stored and not committed.
            if self.db().dialect() == Dialect::Postgres && self.ledger().staged.is_none() {
                let columns = COLUMNS.join(", ");
                self.db()
                    .script(&format!(
                        "CREATE TEMPORARY TABLE {STAGED} ON COMMIT DROP AS SELECT {columns} FROM {AUDIT} WITH NO DATA; \
                     ALTER TABLE {STAGED} ADD place bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
                    ))
                    .await?;
                self.ledger().staged = Some(0);
            }
            self.store_entries().await?;
        }
        let mut ledger = self.ledger();
        (ledger.entries, ledger.unchanged, ledger.stored, ledger.weight, ledger.abridged_weight) = Default::default();
        Ok(())
    }

    /// Stores all the change's entries, just before its commit.
    pub(super) async fn publish_entries(&self) -> Result<()> {
        let staged = self.ledger().staged.take().unwrap_or_default();
        for first in (0..staged).step_by(MOVED) {
            let (columns, last) = (COLUMNS.join(", "), first + MOVED);
            self.db().announce_audit_entries().await?;
            self.db().script(&format!(
                "INSERT INTO {AUDIT} ({columns}) SELECT {columns} FROM {STAGED} WHERE place > {first} AND place <= {last} ORDER BY place"
            )).await?;
        }
        self.store_entries().await
    }

    /// The entries that are not yet stored, as the values of their columns. They count as stored from now on.
    pub(super) fn audit_rows(&self) -> Vec<Vec<Bound>> {
        let ledger = &mut *self.ledger();
        let (first, irreversible) = (std::mem::replace(&mut ledger.stored, ledger.entries.len()), ledger.irreversible);
        let call = &self.call;
        let shared: [Bound; 7] = [
            call.change_id.into(),
            call.now.into(),
            self.caller().map(|caller| caller.id).into(),
            self.caller().and_then(|caller| caller.client.clone()).into(),
            call.surface.name().into(),
            call.operation.into(),
            irreversible.into(),
        ];
        ledger
            .entries
            .iter()
            .skip(first)
            .filter_map(Entry::columns)
            .map(|own| shared.iter().cloned().chain(own).collect())
            .collect()
    }

    pub(super) fn note_purge(&self, record: &Record, seen_before: Option<Record>) {
        let mut ledger = self.ledger();
        let before = Some(record.clone());
        ledger.entries.push(Entry {
            action: Action::Delete,
            purge: true,
            before,
            after: None,
            seen_before,
            blind: Vec::new(),
            origin: self.origin,
        });
        ledger.irreversible = true;
    }
}

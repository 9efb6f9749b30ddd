//! An audit entry as it is stored.

use std::collections::HashMap;

use sea_orm::{
    QueryResult,
    sea_query::{Expr, Order, Query, SelectStatement},
};
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::table::{AuditRow, Verb};
use crate::{
    engine::{Approved, Surface, Work},
    schema::{Entity, Error, Field, Key, Registry, Result, Timestamp, limits},
};

pub struct AuditEntry {
    pub seq: i64,
    pub change_id: Uuid,
    pub at: Timestamp,
    pub actor_id: Option<Uuid>,
    pub client: Option<String>,
    pub surface: String,
    pub operation: String,
    pub irreversible: bool,
    pub entity: &'static Entity,
    pub key: Key,
    pub tenant_id: Option<Uuid>,
    /// The record's version after the write, its `created_at`, and its `deleted_at` before the write.
    pub version: i64,
    pub born_at: Timestamp,
    pub binned_at: Option<Timestamp>,
    pub action: Verb,
    /// The fields that the write touched, secrets included, each between commas.
    fields: String,
    pub before: Option<Map<String, Json>>,
    pub after: Option<Map<String, Json>>,
    /// The application's operation whose handler made the write.
    pub handler: Option<String>,
    pub transition: Option<String>,
    pub derived: bool,
    pub erased: bool,
    pub is_agent: bool,
    pub approved: Option<Approved>,
    /// The size of its values, whether or not they are loaded.
    bytes: usize,
}

impl AuditEntry {
    /// Further members of `after`, for a table of others. No field has such a name.
    pub const FILLED: &str = "%filled";
    pub const FORMER_VERSION: &str = "%former_version";
    /// And one of `before`.
    pub const SPELLINGS: &str = "%spellings";

    /// `None` for an entry about an entity that has since been removed, or whose key has changed its type.
    fn decode(registry: &'static Registry, row: &QueryResult) -> Result<Option<Self>> {
        let audit_name = AuditRow::entity.of(row)?;
        let Some(entity) = registry.audited_entity(&audit_name) else {
            return Ok(None);
        };
        let parts: Vec<Json> = serde_json::from_str(&AuditRow::record_key.of(row)?)?;
        let Ok(key) = entity.key_fields().zip(&parts).map(|(field, part)| field.recall(part)).collect() else {
            return Ok(None);
        };
        let side = |text: Option<String>| text.map(|text| serde_json::from_str(&text)).transpose();
        Ok(Some(Self {
            seq: AuditRow::seq.of(row)?,
            change_id: AuditRow::change_id.of(row)?,
            at: AuditRow::at.of(row)?,
            actor_id: AuditRow::actor_id.of(row)?,
            client: AuditRow::client.of(row)?,
            surface: AuditRow::surface.of(row)?,
            operation: AuditRow::operation.of(row)?,
            irreversible: AuditRow::irreversible.of(row)?,
            entity,
            key,
            tenant_id: AuditRow::tenant_id.of(row)?,
            version: AuditRow::version.of(row)?,
            born_at: AuditRow::born_at.of(row)?,
            binned_at: AuditRow::binned_at.of(row)?,
            action: AuditRow::action.of(row)?,
            fields: AuditRow::fields.of(row)?,
            before: side(AuditRow::before.of(row)?)?,
            after: side(AuditRow::after.of(row)?)?,
            handler: AuditRow::handler.of(row)?,
            transition: AuditRow::transition.of(row)?,
            derived: AuditRow::derived.of(row)?,
            erased: AuditRow::erased.of(row)?,
            // The entries of format 1 have only their surface to tell.
            is_agent: AuditRow::is_agent.of(row)? || Surface::named(&AuditRow::surface.of(row)?).is_tool(),
            approved: AuditRow::approval.of(row)?.map(|text| serde_json::from_str(&text)).transpose()?,
            bytes: row.try_get_by::<i64, _>("bytes")? as usize,
        }))
    }

    /// The secrets that the write touched. Their values are recorded nowhere.
    pub fn secrets(&self) -> impl Iterator<Item = &'static Field> {
        self.entity.fields.iter().filter(|field| field.is_secret() && self.touched(field))
    }

    /// The fields of a table of others that the database filled in or changed, by their positions.
    pub fn filled(&self) -> Vec<usize> {
        let names = self.after.as_ref().and_then(|after| after.get(Self::FILLED)?.as_array());
        let is_filled = |field: &&Field| names.is_some_and(|names| names.iter().any(|name| name == field.audit_name));
        self.entity.fields.iter().filter(is_filled).map(|field| field.index).collect()
    }

    /// The fields that the writer has written.
    pub fn chosen(&self) -> impl Iterator<Item = &'static Field> {
        let filled = self.filled();
        self.entity.data_fields().filter(move |field| self.touched(field) && !filled.contains(&field.index))
    }

    /// For a table of others: the row's version before the write and after it, where the row was there.
    pub fn versions(&self) -> [Option<i64>; 2] {
        match self.action {
            Verb::Delete | Verb::Purge => [Some(self.version), None],
            _ => [self.after.as_ref().and_then(|after| after.get(Self::FORMER_VERSION)?.as_i64()), Some(self.version)],
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.bytes > limits::AUDIT_ENTRY_BYTES
    }

    pub fn touched(&self, field: &Field) -> bool {
        self.fields.split(',').any(|name| name == field.audit_name)
    }
}

/// An entry's columns, with or without its values.
fn select_entries(cond: Expr, order: Order, with_values: bool) -> SelectStatement {
    const COLUMNS: &str = "seq, change_id, at, actor_id, client, surface, operation, irreversible, entity, record_key, tenant_id, \
        version, born_at, binned_at, action, fields, handler, transition, derived, erased, is_agent, approval, \
        CAST(COALESCE(octet_length(before), 0) AS bigint) + COALESCE(octet_length(after), 0) AS bytes";
    let values =
        if with_values { "before, after" } else { "CAST(NULL AS text) AS before, CAST(NULL AS text) AS after" };
    Query::select()
        .expr(Expr::cust(format!("{COLUMNS}, {values}")))
        .from(AuditRow::TABLE.name)
        .and_where(cond)
        .order_by(AuditRow::seq.name, order)
        .take()
}

/// The entries without their values, which may be of any size.
pub async fn bare_entries(work: &Work, cond: Expr, order: Order, limit: usize) -> Result<Vec<AuditEntry>> {
    let rows = work.db().query(work.db().build(select_entries(cond, order, false).limit(limit as u64))).await?;
    rows.iter().filter_map(|row| AuditEntry::decode(work.view().registry, row).transpose()).collect()
}

/// Hands over the entries with their values, one at a time.
pub async fn scan_entries(
    work: &Work,
    cond: Expr,
    order: Order,
    mut each: impl FnMut(AuditEntry) -> Result<()> + Send,
) -> Result<()> {
    let registry = work.view().registry;
    work.db()
        .scan(work.db().build(&select_entries(cond, order, true)), |row| {
            AuditEntry::decode(registry, &row)?.map_or(Ok(()), &mut each)
        })
        .await
}

pub async fn entry_numbered(work: &Work, seq: i64) -> Result<AuditEntry> {
    let rows = work.db().query(work.db().build(&select_entries(AuditRow::seq.eq(seq), Order::Asc, true))).await?;
    let entry = rows.first().map(|row| AuditEntry::decode(work.view().registry, row)).transpose()?;
    entry.flatten().ok_or_else(|| Error::internal("an audit entry is gone"))
}

/// Gives the first of some bare entries their values, as far as `room` bytes go, and drops the rest. One at least
/// stays. An entry that is too large to show stays bare.
pub async fn load_values(work: &Work, entries: &mut Vec<AuditEntry>, room: usize) -> Result<()> {
    let sums = entries.iter().scan(0, |sum, entry| {
        *sum += if entry.is_too_large() { 0 } else { entry.bytes };
        Some(*sum)
    });
    entries.truncate(sums.take_while(|sum| *sum <= room).count().max(1));
    loop {
        let wanted = AuditRow::seq.is_in(entries.iter().filter(|entry| !entry.is_too_large()).map(|entry| entry.seq));
        let rows = match work.db().query(work.db().build(&select_entries(wanted, Order::Asc, true))).await {
            // Small values take more memory than their text does.
            Err(error) if error.is_too_heavy() => {
                entries.truncate(entries.len().div_ceil(2));
                continue;
            }
            rows => rows?,
        };
        let places: HashMap<_, _> = entries.iter().enumerate().map(|(at, entry)| (entry.seq, at)).collect();
        for row in rows {
            if let Some(whole) = AuditEntry::decode(work.view().registry, &row)? {
                let at = places[&whole.seq];
                entries[at] = whole;
            }
        }
        return Ok(());
    }
}

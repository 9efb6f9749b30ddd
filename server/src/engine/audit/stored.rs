//! An audit entry as it is stored.

use std::collections::HashMap;

use sea_orm::{
    QueryResult,
    sea_query::{Expr, ExprTrait, Order, Query, SelectStatement},
};
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use crate::{
    Cx, Error, Result, Timestamp, limits,
    registry::{Entity, Field, Key, Registry},
};

pub fn entry_column(name: &'static str) -> Expr {
    Expr::col(("onefold_audit", name))
}

/// Fields and entities are named by lineage, so an entry outlives a rename.
pub struct Stored {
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
    pub action: String,
    /// The fields that the write touched, secrets included, each between commas.
    fields: String,
    pub before: Option<Map<String, Json>>,
    pub after: Option<Map<String, Json>>,
    /// The application's operation whose handler made the write.
    pub handler: Option<String>,
    pub transition: Option<String>,
    pub derived: bool,
    pub erased: bool,
    /// The size of its values, whether or not they are loaded.
    bytes: usize,
}

impl Stored {
    /// `None` for an entry about an entity that has since been removed, or whose key has changed its type.
    fn decode(registry: &'static Registry, row: &QueryResult) -> Result<Option<Self>> {
        let lineage: String = row.try_get_by("entity")?;
        let Some(entity) = registry.entities.iter().find(|entity| entity.lineage == lineage) else { return Ok(None) };
        let parts: Vec<Json> = serde_json::from_str(&row.try_get_by::<String, _>("record_key")?)?;
        let Ok(key) = entity.key_fields().zip(&parts).map(|(field, part)| field.kind.parse(part)).collect() else {
            return Ok(None);
        };
        let side = |name: &str| {
            Ok::<_, crate::Error>(
                row.try_get_by::<Option<String>, _>(name)?.map(|text| serde_json::from_str(&text)).transpose()?,
            )
        };
        Ok(Some(Self {
            seq: row.try_get_by("seq")?,
            change_id: row.try_get_by("change_id")?,
            at: row.try_get_by("at")?,
            actor_id: row.try_get_by("actor_id")?,
            client: row.try_get_by("client")?,
            surface: row.try_get_by("surface")?,
            operation: row.try_get_by("operation")?,
            irreversible: row.try_get_by("irreversible")?,
            entity,
            key,
            tenant_id: row.try_get_by("tenant_id")?,
            version: row.try_get_by("version")?,
            born_at: row.try_get_by("born_at")?,
            binned_at: row.try_get_by("binned_at")?,
            action: row.try_get_by("action")?,
            fields: row.try_get_by("fields")?,
            before: side("before")?,
            after: side("after")?,
            handler: row.try_get_by("handler")?,
            transition: row.try_get_by("transition")?,
            derived: row.try_get_by("derived")?,
            erased: row.try_get_by("erased")?,
            bytes: row.try_get_by::<i64, _>("bytes")? as usize,
        }))
    }

    /// The secrets that the write touched. Their values are recorded nowhere.
    pub fn secrets(&self) -> impl Iterator<Item = &'static Field> {
        self.entity.fields.iter().filter(|field| field.is_secret() && self.touched(field))
    }

    pub fn is_too_large(&self) -> bool {
        self.bytes > limits::AUDIT_ENTRY_BYTES
    }

    pub fn touched(&self, field: &Field) -> bool {
        self.fields.split(',').any(|name| name == field.lineage)
    }
}

/// An entry's columns, with or without its values.
fn entries(cond: Expr, order: Order, with_values: bool) -> SelectStatement {
    const COLUMNS: &str = "seq, change_id, at, actor_id, client, surface, operation, irreversible, entity, record_key, tenant_id, \
        version, born_at, binned_at, action, fields, handler, transition, derived, erased, \
        CAST(COALESCE(octet_length(before), 0) AS bigint) + COALESCE(octet_length(after), 0) AS bytes";
    let values =
        if with_values { "before, after" } else { "CAST(NULL AS text) AS before, CAST(NULL AS text) AS after" };
    Query::select()
        .expr(Expr::cust(format!("{COLUMNS}, {values}")))
        .from("onefold_audit")
        .and_where(cond)
        .order_by("seq", order)
        .take()
}

impl Cx {
    /// The entries without their values, which may be of any size.
    pub(in crate::engine) async fn bare_entries(&self, cond: Expr, order: Order, limit: usize) -> Result<Vec<Stored>> {
        let rows = self.db().query(self.db().build(entries(cond, order, false).limit(limit as u64))).await?;
        rows.iter().filter_map(|row| Stored::decode(self.view().registry, row).transpose()).collect()
    }

    /// Hands over the entries with their values, one at a time.
    pub(in crate::engine) async fn scan_entries(
        &self,
        cond: Expr,
        order: Order,
        mut each: impl FnMut(Stored) -> Result<()> + Send,
    ) -> Result<()> {
        let registry = self.view().registry;
        self.db()
            .scan(self.db().build(&entries(cond, order, true)), |row| {
                Stored::decode(registry, &row)?.map_or(Ok(()), &mut each)
            })
            .await
    }

    pub(in crate::engine) async fn entry_numbered(&self, seq: i64) -> Result<Stored> {
        let rows = self.db().query(self.db().build(&entries(entry_column("seq").eq(seq), Order::Asc, true))).await?;
        let entry = rows.first().map(|row| Stored::decode(self.view().registry, row)).transpose()?;
        entry.flatten().ok_or_else(|| Error::internal("an audit entry is gone"))
    }

    /// Gives the first of some bare entries their values, as far as `room` bytes go, and drops the rest. One at least
    /// stays. An entry that is too large to show stays bare.
    pub(super) async fn load_values(&self, entries: &mut Vec<Stored>, room: usize) -> Result<()> {
        let sums = entries.iter().scan(0, |sum, entry| {
            *sum += if entry.is_too_large() { 0 } else { entry.bytes };
            Some(*sum)
        });
        entries.truncate(sums.take_while(|sum| *sum <= room).count().max(1));
        loop {
            let wanted =
                entry_column("seq").is_in(entries.iter().filter(|entry| !entry.is_too_large()).map(|entry| entry.seq));
            let rows = match self.db().query(self.db().build(&self::entries(wanted, Order::Asc, true))).await {
                // Small values take more memory than their text does.
                Err(error) if error.is_too_heavy() => {
                    entries.truncate(entries.len().div_ceil(2));
                    continue;
                }
                rows => rows?,
            };
            let places: HashMap<_, _> = entries.iter().enumerate().map(|(at, entry)| (entry.seq, at)).collect();
            for row in rows {
                if let Some(whole) = Stored::decode(self.view().registry, &row)? {
                    let at = places[&whole.seq];
                    entries[at] = whole;
                }
            }
            return Ok(());
        }
    }
}

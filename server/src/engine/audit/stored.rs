//! An audit entry as it is stored.

use sea_orm::{
    QueryResult,
    sea_query::{self, Asterisk, Expr, Query},
};
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use crate::{
    Cx, Result, Timestamp,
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
}

impl Stored {
    /// `None` for an entry about an entity that has since been removed, or whose key has changed its type.
    fn decode(registry: &'static Registry, row: &QueryResult, weight: &mut usize) -> Result<Option<Self>> {
        let lineage: String = row.try_get_by("entity")?;
        let Some(entity) = registry.entities.iter().find(|entity| entity.lineage == lineage) else { return Ok(None) };
        let parts: Vec<Json> = serde_json::from_str(&row.try_get_by::<String, _>("record_key")?)?;
        let Ok(key) = entity.key_fields().zip(&parts).map(|(field, part)| field.kind.parse(part)).collect() else {
            return Ok(None);
        };
        let mut side = |name: &str| {
            Ok::<_, crate::Error>(
                row.try_get_by::<Option<String>, _>(name)?
                    .inspect(|text| *weight += text.len())
                    .map(|text| serde_json::from_str(&text))
                    .transpose()?,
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
        }))
    }

    /// The secrets that the write touched. Their values are recorded nowhere.
    pub fn secrets(&self) -> impl Iterator<Item = &'static Field> {
        self.entity.fields.iter().filter(|field| field.is_secret() && self.touched(field))
    }

    pub fn touched(&self, field: &Field) -> bool {
        self.fields.split(',').any(|name| name == field.lineage)
    }
}

impl Cx {
    pub(in crate::engine) async fn stored_entries(
        &self,
        cond: Expr,
        order: sea_query::Order,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let mut select = Query::select();
        select.column(Asterisk).from("onefold_audit").and_where(cond).order_by("seq", order).limit(limit as u64);
        let (registry, mut weight) = (self.view().registry, 0);
        let decode = |row| {
            let entry = Stored::decode(registry, &row, &mut weight)?;
            if weight <= crate::limits::READ_BYTES { Ok(entry) } else { Err(crate::engine::read::too_heavy()) }
        };
        Ok(self.db().query_map(self.db().build(&select), decode).await?.into_iter().flatten().collect())
    }
}

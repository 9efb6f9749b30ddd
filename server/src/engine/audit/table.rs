//! The audit's table: one row for each write of a record.

use onefold_macros::enumeration;
use sea_orm::sea_query::{Expr, ExprTrait};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use uuid::Uuid;

use crate::{
    schema::{Entity, Field, Timestamp, Value},
    sql::{Table, table},
};

table!(
    /// Entities and fields have their audit names, so that an entry outlives a rename.
    AuditRow = Table::new("onefold_audit"), {
        seq: i64, change_id: Uuid, at: Timestamp, actor_id: Uuid | null, client: String | null, surface: String,
        operation: String, irreversible: bool, entity: String, record_key: String, tenant_id: Uuid | null, version: i64,
        born_at: Timestamp, binned_at: Timestamp | null, action: Verb, fields: String, before: String | null,
        after: String | null, handler: String | null, transition: String | null, derived: bool, erased: bool,
        is_agent: bool,
        approval: String | null,
    }
);

/// The proposal through which a change was made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approved {
    pub proposal_id: Uuid,
    pub approvers: Vec<Uuid>,
}

/// What a write did to its record.
#[enumeration]
pub enum Verb {
    Create,
    Update,
    Delete,
    Restore,
    Purge,
}

/// A key as the audit keeps it: a JSON array of wire values.
pub fn key_text(entity: &Entity, key: &[Value]) -> String {
    entity.key_fields().zip(key).map(|(field, value)| field.kind.to_json(value)).collect::<Json>().to_string()
}

/// The entries of one record.
pub fn about(entity: &Entity, key: &[Value]) -> Expr {
    AuditRow::entity.eq(entity.audit_name).and(AuditRow::record_key.eq(key_text(entity, key)))
}

/// The entries that have written a field.
pub fn touching(field: &Field) -> Expr {
    AuditRow::fields.expr().like(format!("%,{},%", field.audit_name))
}

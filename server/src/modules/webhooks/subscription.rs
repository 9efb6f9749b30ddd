//! A subscription as it is stored, and who has a say over it.

use onefold_macros::enumeration;
use sea_orm::sea_query::Expr;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use uuid::Uuid;

use crate::{
    engine::{AuditEntry, Engine, Verb, key_text},
    modules::identity::Delegation,
    schema::{Caller, Entity, Registry, Result, Timestamp, Value},
    sql::{Table, lookup, table},
    store::Session,
};

table!(WebhookRow = Table::new("onefold_webhooks"), {
    id: Uuid, user_id: Uuid, tenant_id: Uuid | null, by_admin: bool, mandate: String, url: String, terms: String, start: i64,
    paused: String | null, quiet_until: Timestamp | null, created_at: Timestamp,
});

#[enumeration]
pub enum EventAction {
    Create,
    Update,
    Delete,
    Restore,
}

impl EventAction {
    /// What happens to a record in the bin is none, but for its purge.
    pub fn of(entry: &AuditEntry) -> Option<Self> {
        match entry.action {
            Verb::Restore => Some(Self::Restore),
            Verb::Purge => Some(Self::Delete),
            _ if entry.binned_at.is_some() => None,
            Verb::Create => Some(Self::Create),
            Verb::Update => Some(Self::Update),
            Verb::Delete => Some(Self::Delete),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Terms {
    /// By their audit names.
    pub entities: Vec<String>,
    pub actions: Vec<EventAction>,
    pub filter: Option<Json>,
}

pub struct Subscription {
    pub id: Uuid,
    pub user_id: Uuid,
    pub tenant_id: Option<Uuid>,
    pub delegation: Delegation,
    pub url: String,
    pub terms: Terms,
    /// The number of the last audit entry before it.
    pub start: i64,
    pub paused: Option<String>,
    pub created_at: Timestamp,
}

pub fn lane_of(entity: &Entity, key: &[Value]) -> String {
    // A key may be longer than an index allows.
    crate::schema::digest(&format!("{} {}", entity.audit_name, key_text(entity, key)))
}

/// Whether the caller may have a subscription for this tenant, or for all.
pub fn may_subscribe(registry: &Registry, caller: &Caller, tenant_id: Option<Uuid>) -> bool {
    let owns = |id| caller.role_in(id).is_some_and(|role| Some(role) == registry.roles.owner());
    tenant_id.map_or(caller.is_admin() && caller.tenant.is_none(), |id| {
        caller.reaches(id) && (caller.is_admin() || owns(id))
    })
}

impl Subscription {
    pub async fn find(db: &Session, conds: Vec<Expr>) -> Result<Vec<Self>> {
        use WebhookRow as Row;
        let columns = (
            Row::id,
            Row::user_id,
            Row::tenant_id,
            Row::mandate,
            Row::url,
            Row::terms,
            Row::start,
            Row::paused,
            Row::created_at,
        );
        let mut found = Vec::new();
        for (id, user_id, tenant_id, mandate, url, terms, start, paused, created_at) in
            db.all(lookup(columns, conds).ascending(Row::id)).await?
        {
            let (delegation, terms) = (serde_json::from_str(&mandate)?, serde_json::from_str(&terms)?);
            found.push(Self { id, user_id, tenant_id, delegation, url, terms, start, paused, created_at });
        }
        Ok(found)
    }

    pub fn key(&self, engine: &Engine) -> Vec<u8> {
        engine.derived_key(&format!("webhook {}", self.id))
    }

    pub fn is_about(&self, entry: &AuditEntry, action: EventAction) -> bool {
        entry.seq > self.start
            && self.tenant_id.is_none_or(|id| entry.tenant_id == Some(id))
            && self.terms.actions.contains(&action)
            && self.terms.entities.iter().any(|name| name == entry.entity.audit_name)
    }
}

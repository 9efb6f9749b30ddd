//! The tables that say who a caller is. Of the built-in entities' tables, only the columns that bear on that.

use chrono::Utc;
use sea_orm::sea_query::{Expr, ExprTrait};
use uuid::Uuid;

use crate::{
    schema::{Budget, Timestamp},
    sql::{Assignment, Table, table},
};

table!(UserRow = Table::of_access("onefold_user"), {
    id: Uuid, email: String, roles: String, disabled: bool, revoked_at: i64,
    version: i64, created_at: Timestamp, updated_at: Timestamp,
});
table!(MembershipRow = Table::of_access("onefold_membership"), { user_id: Uuid, tenant_id: Uuid, role: String });
table!(InvitationRow = Table::new("onefold_invitation"), { invited_by: Uuid, expires_at: Timestamp });
table!(OwnWebhookRow = Table::new("onefold_webhooks"), { user_id: Uuid, paused: String | null });
table!(
    /// A personal token has a hash. A grant has a client and a resource.
    CredentialRow = Table::of_access("onefold_credentials"), {
        id: Uuid, kind: String, user_id: Uuid, name: String, scope: String, tenant_id: Uuid | null, hash: Vec<u8> | null,
        client_id: String | null, resource: String | null, created_at: Timestamp, expires_at: Timestamp | null,
        is_agent: bool,
        client_signs: bool,
        write_budget: i64,
        delete_budget: i64,
    }
);
table!(SubjectRow = Table::new("onefold_subjects"), { issuer: String, subject: String, user_id: Uuid });
table!(PasswordRow = Table::new("onefold_passwords"), { user_id: Uuid, hash: String });
table!(TryRow = Table::new("onefold_tries"), { name: Vec<u8>, count: i64, expires_at: Timestamp });
table!(TokenRow = Table::new("onefold_passes"), {
    hash: Vec<u8>, kind: String, user_id: Uuid | null, data: String, expires_at: Timestamp,
});

pub fn unexpired_credential() -> Expr {
    CredentialRow::expires_at.is_null().or(CredentialRow::expires_at.gt(Utc::now()))
}

impl CredentialRow {
    pub fn budget(budget: Budget) -> [Assignment; 2] {
        [Self::write_budget.set(budget.writes), Self::delete_budget.set(budget.deletes)]
    }
}

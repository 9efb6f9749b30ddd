//! Grants and personal tokens, as their users and admins list and revoke them.

use onefold_macros::{input, operation, output};
use uuid::Uuid;

use super::tables::{CredentialRow, UserRow, unexpired_credential};
use crate::{
    engine::Cx,
    schema::{Budget, Caller, Error, Result, Timestamp, limits},
    sql::lookup,
    store::Session,
};

#[output]
pub struct Credential {
    pub id: Uuid,
    /// `grant` for a connected client, `token` for a personal token, `client` for a service account's secret.
    pub kind: String,
    /// What the audit gives as the client.
    pub name: String,
    /// read, write or delete; each includes those before it.
    pub scope: String,
    /// The one tenant that it reaches, where it is narrowed to one.
    pub tenant_id: Option<Uuid>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub user_id: Uuid,
    /// That user's email.
    pub user: String,
    /// Whether every call with it is an agent's.
    pub is_agent: bool,
    /// The records that a model may write with it in an hour, and delete, without approval.
    pub write_budget: i64,
    pub delete_budget: i64,
}

impl Credential {
    /// Those that have not expired, of one user or of all, in the order of their ids.
    async fn list(db: &Session, user_id: Option<Uuid>, after: Uuid, limit: usize) -> Result<Vec<Self>> {
        use CredentialRow as Row;
        let columns = (
            Row::id,
            Row::kind,
            Row::name,
            Row::scope,
            Row::tenant_id,
            Row::created_at,
            Row::expires_at,
            Row::user_id,
            UserRow::email,
            Row::is_agent,
            Row::write_budget,
            Row::delete_budget,
        );
        let wanted =
            [unexpired_credential(), Row::id.gt(after)].into_iter().chain(user_id.map(|id| Row::user_id.eq(id)));
        let found = lookup(columns, wanted)
            .join(UserRow::TABLE, UserRow::id.equals(Row::user_id))
            .ascending(Row::id)
            .limit(limit);
        let credentials = db.all(found).await?.into_iter().map(
            |(
                id,
                kind,
                name,
                scope,
                tenant_id,
                created_at,
                expires_at,
                user_id,
                user,
                is_agent,
                write_budget,
                delete_budget,
            )| Self {
                id,
                kind,
                name,
                scope,
                tenant_id,
                created_at,
                expires_at,
                user_id,
                user,
                is_agent,
                write_budget,
                delete_budget,
            },
        );
        Ok(credentials.collect())
    }

    pub async fn all_of(db: &Session, user_id: Uuid) -> Result<Vec<Self>> {
        Self::list(db, Some(user_id), Uuid::nil(), i32::MAX as usize).await
    }

    /// For one of a person's own.
    pub async fn set_budget(db: &Session, user_id: Uuid, id: Uuid, budget: Budget) -> Result<()> {
        let own = [CredentialRow::id.eq(id), CredentialRow::user_id.eq(user_id)];
        found(db.apply(CredentialRow::TABLE.update(CredentialRow::budget(budget), own)).await?, id)
    }

    /// One of the caller's own, or for an admin anyone's.
    pub async fn revoke(db: &Session, caller: &Caller, id: Uuid) -> Result<()> {
        let own = (!caller.is_admin()).then(|| CredentialRow::user_id.eq(caller.id));
        found(db.apply(CredentialRow::TABLE.delete(own.into_iter().chain([CredentialRow::id.eq(id)]))).await?, id)
    }
}

fn found(rows: u64, id: Uuid) -> Result<()> {
    (rows > 0).then_some(()).ok_or_else(|| Error::not_found(format!("You have no grant or token with the id {id}.")))
}

#[input]
pub struct ListCredentials {
    /// Admins only: list this user's.
    user_id: Option<Uuid>,
    /// Admins only: list everyone's, 1,000 at a time.
    all_users: Option<bool>,
    /// With all_users: the next_cursor of the page before.
    cursor: Option<Uuid>,
}

#[output]
pub struct Credentials {
    credentials: Vec<Credential>,
    next_cursor: Option<Uuid>,
}

/// List your connected clients and personal tokens, or as an admin anyone's.
#[operation(access = signed_in, read_only, rest_only, route = "GET /api/v1/credentials")]
async fn list_credentials(Cx { work }: &Cx, input: ListCredentials) -> Result<Credentials> {
    let caller = work.user()?;
    caller.need_all_tenants()?;
    let owner = input.user_id.or((input.all_users != Some(true)).then_some(caller.id));
    if owner != Some(caller.id) && !caller.is_admin() {
        return Err(Error::forbidden("Only an admin may see the credentials of other users."));
    }
    if let Some(owner) = owner {
        return Ok(Credentials { credentials: Credential::all_of(work.db(), owner).await?, next_cursor: None });
    }
    let mut credentials = Credential::list(work.db(), None, input.cursor.unwrap_or_default(), limits::PAGE + 1).await?;
    let has_more = credentials.len() > limits::PAGE;
    credentials.truncate(limits::PAGE);
    Ok(Credentials { next_cursor: credentials.last().filter(|_| has_more).map(|last| last.id), credentials })
}

#[input]
pub struct WhichCredential {
    id: Uuid,
}

/// Revoke one of your connected clients or personal tokens, or as an admin anyone's.
#[operation(access = signed_in, destructive, outside_effects, rest_only, route = "DELETE /api/v1/credentials/{id}")]
async fn revoke_credential(Cx { work }: &Cx, input: WhichCredential) -> Result<()> {
    work.user()?.need_all_tenants()?;
    Credential::revoke(work.db(), work.user()?, input.id).await
}

//! Grants and personal tokens, as their users and admins list and revoke them.

use chrono::Utc;
use uuid::Uuid;

use crate::{Caller, Cx, Error, Result, Timestamp, engine::Engine, input, limits, operation, output, store::Session};

#[output]
pub struct Credential {
    pub id: Uuid,
    /// `grant` for a connected client, `token` for a personal token.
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
}

impl Credential {
    /// Those that have not expired, of one user or of all, in the order of their ids.
    async fn list(db: &Session, user_id: Option<Uuid>, after: Uuid, limit: usize) -> Result<Vec<Self>> {
        let select = format!(
            "SELECT c.id, kind, c.name, scope, tenant_id, c.created_at, expires_at, user_id, email \
             FROM onefold_credentials c JOIN onefold_user u ON u.id = user_id \
             WHERE (expires_at IS NULL OR expires_at > $1) AND c.id > $2 {} ORDER BY c.id LIMIT {limit}",
            if user_id.is_some() { "AND user_id = $3" } else { "" }
        );
        let values = [Utc::now().into(), after.into()].into_iter().chain(user_id.map(Into::into));
        let credentials = db.fetch(&select, values.collect()).await?.into_iter().map(|row| {
            let (id, kind, name, scope, tenant_id, created_at, expires_at, user_id, user) =
                row.try_get_many_by_index()?;
            Ok(Self { id, kind, name, scope, tenant_id, created_at, expires_at, user_id, user })
        });
        credentials.collect()
    }

    pub async fn all_of(db: &Session, user_id: Uuid) -> Result<Vec<Self>> {
        Self::list(db, Some(user_id), Uuid::nil(), i32::MAX as usize).await
    }

    /// One of the caller's own, or for an admin anyone's.
    pub async fn revoke(db: &Session, caller: &Caller, id: Uuid) -> Result<()> {
        let delete = "DELETE FROM onefold_credentials WHERE id = $1 AND (user_id = $2 OR $3)";
        match db.run(delete, vec![id.into(), caller.id.into(), caller.is_admin().into()]).await? {
            0 => Err(Error::not_found(format!("You have no grant or token with the id {id}."))),
            _ => Ok(()),
        }
    }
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
async fn list_credentials(cx: &Cx, input: ListCredentials) -> Result<Credentials> {
    let caller = cx.user()?;
    caller.need_all_tenants()?;
    let owner = input.user_id.or((input.all_users != Some(true)).then_some(caller.id));
    if owner != Some(caller.id) && !caller.is_admin() {
        return Err(Error::forbidden("Only an admin may see the credentials of other users."));
    }
    if let Some(owner) = owner {
        return Ok(Credentials { credentials: Credential::all_of(cx.db(), owner).await?, next_cursor: None });
    }
    let mut credentials = Credential::list(cx.db(), None, input.cursor.unwrap_or_default(), limits::PAGE + 1).await?;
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
async fn revoke_credential(cx: &Cx, input: WhichCredential) -> Result<()> {
    cx.user()?.need_all_tenants()?;
    Credential::revoke(cx.db(), cx.user()?, input.id).await
}

impl Engine {
    /// Drops what has lapsed. Nothing depends on it: every lookup checks the time.
    pub(crate) async fn sweep_credentials(&self) -> Result<()> {
        for table in ["passes", "tries", "refresh_tokens", "credentials", "clients", "keys"] {
            self.store
                .write(&format!("DELETE FROM onefold_{table} WHERE expires_at < $1"), vec![Utc::now().into()])
                .await?;
        }
        Ok(())
    }
}

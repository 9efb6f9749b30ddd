//! A person's grants and personal tokens, as they list and revoke them.

use chrono::Utc;
use uuid::Uuid;

use crate::{Cx, Error, Result, Timestamp, engine::Engine, input, operation, output, store::Session};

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
}

impl Credential {
    pub async fn all_of(db: &Session, user_id: Uuid) -> Result<Vec<Self>> {
        let select = "SELECT id, kind, name, scope, tenant_id, created_at, expires_at FROM onefold_credentials \
                      WHERE user_id = $1 AND (expires_at IS NULL OR expires_at > $2) ORDER BY id";
        let rows = db.fetch(select, vec![user_id.into(), Utc::now().into()]).await?;
        let credentials = rows.iter().map(|row| {
            let (id, kind, name, scope, tenant_id, created_at, expires_at) = row.try_get_many_by_index()?;
            Ok(Self { id, kind, name, scope, tenant_id, created_at, expires_at })
        });
        credentials.collect()
    }

    pub async fn revoke(db: &Session, user_id: Uuid, id: Uuid) -> Result<()> {
        match db
            .run("DELETE FROM onefold_credentials WHERE id = $1 AND user_id = $2", vec![id.into(), user_id.into()])
            .await?
        {
            0 => Err(Error::not_found(format!("You have no grant or token with the id {id}."))),
            _ => Ok(()),
        }
    }
}

#[output]
pub struct Credentials {
    credentials: Vec<Credential>,
}

/// List your connected clients and personal tokens.
#[operation(access = signed_in, read_only, rest_only, route = "GET /api/v1/credentials")]
async fn list_credentials(cx: &Cx) -> Result<Credentials> {
    cx.user()?.need_all_tenants()?;
    Ok(Credentials { credentials: Credential::all_of(cx.db(), cx.user()?.id).await? })
}

#[input]
pub struct WhichCredential {
    id: Uuid,
}

/// Revoke one of your connected clients or personal tokens.
#[operation(access = signed_in, destructive, outside_effects, rest_only, route = "DELETE /api/v1/credentials/{id}")]
async fn revoke_credential(cx: &Cx, input: WhichCredential) -> Result<()> {
    cx.user()?.need_all_tenants()?;
    Credential::revoke(cx.db(), cx.user()?.id, input.id).await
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

//! Personal tokens: random, shown once, and stored only as a hash.

use uuid::Uuid;

use super::secrets;
use crate::{Error, Result, Timestamp, caller::Scope, engine::Engine, store::Session};

/// Lets secret scanners, and people, tell what a leaked string is.
const PREFIX: &str = "ofp_";

pub struct NewToken<'a> {
    pub user_id: Uuid,
    /// The audit names it as the client.
    pub name: Option<&'a str>,
    pub scope: Scope,
    pub tenant_id: Option<Uuid>,
    pub expires_at: Option<Timestamp>,
}

impl NewToken<'_> {
    pub async fn store(&self, db: &Session) -> Result<String> {
        let (token, id) = (format!("{PREFIX}{}", secrets::random()), Uuid::now_v7());
        let name = self.name.map_or_else(|| format!("token {id}"), str::to_owned);
        let insert = "INSERT INTO onefold_credentials (id, kind, user_id, hash, name, scope, tenant_id, created_at, expires_at) \
                      VALUES ($1, 'token', $2, $3, $4, $5, $6, $7, $8)";
        let who = [id.into(), self.user_id.into(), secrets::hash(&token).into(), name.into()];
        let terms =
            [self.scope.to_string().into(), self.tenant_id.into(), chrono::Utc::now().into(), self.expires_at.into()];
        db.run(insert, [who, terms].concat()).await.map(|_| token)
    }
}

impl Engine {
    pub(crate) async fn create_token(&self, new: NewToken<'_>) -> Result<String> {
        let db = self.store.writer().await?;
        let token = new.store(&db).await?;
        db.commit().await.map(|()| token)
    }

    /// Takes the id of a token or a grant, or a token itself.
    pub(crate) async fn revoke_token(&self, which: &str) -> Result<()> {
        let values = vec![which.parse::<Uuid>().ok().into(), secrets::hash(which).into()];
        match self.store.write("DELETE FROM onefold_credentials WHERE id = $1 OR hash = $2", values).await? {
            0 => Err(Error::not_found("There is no such token. `onefold token list` shows their ids.")),
            _ => Ok(()),
        }
    }
}

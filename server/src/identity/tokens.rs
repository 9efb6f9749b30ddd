//! Personal tokens: random, shown once, and stored only as a hash.

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{Caller, Error, Result, Timestamp, caller::Scope, engine::Engine, store::Session};

/// Lets secret scanners, and people, tell what a leaked string is.
const PREFIX: &str = "ofp_";

pub struct NewToken<'a> {
    pub user_id: Uuid,
    /// The audit names it as the client.
    pub name: Option<&'a str>,
    pub scope: Scope,
    pub expires_at: Option<Timestamp>,
}

/// A token has 256 random bits, so a fast hash is enough.
fn hash(token: &str) -> Vec<u8> {
    Sha256::digest(token).to_vec()
}

impl NewToken<'_> {
    pub async fn store(&self, db: &Session) -> Result<String> {
        let token = format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
        let id = Uuid::now_v7();
        let name = self.name.map_or_else(|| format!("token {id}"), str::to_owned);
        let insert = "INSERT INTO onefold_tokens (id, user_id, hash, name, scope, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7)";
        let scope = self.scope.to_string();
        let values = [
            id.into(),
            self.user_id.into(),
            hash(&token).into(),
            name.into(),
            scope.into(),
            chrono::Utc::now().into(),
            self.expires_at.into(),
        ];
        db.run(insert, values.into()).await?;
        Ok(token)
    }
}

pub struct TokenSummary {
    pub id: Uuid,
    pub email: String,
    pub name: String,
    pub scope: String,
    pub expires_at: Option<Timestamp>,
}

impl Engine {
    pub(crate) async fn caller_with_token(&self, token: &str) -> Result<Option<Caller>> {
        if !token.starts_with(PREFIX) {
            return Ok(None);
        }
        let from = "onefold_tokens t JOIN onefold_user u ON u.id = t.user_id WHERE t.hash = $1 AND (t.expires_at IS NULL OR t.expires_at > $2)";
        self.load_caller("t.scope, t.name", from, vec![hash(token).into(), chrono::Utc::now().into()]).await
    }

    pub(crate) async fn create_token(&self, new: NewToken<'_>) -> Result<String> {
        let db = self.store.writer().await?;
        let token = new.store(&db).await?;
        db.commit().await.map(|()| token)
    }

    pub(crate) async fn tokens(&self) -> Result<Vec<TokenSummary>> {
        let select = "SELECT t.id, u.email, t.name, t.scope, t.expires_at FROM onefold_tokens t JOIN onefold_user u ON u.id = t.user_id ORDER BY t.id";
        let rows = self.store.reader().fetch(select, Vec::new()).await?;
        let summaries = rows.iter().map(|row| {
            let (id, email, name, scope, expires_at) = row.try_get_many_by_index()?;
            Ok(TokenSummary { id, email, name, scope, expires_at })
        });
        summaries.collect()
    }

    /// Takes a token's id, or the token itself.
    pub(crate) async fn revoke_token(&self, which: &str) -> Result<()> {
        let db = self.store.writer().await?;
        let values = vec![which.parse::<Uuid>().ok().into(), hash(which).into()];
        let revoked = db.run("DELETE FROM onefold_tokens WHERE id = $1 OR hash = $2", values).await?;
        db.commit().await?;
        if revoked == 0 {
            Err(Error::not_found("There is no such token. `onefold token list` shows their ids."))
        } else {
            Ok(())
        }
    }
}

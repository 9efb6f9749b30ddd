//! Personal tokens: random, shown once, and stored only as a hash.

use chrono::Utc;
use uuid::Uuid;

use super::tables::CredentialRow;
use crate::{
    engine::Engine,
    schema::{Budget, Error, Result, Scope, Timestamp, secrets},
    store::Session,
};

/// Lets secret scanners, and people, tell what a leaked string is.
const PREFIX: &str = "ofp_";

pub struct NewToken<'a> {
    pub user_id: Uuid,
    /// The audit names it as the client.
    pub name: Option<&'a str>,
    pub scope: Scope,
    pub tenant_id: Option<Uuid>,
    pub expires_at: Option<Timestamp>,
    pub is_agent: bool,
    pub budget: Budget,
}

impl NewToken<'_> {
    pub async fn store(&self, db: &Session) -> Result<String> {
        if self.name.is_some_and(|name| name.trim().is_empty()) {
            return Err(Error::invalid("A token's name must have more than spaces."));
        }
        let (token, id) = (format!("{PREFIX}{}", secrets::random()), Uuid::now_v7());
        let name = self.name.map_or_else(|| format!("token {id}"), str::to_owned);
        use CredentialRow as Row;
        let values = [
            Row::id.set(id),
            Row::kind.set("token"),
            Row::user_id.set(self.user_id),
            Row::hash.set(secrets::hash(&token)),
            Row::name.set(name),
            Row::scope.set(self.scope.to_string()),
            Row::tenant_id.set(self.tenant_id),
            Row::created_at.set(Utc::now()),
            Row::expires_at.set(self.expires_at),
            Row::is_agent.set(self.is_agent),
        ];
        db.apply(Row::TABLE.insert(values.into_iter().chain(Row::budget(self.budget)))).await.map(|_| token)
    }
}

pub async fn create_token(engine: &Engine, new: NewToken<'_>) -> Result<String> {
    let db = engine.store.writer().await?;
    let token = new.store(&db).await?;
    db.commit().await.map(|()| token)
}

/// Takes the id of a token or a grant, or a token itself.
pub async fn revoke_token(engine: &Engine, which: &str) -> Result<()> {
    let named = which
        .parse::<Uuid>()
        .map_or_else(|_| CredentialRow::hash.eq(secrets::hash(which)), |id| CredentialRow::id.eq(id));
    match engine.store.apply(CredentialRow::TABLE.delete([named])).await? {
        0 => Err(Error::not_found("There is no such token. `onefold token list` shows their ids.")),
        _ => Ok(()),
    }
}

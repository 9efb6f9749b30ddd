//! The clients that have registered.

use chrono::{TimeDelta, Utc};
use sea_orm::sea_query::ExprTrait;

use crate::{
    engine::{Engine, Module},
    modules::identity::CredentialRow,
    schema::{Result, Timestamp},
    sql::{Table, lookup, table},
    store::Store,
};

/// Anyone may register, so registrations that have led to no grant are few and short-lived.
const UNUSED_KEPT: u64 = 1_000;
const UNUSED_LASTS: TimeDelta = TimeDelta::hours(24);

/// How long a registration without a grant lasts. Without a time, one that has ever had a grant stays.
#[derive(Default)]
pub struct ClientRetention(pub Option<TimeDelta>);

impl Module for ClientRetention {
    #[onefold_macros::boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        if let Some(kept) = self.0 {
            let is_unused = lookup(CredentialRow::id, [CredentialRow::client_id.equals(ClientRow::id)]).finds_none();
            engine
                .store
                .apply(ClientRow::TABLE.update(
                    [ClientRow::expires_at.set(Utc::now() + kept)],
                    [ClientRow::expires_at.is_null(), is_unused],
                ))
                .await?;
        }
        engine.store.apply(ClientRow::TABLE.delete([ClientRow::expires_at.lt(Utc::now())])).await.map(drop)
    }
}

table!(ClientRow = Table::new("onefold_clients"), { id: String, secret_hash: Vec<u8> | null, name: String, redirect_uris: String, expires_at: Timestamp | null });

pub struct Registration {
    pub secret_hash: Option<Vec<u8>>,
    pub name: String,
    pub redirect_uris: Vec<String>,
}

impl Registration {
    pub async fn store(self, engine: &Engine, id: &str) -> Result<()> {
        let lasts = engine.module::<ClientRetention>()?.0.unwrap_or(UNUSED_LASTS);
        let (db, uris) = (engine.store.writer().await?, serde_json::to_string(&self.redirect_uris)?);
        db.apply(ClientRow::TABLE.insert([
            ClientRow::id.set(id),
            ClientRow::secret_hash.set(self.secret_hash),
            ClientRow::name.set(self.name),
            ClientRow::redirect_uris.set(uris),
            ClientRow::expires_at.set(Utc::now() + lasts),
        ]))
        .await?;
        let mut oldest_kept =
            lookup(ClientRow::expires_at, [ClientRow::expires_at.is_set()]).descending(ClientRow::expires_at).limit(1);
        db.apply(
            ClientRow::TABLE.delete([ClientRow::expires_at.expr().lt(oldest_kept.0.offset(UNUSED_KEPT - 1).take())]),
        )
        .await?;
        db.commit().await
    }

    pub async fn find(store: &Store, id: &str) -> Result<Option<Self>> {
        let valid = [ClientRow::id.eq(id), ClientRow::expires_at.is_null().or(ClientRow::expires_at.gt(Utc::now()))];
        let found = store
            .reader()
            .first(lookup((ClientRow::secret_hash, ClientRow::name, ClientRow::redirect_uris), valid))
            .await?;
        found
            .map(|(secret_hash, name, uris)| {
                Ok(Self { secret_hash, name, redirect_uris: serde_json::from_str(&uris)? })
            })
            .transpose()
    }
}

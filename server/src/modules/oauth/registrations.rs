//! The clients that have registered.

use chrono::{TimeDelta, Utc};
use sea_orm::sea_query::ExprTrait;

use crate::{
    schema::{Result, Timestamp},
    sql::{Table, lookup, table},
    store::Store,
};

/// Anyone may register, so registrations that have led to no grant are few and short-lived.
const UNUSED_KEPT: u64 = 1_000;
const UNUSED_LASTS: TimeDelta = TimeDelta::hours(24);

table!(ClientRow = Table::new("onefold_clients"), { id: String, secret_hash: Vec<u8> | null, name: String, redirect_uris: String, expires_at: Timestamp | null });

pub struct Registration {
    pub secret_hash: Option<Vec<u8>>,
    pub name: String,
    pub redirect_uris: Vec<String>,
}

impl Registration {
    pub async fn store(self, store: &Store, id: &str) -> Result<()> {
        let (db, uris) = (store.writer().await?, serde_json::to_string(&self.redirect_uris)?);
        db.apply(ClientRow::TABLE.insert([
            ClientRow::id.set(id),
            ClientRow::secret_hash.set(self.secret_hash),
            ClientRow::name.set(self.name),
            ClientRow::redirect_uris.set(uris),
            ClientRow::expires_at.set(Utc::now() + UNUSED_LASTS),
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

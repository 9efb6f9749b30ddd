//! The keys that sign access tokens: the operator's own, or made by the server and kept, encrypted, in the database.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
};
use chrono::{TimeDelta, Utc};
use jsonwebtoken::EncodingKey;
use onefold_macros::boxed;
use sea_orm::sea_query::ExprTrait;

use super::{access::ACCESS_LIFETIME, grants::RefreshRow, registrations::ClientRow};
use crate::{
    engine::{Engine, Module},
    schema::{Error, Result, Timestamp},
    sql::{Table, lookup, table},
    store::{Keyring, Session, SigningKey},
};

/// How long a replica goes on with the keys that it has read.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// Replicas that share no secret key each make a key of their own. Each new one retires those of this age.
const OLD: TimeDelta = TimeDelta::days(30);

#[derive(Default)]
pub struct SigningKeys {
    supplied: Option<Arc<SigningKey>>,
    /// Those in the database, and when they were read.
    stored: Mutex<Option<(Instant, Vec<Arc<SigningKey>>)>>,
}

impl SigningKeys {
    pub fn new(supplied: Option<Arc<SigningKey>>) -> Self {
        Self { supplied, ..Self::default() }
    }
}

table!(KeyRow = Table::of_access("onefold_keys"), { pem: String, public: String, created_at: Timestamp, expires_at: Timestamp | null });

impl Module for SigningKeys {
    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        let (store, now) = (&engine.store, Utc::now());
        store.apply(RefreshRow::TABLE.delete([RefreshRow::expires_at.lt(now)])).await?;
        store.apply(ClientRow::TABLE.delete([ClientRow::expires_at.lt(now)])).await?;
        store.apply(KeyRow::TABLE.delete([KeyRow::expires_at.lt(now)])).await.map(drop)
    }
}

/// The keys in the database, newest first.
async fn stored_keys(db: &Session, keyring: &Keyring) -> Result<Vec<Arc<SigningKey>>> {
    let unexpired = KeyRow::expires_at.is_null().or(KeyRow::expires_at.gt(Utc::now()));
    let found = lookup((KeyRow::public, KeyRow::pem, KeyRow::expires_at), [unexpired]).descending(KeyRow::created_at);
    let keys = db.all(found).await?.into_iter().map(|(public, pem, expires_at)| {
        let pem = keyring.decrypt(&pem).ok().filter(|_| expires_at.is_none());
        SigningKey::new(
            serde_json::from_str(&public)?,
            pem.map(|pem| EncodingKey::from_rsa_pem(pem.as_bytes())).transpose()?,
        )
    });
    keys.collect()
}

/// The tokens of the keys that were made before this time are accepted until they have expired.
async fn retire(db: &Session, made_before: Timestamp) -> Result<u64> {
    let retired = [KeyRow::pem.set(""), KeyRow::expires_at.set(Utc::now() + ACCESS_LIFETIME + 2 * FRESH_FOR)];
    db.apply(KeyRow::TABLE.update(retired, [KeyRow::expires_at.is_null(), KeyRow::created_at.lte(made_before)])).await
}

/// The keys whose tokens are accepted.
pub async fn public_keys(engine: &Engine, anew: bool) -> Result<Vec<Arc<SigningKey>>> {
    let SigningKeys { supplied, stored: cache } = engine.module()?;
    if let Some(key) = supplied {
        return Ok(vec![key.clone()]);
    }
    let known = cache.lock().unwrap_or_else(PoisonError::into_inner).clone();
    if let Some((_, keys)) = known.filter(|(read_at, _)| !anew && read_at.elapsed() <= FRESH_FOR) {
        return Ok(keys);
    }
    let keys = stored_keys(&engine.store.reader(), &engine.keyring).await?;
    *cache.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), keys.clone()));
    Ok(keys)
}

/// The id and the key that this process signs with. It makes one where it can decrypt none.
pub async fn signing_key(engine: &Engine, anew: bool) -> Result<(String, EncodingKey)> {
    let first = |keys: Vec<Arc<SigningKey>>| keys.iter().find_map(|key| Some((key.id.clone(), key.signing.clone()?)));
    if let Some(key) = first(public_keys(engine, anew).await?) {
        return Ok(key);
    }
    let (pem, db) = (generate().await?, engine.store.writer().await?);
    db.lock_id(uuid::Uuid::max()).await?;
    if first(stored_keys(&db, &engine.keyring).await?).is_none() {
        retire(&db, Utc::now() - OLD).await?;
        store_key(engine, &db, &pem).await?;
    }
    db.commit().await?;
    first(public_keys(engine, true).await?).ok_or_else(|| Error::internal("the new signing key is gone"))
}

async fn store_key(engine: &Engine, db: &Session, pem: &str) -> Result<()> {
    engine.keyring.hold(db).await?;
    let public = serde_json::to_string(&SigningKey::from_pem(pem)?.public)?;
    db.apply(KeyRow::TABLE.insert([
        KeyRow::pem.set(engine.keyring.encrypt(pem)?),
        KeyRow::public.set(public),
        KeyRow::created_at.set(Utc::now()),
    ]))
    .await
    .map(drop)
}

/// Makes a new key. The earlier ones are accepted until their tokens have expired, or `at_once` no longer.
pub async fn rotate_signing_key(engine: &Engine, at_once: bool) -> Result<()> {
    let (pem, db) = (generate().await?, engine.store.writer().await?);
    if at_once {
        db.apply(KeyRow::TABLE.delete([])).await?;
    }
    retire(&db, Utc::now() + OLD).await?;
    store_key(engine, &db, &pem).await?;
    db.commit().await
}

async fn generate() -> Result<String> {
    let generated = tokio::task::spawn_blocking(|| {
        Some(KeyPair::generate(KeySize::Rsa2048).ok()?.as_der().ok()?.as_ref().to_vec())
    });
    let der = generated.await?.ok_or_else(|| Error::internal("an RSA key could not be generated"))?;
    Ok(pem::encode(&pem::Pem::new("PRIVATE KEY", der)))
}

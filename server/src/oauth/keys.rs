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
use jsonwebtoken::{
    Algorithm, DecodingKey, EncodingKey,
    jwk::{Jwk, PublicKeyUse, ThumbprintHash},
};

use super::access::LIFETIME;
use crate::{Error, Result, Timestamp, encryption::Keyring, engine::Engine, store::Session};

/// How long a replica goes on with the keys that it has read.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// Replicas that share no secret key each make a key of their own. Each new one retires those of this age.
const OLD: TimeDelta = TimeDelta::days(30);

pub struct Key {
    pub id: String,
    pub verifying: DecodingKey,
    pub public: Jwk,
    /// `None` for one that is retired, or that this process cannot decrypt.
    signing: Option<EncodingKey>,
}

impl Key {
    pub fn from_pem(pem: &str) -> Result<Arc<Self>> {
        let signing = EncodingKey::from_rsa_pem(pem.as_bytes())?;
        let mut public = Jwk::from_encoding_key(&signing, Algorithm::RS256)?;
        let id = public.thumbprint(ThumbprintHash::SHA256)?;
        (public.common.key_id, public.common.public_key_use) = (Some(id), Some(PublicKeyUse::Signature));
        Self::new(public, Some(signing))
    }

    fn new(public: Jwk, signing: Option<EncodingKey>) -> Result<Arc<Self>> {
        let id = public.common.key_id.clone().unwrap_or_default();
        Ok(Arc::new(Self { id, verifying: DecodingKey::from_jwk(&public)?, signing, public }))
    }
}

#[derive(Default)]
pub struct Keys {
    supplied: Option<Arc<Key>>,
    /// Those in the database, and when they were read.
    stored: Mutex<Option<(Instant, Vec<Arc<Key>>)>>,
}

impl Keys {
    pub fn new(supplied: Option<Arc<Key>>) -> Self {
        Self { supplied, ..Self::default() }
    }
}

/// The keys in the database, newest first.
async fn stored(db: &Session, keyring: &Keyring) -> Result<Vec<Arc<Key>>> {
    let select = "SELECT public, pem, expires_at IS NULL FROM onefold_keys WHERE expires_at IS NULL OR expires_at > $1 \
                  ORDER BY created_at DESC";
    let keys = db.fetch(select, vec![Utc::now().into()]).await?.into_iter().map(|row| {
        let (public, pem, is_current): (String, String, bool) = row.try_get_many_by_index()?;
        let pem = keyring.decrypt(&pem).ok().filter(|_| is_current);
        Key::new(serde_json::from_str(&public)?, pem.map(|pem| EncodingKey::from_rsa_pem(pem.as_bytes())).transpose()?)
    });
    keys.collect()
}

/// The tokens of the keys that were made before this time are accepted until they have expired.
async fn retire(db: &Session, made_before: Timestamp) -> Result<u64> {
    let retire = "UPDATE onefold_keys SET pem = '', expires_at = $1 WHERE expires_at IS NULL AND created_at <= $2";
    db.run(retire, vec![(Utc::now() + LIFETIME + 2 * FRESH_FOR).into(), made_before.into()]).await
}

/// Retires the keys that were stored unencrypted, since backups have them. It says whether there were any.
pub async fn retire_plain(db: &Session) -> Result<bool> {
    let rows = db.fetch("SELECT pem FROM onefold_keys", Vec::new()).await?;
    for row in &rows {
        let pem: String = row.try_get_by_index(0)?;
        let public = serde_json::to_string(&Key::from_pem(&pem)?.public)?;
        db.run("UPDATE onefold_keys SET public = $1, pem = '' WHERE pem = $2", vec![public.into(), pem.into()]).await?;
    }
    retire(db, Utc::now() + OLD).await.map(|_| !rows.is_empty())
}

impl Engine {
    /// The keys whose tokens are accepted.
    pub(crate) async fn public_keys(&self, anew: bool) -> Result<Vec<Arc<Key>>> {
        let Keys { supplied, stored: cache } = &self.site.keys;
        if let Some(key) = supplied {
            return Ok(vec![key.clone()]);
        }
        let known = cache.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some((_, keys)) = known.filter(|(read_at, _)| !anew && read_at.elapsed() <= FRESH_FOR) {
            return Ok(keys);
        }
        let keys = stored(&self.store.reader(), &self.keyring).await?;
        *cache.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), keys.clone()));
        Ok(keys)
    }

    /// The id and the key that this process signs with. It makes one where it can decrypt none.
    pub(crate) async fn signing_key(&self, anew: bool) -> Result<(String, EncodingKey)> {
        let first = |keys: Vec<Arc<Key>>| keys.iter().find_map(|key| Some((key.id.clone(), key.signing.clone()?)));
        if let Some(key) = first(self.public_keys(anew).await?) {
            return Ok(key);
        }
        let (pem, db) = (generate().await?, self.store.writer().await?);
        db.take_turns(uuid::Uuid::max()).await?;
        if first(stored(&db, &self.keyring).await?).is_none() {
            retire(&db, Utc::now() - OLD).await?;
            self.store_key(&db, &pem).await?;
        }
        db.commit().await?;
        first(self.public_keys(true).await?).ok_or_else(|| Error::internal("the new signing key is gone"))
    }

    async fn store_key(&self, db: &Session, pem: &str) -> Result<()> {
        self.keyring.hold(db).await?;
        let public = serde_json::to_string(&Key::from_pem(pem)?.public)?;
        let insert = "INSERT INTO onefold_keys (pem, public, created_at) VALUES ($1, $2, $3)";
        db.run(insert, vec![self.keyring.encrypt(pem)?.into(), public.into(), Utc::now().into()]).await.map(drop)
    }

    /// Makes a new key. The earlier ones are accepted until their tokens have expired, or `at_once` no longer.
    pub(crate) async fn rotate_signing_key(&self, at_once: bool) -> Result<()> {
        let (pem, db) = (generate().await?, self.store.writer().await?);
        if at_once {
            db.run("DELETE FROM onefold_keys", Vec::new()).await?;
        }
        retire(&db, Utc::now() + OLD).await?;
        self.store_key(&db, &pem).await?;
        db.commit().await
    }
}

async fn generate() -> Result<String> {
    let generated = tokio::task::spawn_blocking(|| {
        Some(KeyPair::generate(KeySize::Rsa2048).ok()?.as_der().ok()?.as_ref().to_vec())
    });
    let der = generated.await?.ok_or_else(|| Error::internal("an RSA key could not be generated"))?;
    Ok(pem::encode(&pem::Pem::new("PRIVATE KEY", der)))
}

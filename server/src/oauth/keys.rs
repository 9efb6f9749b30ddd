//! The keys that sign access tokens: the operator's own, or made on the first start and kept in the database.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
};
use chrono::Utc;
use jsonwebtoken::{
    Algorithm, DecodingKey, EncodingKey,
    jwk::{Jwk, PublicKeyUse, ThumbprintHash},
};

use super::access::LIFETIME;
use crate::{Error, Result, instance::record_once, store::Store};

/// How long a replica goes on with the keys that it has read.
const FRESH_FOR: Duration = Duration::from_secs(1);

pub struct Key {
    pub id: String,
    pub signing: EncodingKey,
    pub verifying: DecodingKey,
    pub public: Jwk,
}

impl Key {
    pub fn from_pem(pem: &str) -> Result<Arc<Self>> {
        let signing = EncodingKey::from_rsa_pem(pem.as_bytes())?;
        let mut public = Jwk::from_encoding_key(&signing, Algorithm::RS256)?;
        let id = public.thumbprint(ThumbprintHash::SHA256)?;
        (public.common.key_id, public.common.public_key_use) = (Some(id.clone()), Some(PublicKeyUse::Signature));
        Ok(Arc::new(Self { id, verifying: DecodingKey::from_jwk(&public)?, signing, public }))
    }
}

#[derive(Default)]
pub struct Keys {
    supplied: Option<Arc<Key>>,
    /// Those in the database, and when they were read.
    stored: Mutex<Option<(Instant, Vec<Parsed>)>>,
}

/// A key with its text, so that it is parsed only once.
type Parsed = (String, Arc<Key>);

impl Keys {
    pub fn new(supplied: Option<Arc<Key>>) -> Self {
        Self { supplied, ..Self::default() }
    }

    /// The keys whose tokens are accepted. The first one signs.
    pub async fn current(&self, store: &Store, anew: bool) -> Result<Vec<Arc<Key>>> {
        if let Some(key) = &self.supplied {
            return Ok(vec![key.clone()]);
        }
        let (read_at, known) = self.stored.lock().unwrap_or_else(PoisonError::into_inner).clone().unzip();
        let mut keys = known.unwrap_or_default();
        if anew || read_at.is_none_or(|read_at| read_at.elapsed() > FRESH_FOR) {
            let parsed = |pem: String| {
                keys.iter()
                    .find(|(known, _)| *known == pem)
                    .cloned()
                    .map_or_else(|| Ok((pem.clone(), Key::from_pem(&pem)?)), Ok)
            };
            keys = stored(store).await?.into_iter().map(parsed).collect::<Result<_>>()?;
            *self.stored.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), keys.clone()));
        }
        Ok(keys.into_iter().map(|(_, key)| key).collect())
    }
}

/// The keys in the database, newest first. The first call on a database makes one.
pub async fn stored(store: &Store) -> Result<Vec<String>> {
    let select = "SELECT pem FROM onefold_keys WHERE expires_at IS NULL OR expires_at > $1 ORDER BY expires_at IS NULL DESC, created_at DESC";
    let read = async || -> Result<Vec<String>> {
        let rows = store.reader().fetch(select, vec![Utc::now().into()]).await?;
        Ok(rows.iter().map(|row| row.try_get_by_index(0)).collect::<Result<_, _>>()?)
    };
    let keys = read().await?;
    if !keys.is_empty() {
        return Ok(keys);
    }
    let (pem, db) = (generate().await?, store.writer().await?);
    if record_once(&db, "signing_key", "made").await? {
        db.run(INSERT, vec![pem.into(), Utc::now().into()]).await?;
    }
    db.commit().await?;
    read().await
}

const INSERT: &str = "INSERT INTO onefold_keys (pem, created_at) VALUES ($1, $2)";

/// Makes a new key. The earlier ones are accepted until their tokens have expired, or `at_once` no longer.
pub async fn rotate(store: &Store, at_once: bool) -> Result<()> {
    let (pem, db, now) = (generate().await?, store.writer().await?, Utc::now());
    if at_once {
        db.run("DELETE FROM onefold_keys", Vec::new()).await?;
    }
    db.run(
        "UPDATE onefold_keys SET expires_at = $1 WHERE expires_at IS NULL",
        vec![(now + LIFETIME + 2 * FRESH_FOR).into()],
    )
    .await?;
    db.run(INSERT, vec![pem.into(), now.into()]).await?;
    db.commit().await
}

async fn generate() -> Result<String> {
    let generated = tokio::task::spawn_blocking(|| {
        Some(KeyPair::generate(KeySize::Rsa2048).ok()?.as_der().ok()?.as_ref().to_vec())
    });
    let der = generated.await?.ok_or_else(|| Error::internal("an RSA key could not be generated"))?;
    Ok(pem::encode(&pem::Pem::new("PRIVATE KEY", der)))
}

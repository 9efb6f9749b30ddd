//! Encrypts secrets, the arguments of runs and proposals, and the signing key, under a key that is not in the database.
//!
//! A stored value is `ofs1:`, the key's id, `:`, and in base64 a random nonce and the text under AES-256-GCM.

pub(super) mod signing_key;
pub(super) mod source;
pub mod stored;

use std::sync::Arc;

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    hkdf::{HKDF_SHA256, Salt},
};
use base64::{Engine as _, engine::general_purpose::STANDARD_NO_PAD};

use crate::schema::{Code, Error, Result};

const FORMAT: &str = "ofs1:";

struct Key {
    /// What its values begin with. It tells keys apart, and nothing about them.
    prefix: String,
    cipher: RandomizedNonceKey,
}

impl Key {
    fn new(text: &str) -> Result<Self> {
        let secret = Salt::new(HKDF_SHA256, b"onefold secret key").extract(text.as_bytes());
        let derive = |purpose: &[u8]| {
            let mut bytes = [0; 32];
            secret.expand(&[purpose], HKDF_SHA256)?.fill(&mut bytes).map(|()| bytes)
        };
        Ok(Self {
            prefix: format!("{FORMAT}{}:", STANDARD_NO_PAD.encode(&derive(b"id")?[..9])),
            cipher: RandomizedNonceKey::new(&AES_256_GCM, &derive(b"cipher")?)?,
        })
    }
}

/// The key that encrypts, and earlier ones that only decrypt.
pub struct Keyring {
    current: Key,
    earlier: Vec<Key>,
    /// Whether the database opens only with this key. Otherwise it holds nothing under it that cannot be made again.
    pub is_required: bool,
}

tokio::task_local!(static IN_USE: Arc<Keyring>);

pub fn other_key() -> Error {
    Error::new(Code::Unavailable, "The secret key has been replaced. This server must be restarted with the new one.")
        .caused_by("the database's secret key is not this process's")
}

impl Keyring {
    /// Takes the current key first.
    pub fn new(texts: &[String], is_required: bool) -> Result<Arc<Self>> {
        let mut keys = texts.iter().map(|text| Key::new(text));
        let current = keys.next().ok_or_else(|| Error::invalid("There is no secret key."))??;
        Ok(Arc::new(Self { current, earlier: keys.collect::<Result<_>>()?, is_required }))
    }

    fn key_of(&self, stored: &str) -> Option<&Key> {
        [&self.current].into_iter().chain(&self.earlier).find(|key| stored.starts_with(&key.prefix))
    }

    pub fn encrypt(&self, text: &str) -> Result<String> {
        let mut bytes = text.as_bytes().to_vec();
        let nonce = self.current.cipher.seal_in_place_append_tag(Aad::empty(), &mut bytes)?;
        Ok(self.current.prefix.clone() + &STANDARD_NO_PAD.encode([&nonce.as_ref()[..], &bytes].concat()))
    }

    /// Text that is not encrypted, such as what an application's own SQL has stored, is taken as it is.
    pub fn decrypt(&self, stored: &str) -> Result<String> {
        let Some(key) = self.key_of(stored) else {
            return if stored.starts_with(FORMAT) { Err(other_key()) } else { Ok(stored.to_owned()) };
        };
        let open = || {
            let mut bytes = STANDARD_NO_PAD.decode(stored.strip_prefix(&key.prefix)?).ok()?;
            let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            let text = key.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?;
            String::from_utf8(text.to_vec()).ok()
        };
        open().ok_or_else(|| Error::internal("an encrypted value is damaged"))
    }

    /// Runs an application's code, in which SeaORM converts a [`Secret`](crate::Secret) with no context at hand.
    pub fn lend<F: Future>(self: &Arc<Self>, code: F) -> impl Future<Output = F::Output> + use<F> {
        IN_USE.scope(self.clone(), code)
    }

    pub fn lent() -> Result<Arc<Self>> {
        IN_USE
            .try_with(Arc::clone)
            .map_err(|_| Error::internal("a `Secret` goes to or from SeaORM only in a handler or a hook"))
    }
}

#[test]
fn only_the_same_key_opens_a_value_and_only_unchanged() {
    let ring = |keys: &[&str]| Keyring::new(&keys.iter().map(|key| key.to_string()).collect::<Vec<_>>(), true).unwrap();
    let stored = ring(&["old"]).encrypt("före").unwrap();
    assert_ne!(ring(&["old"]).encrypt("före").unwrap(), stored);
    assert_eq!(ring(&["new", "old"]).decrypt(&stored).unwrap(), "före");
    assert_eq!(ring(&["new"]).decrypt(&stored).unwrap_err().code(), Code::Unavailable);
    assert_eq!(ring(&["old"]).decrypt(&format!("{stored}AAAA")).unwrap_err().code(), Code::Internal);
}

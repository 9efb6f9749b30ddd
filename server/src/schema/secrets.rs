//! Random secrets, and digests.

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

pub fn random() -> String {
    URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// The hash as text, which is also PKCE's S256.
pub fn digest(secret: &str) -> String {
    URL_SAFE_NO_PAD.encode(hash(secret))
}

pub fn hex(bytes: &[u8]) -> String {
    ::hex::encode(bytes)
}

/// A secret has 256 random bits, so a fast hash is enough.
pub fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

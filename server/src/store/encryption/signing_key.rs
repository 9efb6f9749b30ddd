//! A key that signs tokens.

use std::sync::Arc;

use jsonwebtoken::{
    Algorithm, DecodingKey, EncodingKey,
    jwk::{Jwk, PublicKeyUse, ThumbprintHash},
};

use crate::schema::Result;

pub struct SigningKey {
    pub id: String,
    pub verifying: DecodingKey,
    pub public: Jwk,
    /// `None` for one that is retired, or that this process cannot decrypt.
    pub signing: Option<EncodingKey>,
}

impl SigningKey {
    pub fn from_pem(pem: &str) -> Result<Arc<Self>> {
        let signing = EncodingKey::from_rsa_pem(pem.as_bytes())?;
        let mut public = Jwk::from_encoding_key(&signing, Algorithm::RS256)?;
        let id = public.thumbprint(ThumbprintHash::SHA256)?;
        (public.common.key_id, public.common.public_key_use) = (Some(id), Some(PublicKeyUse::Signature));
        Self::new(public, Some(signing))
    }

    pub fn new(public: Jwk, signing: Option<EncodingKey>) -> Result<Arc<Self>> {
        let id = public.common.key_id.clone().unwrap_or_default();
        Ok(Arc::new(Self { id, verifying: DecodingKey::from_jwk(&public)?, signing, public }))
    }
}

//! Random secrets that stand for something for a while. Only their hashes are stored.

use aws_lc_rs::digest::SHA256;
use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use chrono::{TimeDelta, Utc};
use uuid::Uuid;

use crate::{Result, Timestamp, store::Session};

pub fn random() -> String {
    URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// A secret has 256 random bits, so a fast hash is enough.
pub fn hash(secret: &str) -> Vec<u8> {
    aws_lc_rs::digest::digest(&SHA256, secret.as_bytes()).as_ref().to_vec()
}

/// The hash as text, which is also PKCE's S256.
pub fn digest(secret: &str) -> String {
    URL_SAFE_NO_PAD.encode(hash(secret))
}

/// What a short-lived secret is for.
#[derive(Clone, Copy)]
pub enum Pass {
    /// A browser's session.
    Session,
    /// A link that sets a password.
    PasswordLink,
    /// A sign-in that is under way at the outside provider.
    Provider,
    /// A capability link.
    UploadLink,
    DownloadLink,
    /// A gateway's token that has been used.
    GatewayCall,
}

impl Pass {
    fn name(self) -> &'static str {
        match self {
            Pass::Session => "session",
            Pass::PasswordLink => "password_link",
            Pass::Provider => "provider",
            Pass::UploadLink => "upload_link",
            Pass::DownloadLink => "download_link",
            Pass::GatewayCall => "gateway_call",
        }
    }

    pub fn lifetime(self) -> TimeDelta {
        match self {
            Pass::Session => TimeDelta::hours(12),
            Pass::PasswordLink | Pass::DownloadLink => TimeDelta::hours(24),
            Pass::UploadLink => TimeDelta::hours(1),
            Pass::Provider | Pass::GatewayCall => TimeDelta::minutes(10),
        }
    }

    pub async fn store(self, db: &Session, secret: &str, user_id: Option<Uuid>, data: &str) -> Result<()> {
        self.store_until(db, secret, user_id, data, Utc::now() + self.lifetime()).await.map(drop)
    }

    /// Says whether the secret is new.
    pub async fn store_until(
        self,
        db: &Session,
        secret: &str,
        user_id: Option<Uuid>,
        data: &str,
        until: Timestamp,
    ) -> Result<bool> {
        let insert = "INSERT INTO onefold_passes (hash, kind, user_id, data, expires_at) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        let values = [hash(secret).into(), self.name().into(), user_id.into(), data.into(), until.into()];
        Ok(db.run(insert, values.into()).await? == 1)
    }

    /// The user and the data that a secret stands for.
    pub async fn look_up(self, db: &Session, secret: &str) -> Result<Option<(Option<Uuid>, String)>> {
        let select = "SELECT user_id, data FROM onefold_passes WHERE hash = $1 AND kind = $2 AND expires_at > $3";
        db.one(select, vec![hash(secret).into(), self.name().into(), Utc::now().into()]).await
    }

    /// As [`Pass::look_up`], once only: of two concurrent calls, one gets nothing.
    pub async fn take(self, db: &Session, secret: &str) -> Result<Option<(Option<Uuid>, String)>> {
        let delete =
            "DELETE FROM onefold_passes WHERE hash = $1 AND kind = $2 AND expires_at > $3 RETURNING user_id, data";
        db.one(delete, vec![hash(secret).into(), self.name().into(), Utc::now().into()]).await
    }

    /// Ends a user's sessions, and links of every kind.
    pub async fn end_every(db: &Session, user_id: Uuid) -> Result<()> {
        db.run("DELETE FROM onefold_passes WHERE user_id = $1", vec![user_id.into()]).await.map(drop)
    }
}

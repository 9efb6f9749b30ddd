//! Random secrets that stand for something for a while. Only their hashes are stored.

use chrono::{TimeDelta, Utc};
use sea_orm::sea_query::Expr;
use uuid::Uuid;

use super::tables::TokenRow;
use crate::{
    schema::{Result, Timestamp, secrets},
    sql::lookup,
    store::Session,
};

/// What a short-lived secret is for.
#[derive(Clone, Copy)]
pub enum TemporaryToken {
    /// A browser's session.
    Session,
    /// A link that sets a password.
    PasswordLink,
    /// A link that makes an account.
    SignUpLink,
    /// A browser that has yet to show a second factor.
    HalfSession,
    /// A sign-in that is under way at the outside provider.
    Provider,
    /// A capability link.
    UploadLink,
    DownloadLink,
    /// A gateway's token that has been used.
    GatewayCall,
    /// A client's signed assertion that has been used.
    ClientAssertion,
    /// A form that has been acted on.
    SentForm,
}

impl TemporaryToken {
    fn name(self) -> &'static str {
        match self {
            TemporaryToken::Session => "session",
            TemporaryToken::PasswordLink => "password_link",
            TemporaryToken::SignUpLink => "sign_up_link",
            TemporaryToken::HalfSession => "half_session",
            TemporaryToken::Provider => "provider",
            TemporaryToken::UploadLink => "upload_link",
            TemporaryToken::DownloadLink => "download_link",
            TemporaryToken::GatewayCall => "gateway_call",
            TemporaryToken::ClientAssertion => "client_assertion",
            TemporaryToken::SentForm => "sent_form",
        }
    }

    pub fn lifetime(self) -> TimeDelta {
        match self {
            TemporaryToken::Session | TemporaryToken::SentForm => TimeDelta::hours(12),
            TemporaryToken::PasswordLink | TemporaryToken::SignUpLink | TemporaryToken::DownloadLink => {
                TimeDelta::hours(24)
            }
            TemporaryToken::UploadLink | TemporaryToken::ClientAssertion => TimeDelta::hours(1),
            TemporaryToken::Provider | TemporaryToken::HalfSession | TemporaryToken::GatewayCall => {
                TimeDelta::minutes(10)
            }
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
        let values = [
            TokenRow::hash.set(secrets::hash(secret)),
            TokenRow::kind.set(self.name()),
            TokenRow::user_id.set(user_id),
            TokenRow::data.set(data),
            TokenRow::expires_at.set(until),
        ];
        Ok(db.apply(TokenRow::TABLE.insert(values).or_ignore()).await? == 1)
    }

    fn valid(self, secret: &str) -> [Expr; 3] {
        [TokenRow::hash.eq(secrets::hash(secret)), TokenRow::kind.eq(self.name()), TokenRow::expires_at.gt(Utc::now())]
    }

    /// Those of any kind that a user has.
    pub async fn count(db: &Session, user_id: Uuid) -> Result<i64> {
        Ok(db
            .first(TokenRow::TABLE.count([TokenRow::user_id.eq(user_id), TokenRow::expires_at.gt(Utc::now())]))
            .await?
            .unwrap_or_default())
    }

    /// The user and the data that a secret stands for.
    pub async fn look_up(self, db: &Session, secret: &str) -> Result<Option<(Option<Uuid>, String)>> {
        db.first(lookup((TokenRow::user_id, TokenRow::data), self.valid(secret))).await
    }

    /// As [`TemporaryToken::look_up`], once only: of two concurrent calls, one gets nothing.
    pub async fn take(self, db: &Session, secret: &str) -> Result<Option<(Option<Uuid>, String)>> {
        db.apply_returning(TokenRow::TABLE.delete(self.valid(secret)), (TokenRow::user_id, TokenRow::data)).await
    }

    /// Ends a user's sessions, and links of every kind.
    pub async fn end_every(db: &Session, user_id: Uuid) -> Result<()> {
        db.apply(TokenRow::TABLE.delete([TokenRow::user_id.eq(user_id)])).await.map(drop)
    }
}

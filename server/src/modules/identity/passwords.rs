//! Passwords: hashed with Argon2id off the async threads, and tried only so often.

use std::sync::LazyLock;

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{
    access::{Access, Keep},
    services::refuse_service,
    tables::{PasswordRow, UserRow},
    temporary::TemporaryToken,
    tries::guess,
};
use crate::{
    engine::Engine,
    schema::{Caller, Code, Error, Result, case, secrets},
    sql::lookup,
    store::Session,
};

const LENGTH: std::ops::RangeInclusive<usize> = 8..=256;
/// Tries at one email in a window: from one address, and from all. The second is higher, so that a stranger cannot
/// easily lock someone out.
const TRIES: [i64; 2] = [5, 50];

/// Each hash takes 19 MB while it runs.
static HASHERS: Semaphore = Semaphore::const_new(2);
/// Checked against where there is no password, so that the answer takes as long.
static DECOY: LazyLock<String> = LazyLock::new(|| {
    Argon2::default().hash_password(secrets::random().as_bytes()).map(|hash| hash.to_string()).unwrap_or_default()
});

async fn off_thread<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let permit = HASHERS.acquire().await?;
    Ok(tokio::task::spawn_blocking(move || (job(), permit).0).await?)
}

/// A password that is fit to store.
pub struct Hashed(String);

impl Hashed {
    pub async fn new(password: &str) -> Result<Self> {
        if !LENGTH.contains(&password.chars().count()) {
            return Err(Error::invalid(format!(
                "A password must have {} to {} characters.",
                LENGTH.start(),
                LENGTH.end()
            )));
        }
        let password = password.to_owned();
        let hashed =
            off_thread(move || Argon2::default().hash_password(password.as_bytes()).map(|hash| hash.to_string()))
                .await?;
        hashed.map(Self).map_err(Error::internal)
    }

    /// Replaces the user's password, and [revokes](Access::revoke) what the old one may have led to.
    pub async fn store(&self, db: &Session, user_id: Uuid, keep: Keep) -> Result<Access> {
        refuse_service(db, user_id).await?;
        let access = Access::revoke(db, user_id, keep).await?;
        db.apply(PasswordRow::TABLE.insert([PasswordRow::user_id.set(user_id), PasswordRow::hash.set(&self.0)]))
            .await
            .map(|_| access)
    }
}

/// Ends all of the user's access, and gives the path of a link that sets their password once.
pub async fn reset(db: &Session, user_id: Uuid) -> Result<String> {
    let secret = secrets::random();
    refuse_service(db, user_id).await?;
    Access::revoke(db, user_id, Keep::Nothing).await?;
    TemporaryToken::PasswordLink.store(db, &secret, Some(user_id), "").await?;
    Ok(format!("/oauth/password?token={secret}"))
}

/// As [`reset`], when an admin asks for it in a browser.
pub async fn reset_by(db: &Session, admin: &Caller, user: Option<Caller>) -> Result<String> {
    if !admin.is_admin() {
        return Err(Error::forbidden("Only an admin may make a password link."));
    }
    let user = user.ok_or_else(|| Error::not_found("There is no such enabled user."))?;
    Access::of(admin).hold(db).await?;
    tracing::warn!(admin = %admin.id, user = %user.id, "made a password link");
    reset(db, user.id).await
}

/// The enabled user with this email and password. Whether the account exists changes neither the answer, the
/// time taken nor the throttling.
pub async fn check_password(engine: &Engine, email: &str, password: &str, address: &str) -> Result<Access> {
    let email = case::lower(email.trim()).replace('\0', " ");
    // A new password has counters of its own, so that a reset lifts a lock.
    let since = engine.store.reader().first(lookup(UserRow::revoked_at, [UserRow::email.eq(&email)])).await?;
    let account = format!("{} {email}", since.unwrap_or_default());
    let counters = [(format!("{address}\0{account}"), TRIES[0]), (account, TRIES[1])];
    guess(engine, &counters, verify(engine, email, password)).await
}

/// For someone who is signed in, and shows their password again.
pub async fn confirm_password(engine: &Engine, user: &Caller, password: &str, address: &str) -> Result<()> {
    match check_password(engine, &user.email, password, address).await {
        Err(error) if error.code() == Code::Unauthenticated => Err(Error::forbidden("Your current password is wrong.")),
        checked => checked.map(drop),
    }
}

async fn verify(engine: &Engine, email: String, password: &str) -> Result<Access> {
    let found = lookup(
        (UserRow::id, UserRow::revoked_at, PasswordRow::hash),
        [UserRow::email.eq(email), UserRow::disabled.is_false()],
    );
    let found =
        engine.store.reader().first(found.join(PasswordRow::TABLE, PasswordRow::user_id.equals(UserRow::id))).await?;
    let (access, hash) = found.map(|(user_id, revoked_at, hash)| (Access { user_id, revoked_at }, hash)).unzip();
    let password = password.to_owned();
    let is_right = off_thread(move || {
        let decoy = &*DECOY;
        PasswordHash::new(hash.as_ref().unwrap_or(decoy))
            .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
    });
    let access = is_right.await?.then_some(access).flatten();
    access.ok_or_else(|| Error::new(Code::Unauthenticated, "The email or the password is wrong."))
}

pub async fn has_password(db: &Session, user_id: Uuid) -> Result<bool> {
    Ok(db.first(lookup(PasswordRow::user_id, [PasswordRow::user_id.eq(user_id)])).await?.is_some())
}

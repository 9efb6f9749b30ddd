//! Passwords: hashed with Argon2id off the async threads, and tried only so often.

use std::sync::LazyLock;

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use chrono::{TimeDelta, Utc};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{
    Access, Keep,
    secrets::{self, Pass},
};
use crate::{Caller, Code, Error, Result, engine::Engine, store::Session};

const LENGTH: std::ops::RangeInclusive<usize> = 8..=256;
const WINDOW: TimeDelta = TimeDelta::minutes(15);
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
    let turn = HASHERS.acquire().await?;
    Ok(tokio::task::spawn_blocking(move || (job(), turn).0).await?)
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
        let access = Access::revoke(db, user_id, keep).await?;
        let insert = "INSERT INTO onefold_passwords (user_id, hash) VALUES ($1, $2)";
        db.run(insert, vec![user_id.into(), self.0.as_str().into()]).await.map(|_| access)
    }
}

/// Ends all of the user's access, and gives the path of a link that sets their password once.
pub async fn reset(db: &Session, user_id: Uuid) -> Result<String> {
    let secret = secrets::random();
    Access::revoke(db, user_id, Keep::Nothing).await?;
    Pass::PasswordLink.store(db, &secret, Some(user_id), "").await?;
    Ok(format!("/oauth/password?token={secret}"))
}

/// As [`reset`], when an admin asks for it in a browser.
pub async fn reset_by(db: &Session, admin: &Caller, user: Option<Caller>) -> Result<String> {
    if !admin.is_admin() {
        return Err(Error::forbidden("Only an admin may make a password link."));
    }
    let user = user.ok_or_else(|| Error::not_found("There is no such enabled user."))?;
    admin.access().hold(db).await?;
    tracing::warn!(admin = %admin.id, user = %user.id, "made a password link");
    reset(db, user.id).await
}

impl Engine {
    /// The enabled user with this email and password. Whether the account exists changes neither the answer, the
    /// time taken nor the throttling.
    pub(crate) async fn check_password(&self, email: &str, password: &str, address: &str) -> Result<Access> {
        let email = crate::case::lower(email.trim()).replace('\0', " ");
        let counters = [format!("{address} {email}"), email.clone()].map(|name| secrets::hash(&name));
        self.count_try(&counters).await?;

        let select = "SELECT u.id, u.revoked_at, p.hash FROM onefold_user u JOIN onefold_passwords p ON p.user_id = u.id WHERE u.email = $1 AND NOT u.disabled";
        let found = self.store.reader().one::<(Uuid, i64, String)>(select, vec![email.into()]).await?;
        let (access, hash) = found.map(|(user_id, revoked_at, hash)| (Access { user_id, revoked_at }, hash)).unzip();
        let password = password.to_owned();
        let is_right = off_thread(move || {
            let decoy = &*DECOY;
            PasswordHash::new(hash.as_ref().unwrap_or(decoy))
                .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
        });
        let access = is_right.await?.then_some(access).flatten();
        let access = access.ok_or_else(|| Error::new(Code::Unauthenticated, "The email or the password is wrong."))?;
        self.store.write("DELETE FROM onefold_tries WHERE name IN ($1, $2)", counters.map(Into::into).into()).await?;
        Ok(access)
    }

    /// Counts before the check, in the database, so that neither concurrent tries nor other replicas get more.
    async fn count_try(&self, counters: &[Vec<u8>; 2]) -> Result<()> {
        let count = "INSERT INTO onefold_tries AS t (name, count, expires_at) VALUES ($1, 1, $2) ON CONFLICT (name) DO UPDATE SET \
                     count = CASE WHEN t.expires_at > $3 THEN t.count + 1 ELSE 1 END, \
                     expires_at = CASE WHEN t.expires_at > $3 THEN t.expires_at ELSE $2 END RETURNING count";
        let (db, now) = (self.store.writer().await?, Utc::now());
        let mut is_over = false;
        for (name, most) in counters.iter().zip(TRIES) {
            is_over = is_over
                || db.one::<i64>(count, vec![name.clone().into(), (now + WINDOW).into(), now.into()]).await?
                    > Some(most);
        }
        db.commit().await?;
        if is_over {
            Err(Error::new(Code::RateLimited, format!("Too many tries. Wait up to {} minutes.", WINDOW.num_minutes())))
        } else {
            Ok(())
        }
    }
}

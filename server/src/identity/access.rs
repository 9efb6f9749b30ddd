//! Ends all of a user's access at once, and makes sure that work under way has not outlived it.

use std::time::{Duration, Instant};

use chrono::{SubsecRound, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::secrets::Pass;
use crate::{
    Caller, Code, Error, Result,
    engine::Engine,
    store::{Session, Store},
};

/// A user's access, as it was when something vouched for them. Each revocation starts a new one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub user_id: Uuid,
    /// The last revocation, in microseconds, or 0.
    #[serde(default)]
    pub revoked_at: i64,
}

/// What a revocation spares.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    GrantsAndTokens,
}

impl Access {
    /// Ends the user's password, sessions and links, and their grants, tokens and invitations unless those are kept.
    pub async fn revoke(db: &Session, user_id: Uuid, keep: Keep) -> Result<Self> {
        // First, since it waits for whoever holds the access, whose new credential must go too.
        let mark = "UPDATE onefold_user SET revoked_at = CASE WHEN revoked_at < $2 THEN $2 ELSE revoked_at + 1 END \
                    WHERE id = $1";
        db.run(mark, vec![user_id.into(), Utc::now().timestamp_micros().into()]).await?;
        Pass::end_every(db, user_id).await?;
        db.run("DELETE FROM onefold_passwords WHERE user_id = $1", vec![user_id.into()]).await?;
        if keep == Keep::Nothing {
            db.run("DELETE FROM onefold_credentials WHERE user_id = $1", vec![user_id.into()]).await?;
            let withdraw = "UPDATE onefold_invitation SET expires_at = $2 WHERE invited_by = $1 AND expires_at > $2";
            db.run(withdraw, vec![user_id.into(), Utc::now().trunc_subsecs(6).into()]).await?;
        }
        let revoked_at = db.one("SELECT revoked_at FROM onefold_user WHERE id = $1", vec![user_id.into()]).await?;
        Ok(Self { user_id, revoked_at: revoked_at.ok_or_else(|| Error::not_found("There is no such user."))? })
    }

    /// Keeps this access from being revoked until the transaction ends, or fails where it has been. Whatever makes a
    /// session, a password or a credential calls it first.
    pub async fn hold(self, db: &Session) -> Result<()> {
        let lock = "UPDATE onefold_user SET revoked_at = $2 WHERE id = $1 AND revoked_at = $2 AND NOT disabled";
        match db.run(lock, vec![self.user_id.into(), self.revoked_at.into()]).await? {
            0 => Err(Error::forbidden("Your access has ended. Sign in again.")),
            _ => Ok(()),
        }
    }
}

/// When a caller was looked up, by the clock and by [`Store::identity_epoch`].
#[derive(Clone, Copy, Debug)]
pub struct Verified(Instant, u64);

impl Verified {
    /// A change by another process takes effect within this time. One by this process does at once.
    const FOR: Duration = Duration::from_secs(1);

    pub fn now(store: &Store) -> Self {
        Self(Instant::now(), store.identity_epoch())
    }

    pub fn is_fresh(self, store: &Store) -> bool {
        self.1 == store.identity_epoch() && self.0.elapsed() < Self::FOR
    }
}

impl Engine {
    /// Fails where the caller has lost any right since they were verified. Work that has waited or lasted calls it
    /// before it goes on, and every write before it commits.
    pub(crate) async fn check_access(&self, caller: Option<&Caller>) -> Result<()> {
        let is_stale = |caller: &&Caller| caller.verified.is_some_and(|verified| !verified.is_fresh(&self.store));
        let Some(then) = caller.filter(is_stale) else { return Ok(()) };
        let Some(now) = Box::pin(self.caller_again(then.access(), &then.proof)).await? else {
            return Err(Error::new(Code::Unauthenticated, "Your access ended while this call was under way."));
        };
        let is_whole = now.scope >= then.scope
            && (now.tenant.is_none() || now.tenant == then.tenant)
            && now.email == then.email
            && then.roles.iter().all(|role| now.roles.contains(role))
            && then.memberships.iter().all(|(tenant, role)| {
                now.role_in(*tenant).is_some_and(|held| held == role || self.registry.roles.covers(held, role))
            });
        is_whole.then_some(()).ok_or_else(|| Error::forbidden("Your rights changed while this call was under way."))
    }
}

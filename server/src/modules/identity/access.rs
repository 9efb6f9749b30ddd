//! Ends all of a user's access at once, and makes sure that work under way has not outlived it.

use chrono::{SubsecRound, Utc};
use sea_orm::sea_query::{Expr, ExprTrait};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    tables::{CredentialRow, InvitationRow, OwnWebhookRow, PasswordRow, SubjectRow, UserRow},
    temporary::TemporaryToken,
};
use crate::{
    schema::{Caller, Error, Result},
    store::Session,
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
    pub fn of(caller: &Caller) -> Self {
        Self { user_id: caller.id, revoked_at: caller.revoked_at }
    }

    /// Ends the user's password, sessions and links, and their grants, tokens, invitations, webhooks and link to a provider unless those are kept.
    pub async fn revoke(db: &Session, user_id: Uuid, keep: Keep) -> Result<Self> {
        // First, since it waits for whoever holds the access, whose new credential must go too.
        let now = Utc::now().trunc_subsecs(6);
        let later = Expr::case(UserRow::revoked_at.lt(now.timestamp_micros()), now.timestamp_micros())
            .finally(UserRow::revoked_at.expr().add(1));
        let revoked_at = db
            .apply_returning(
                UserRow::TABLE.update([UserRow::revoked_at.set_to(later)], [UserRow::id.eq(user_id)]),
                UserRow::revoked_at,
            )
            .await?;
        TemporaryToken::end_every(db, user_id).await?;
        db.apply(PasswordRow::TABLE.delete([PasswordRow::user_id.eq(user_id)])).await?;
        if keep == Keep::Nothing {
            db.apply(CredentialRow::TABLE.delete([CredentialRow::user_id.eq(user_id)])).await?;
            db.apply(SubjectRow::TABLE.delete([SubjectRow::user_id.eq(user_id)])).await?;
            let open = [InvitationRow::invited_by.eq(user_id), InvitationRow::expires_at.gt(now)];
            db.apply(InvitationRow::TABLE.update([InvitationRow::expires_at.set(now)], open)).await?;
            let paused = OwnWebhookRow::paused.set("Its subscriber's access was reset.".to_owned());
            db.apply(OwnWebhookRow::TABLE.update([paused], [OwnWebhookRow::user_id.eq(user_id)])).await?;
        }
        Ok(Self { user_id, revoked_at: revoked_at.ok_or_else(|| Error::not_found("There is no such user."))? })
    }

    /// Keeps this access from being revoked until the transaction ends, or fails where it has been. Whatever makes a
    /// session, a password or a credential calls it first.
    pub async fn hold(self, db: &Session) -> Result<()> {
        let unchanged =
            [UserRow::id.eq(self.user_id), UserRow::revoked_at.eq(self.revoked_at), UserRow::disabled.is_false()];
        match db.apply(UserRow::TABLE.update([UserRow::revoked_at.set(self.revoked_at)], unchanged)).await? {
            0 => Err(Error::forbidden("Your access has ended. Sign in again.")),
            _ => Ok(()),
        }
    }
}

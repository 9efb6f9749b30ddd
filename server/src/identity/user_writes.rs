//! What follows from a write to a user, by whichever path it is made.

use uuid::Uuid;

use super::{Access, Keep, secrets::Pass};
use crate::{
    Cx, Error, Result, User,
    model::from_record,
    registry::{ADMIN, Record},
};

impl User {
    fn is_enabled(&self) -> bool {
        self.disabled != Some(true)
    }

    fn is_working_admin(&self) -> bool {
        self.is_enabled() && self.roles.iter().flatten().any(|role| role == ADMIN)
    }
}

impl Cx {
    /// Gives whether an admin is gone, so that the change must [leave another](Cx::check_an_admin_remains).
    pub(crate) async fn follow_user(&self, old: &Record, new: Option<&Record>) -> Result<bool> {
        let (old, new): (User, Option<User>) = (from_record(old.clone())?, new.cloned().map(from_record).transpose()?);
        match &new {
            Some(new) if old.is_enabled() && !new.is_enabled() => {
                Access::revoke(self.db(), new.id, Keep::Nothing).await?;
            }
            // A session or a link was given to one email, and must not outlast it.
            Some(new) if old.email != new.email => Pass::end_every(self.db(), new.id).await?,
            _ => {}
        }
        Ok(old.is_working_admin() && !new.is_some_and(|new| new.is_working_admin()))
    }

    pub(crate) async fn check_an_admin_remains(&self) -> Result<()> {
        // Of two admins who demote each other, the second sees what the first has done.
        self.db().take_turns(Uuid::nil()).await?;
        let any = "SELECT id FROM onefold_user WHERE NOT disabled AND roles LIKE $1 LIMIT 1";
        match self.db().one::<Uuid>(any, vec![format!("%\"{ADMIN}\"%").into()]).await? {
            Some(_) => Ok(()),
            None => Err(Error::conflict("This would leave no admin. Make another user an admin first.")),
        }
    }
}

/// What does not come back when an undo takes a user from `now` to `earlier`.
pub fn lost_for_good(now: Option<&Record>, earlier: &Record) -> Result<Option<String>> {
    let (now, earlier): (Option<User>, User) =
        (now.cloned().map(from_record).transpose()?, from_record(earlier.clone())?);
    let lost = match now {
        None => "password, connected clients, tokens and runs",
        Some(now) if !now.is_enabled() && earlier.is_enabled() => "password, connected clients and tokens",
        Some(_) => return Ok(None),
    };
    Ok(Some(format!("The {lost} of {} do not come back. Give them a password link.", earlier.email)))
}

//! What follows from a write to a user, by whichever path it is made.

use onefold_macros::boxed;
use sea_orm::sea_query::ExprTrait;
use uuid::Uuid;

use super::{
    access::{Access, Keep},
    module::Identity,
    services::{DECLARED, is_service},
    tables::{SubjectRow, UserRow},
    temporary::TemporaryToken,
    users::User,
};
use crate::{
    engine::{Entity as _, Observer, Work, from_record},
    schema::{ADMIN, Entity, Error, Record, Result, Scope},
    sql::lookup,
};

impl User {
    fn is_enabled(&self) -> bool {
        self.disabled != Some(true)
    }

    fn is_working_admin(&self) -> bool {
        self.is_enabled() && self.roles.iter().flatten().any(|role| role == ADMIN)
    }
}

impl Observer for Identity {
    fn observes(&self, entity: &Entity) -> bool {
        entity.builtin && entity.name == User::__NAME
    }

    #[boxed]
    async fn on_write(&self, work: &Work, old: Option<&Record>, new: Option<&Record>) -> Result<()> {
        let Some(old) = old else { return Ok(()) };
        let (old, new): (User, Option<User>) = (from_record(old.clone())?, new.cloned().map(from_record).transpose()?);
        match &new {
            Some(new) if old.email != new.email && (is_service(&old.email) || is_service(&new.email)) => {
                return Err(Error::field("email", "Cannot be changed to or from that of a program's account."));
            }
            None if old.email.ends_with(DECLARED) => {
                return Err(Error::conflict(
                    "The application acts as this user, whose runs would go with it. Disable it to stop them.",
                ));
            }
            Some(new) if old.is_enabled() && !new.is_enabled() => {
                Access::revoke(work.db(), new.id, Keep::Nothing).await?;
            }
            // A session or a link was given to one email, and must not outlast it.
            Some(new) if old.email != new.email => {
                TemporaryToken::end_every(work.db(), new.id).await?;
                work.db().apply(SubjectRow::TABLE.delete([SubjectRow::user_id.eq(new.id)])).await?;
            }
            _ => {}
        }
        if old.is_working_admin() && !new.is_some_and(|new| new.is_working_admin()) {
            work.check_last("admins".into(), check_an_admin_remains);
        }
        Ok(())
    }

    fn check_undo(&self, work: &Work) -> Result<()> {
        work.user()?.need(Scope::Delete).and(work.user()?.need_all_tenants())
    }

    fn on_undo(&self, work: &Work, now: Option<&Record>, earlier: &Record) -> Result<()> {
        let (now, earlier): (Option<User>, User) =
            (now.cloned().map(from_record).transpose()?, from_record(earlier.clone())?);
        let lost = match now {
            None => "password, connected clients, tokens and runs",
            Some(now) if !now.is_enabled() && earlier.is_enabled() => "password, connected clients and tokens",
            Some(_) => return Ok(()),
        };
        work.add_note(format!("The {lost} of {} do not come back. Give them a password link.", earlier.email));
        Ok(())
    }
}

async fn check_an_admin_remains(work: Work) -> Result<()> {
    // Of two admins who demote each other, the second sees what the first has done.
    work.db().lock_id(Uuid::nil()).await?;
    let admins = [UserRow::disabled.is_false(), UserRow::roles.expr().like(format!("%\"{ADMIN}\"%"))];
    let any = work.db().all(lookup(UserRow::email, admins)).await?.into_iter().find(|email| !is_service(email));
    any.map(drop).ok_or_else(|| Error::conflict("This would leave no admin. Make another user an admin first."))
}

//! What must follow a write on every path. Hooks will not do, since an undo runs none.

use super::Cx;
use crate::{Entity as _, Membership, Result, User, model::from_record, registry::Record};

/// What is checked once the change is complete.
#[derive(Default)]
pub(super) struct Pending {
    lost_admin: bool,
    former_memberships: Vec<Membership>,
}

impl Cx {
    /// Runs after each statement that changes a record.
    pub(super) async fn follow(&self, old: Option<&Record>, new: Option<&Record>) -> Result<()> {
        self.used(new);
        self.hold_files(old, new).await?;
        let Some(old) = old.filter(|old| old.entity.builtin) else { return Ok(()) };
        if old.entity.name == User::__NAME && Box::pin(self.follow_user(old, new)).await? {
            self.ledger().pending.lost_admin = true;
        } else if old.entity.name == Membership::__NAME {
            self.ledger().pending.former_memberships.push(from_record(old.clone())?);
        }
        Ok(())
    }

    /// Runs when a change has made its last write, before it is shown or committed.
    pub(crate) async fn settle(&self) -> Result<()> {
        loop {
            let jobs = std::mem::take(&mut self.ledger().before_commit);
            if jobs.is_empty() {
                break;
            }
            for job in jobs.into_values() {
                self.unless_doomed(self.engine().keyring.lend(job(self.call.clone())).await)?;
            }
        }
        let Pending { lost_admin, former_memberships } = std::mem::take(&mut self.ledger().pending);
        if lost_admin {
            self.check_an_admin_remains().await?;
        }
        if !former_memberships.is_empty() {
            Box::pin(self.follow_departures(former_memberships)).await?;
        }
        Ok(())
    }
}

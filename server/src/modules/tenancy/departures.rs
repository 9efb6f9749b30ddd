//! What follows when a member leaves a tenant or loses a role, by whichever path.

use onefold_macros::boxed;
use uuid::Uuid;

use super::{
    entities::{Invitation, Membership, Tenant},
    invitations::erase_invitations_to,
};
use crate::{
    engine::{Cx, Entity as _, Module, Observer, Work, from_record},
    modules::identity::User,
    schema::{Entity, Error, Record, Result, spelling},
};

pub struct Tenancy;

impl Module for Tenancy {
    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }
}

impl Observer for Tenancy {
    fn observes(&self, entity: &Entity) -> bool {
        entity.builtin && entity.name == Membership::__NAME
    }

    #[boxed]
    async fn on_write(&self, work: &Work, old: Option<&Record>, _: Option<&Record>) -> Result<()> {
        if let Some(former) = old.cloned().map(from_record::<Membership>).transpose()? {
            // At the end of the change, which may have made another owner, or removed the tenant too.
            let name = format!("tenant {} {} {}", former.tenant_id, former.user_id, former.role);
            work.check_last(name, |work| follow_departure(work.derived().typed(), former));
        }
        Ok(())
    }

    #[boxed]
    async fn on_purge(&self, work: &Work, record: &Record, _: &[Uuid]) -> Result<()> {
        let is_user = record.entity.builtin && record.entity.name == User::__NAME;
        if is_user { Box::pin(erase_invitations_to(work, record)).await } else { Ok(()) }
    }
}

async fn follow_departure(cx: Cx, Membership { tenant_id, user_id, role, .. }: Membership) -> Result<()> {
    let members = || Membership::TENANT_ID.eq(tenant_id);
    if cx.find(members().and(Membership::USER_ID.eq(user_id))).first().await?.is_none() {
        for invitation in cx.find(Invitation::TENANT_ID.eq(tenant_id).and(Invitation::INVITED_BY.eq(user_id))).await? {
            cx.delete::<Invitation>(invitation.id).await?;
        }
    }
    if cx.work.view().registry.roles.owner() != Some(&role) {
        return Ok(());
    }
    cx.work.db().lock_id(tenant_id).await?;
    match cx.find(Tenant::ID.eq(tenant_id)).first().await? {
        Some(tenant) if cx.find(members().and(Membership::ROLE.eq(&role))).first().await?.is_none() => {
            Err(Error::conflict(format!(
                "This is the last {role} of {:?}. Give it another {role} first.",
                spelling::excerpt(&tenant.name)
            )))
        }
        _ => Ok(()),
    }
}

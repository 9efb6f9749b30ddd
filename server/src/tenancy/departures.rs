//! What follows when a member leaves a tenant or loses a role, by whichever path.

use uuid::Uuid;

use super::{Invitation, Membership, Tenant};
use crate::{Cx, Error, Result};

impl Cx {
    /// Takes the memberships as they were. It runs at the end of the change, which may have made another owner, or
    /// removed the tenant too.
    pub(crate) async fn follow_departures(&self, mut former: Vec<Membership>) -> Result<()> {
        let (cx, owner) = (self.derived(), self.view().registry.roles.owner().unwrap_or_default());
        // Locks are taken in one order.
        former.sort_by_key(|membership| membership.tenant_id);
        for Membership { tenant_id, user_id, role, .. } in former {
            let members = || Membership::TENANT_ID.eq(tenant_id);
            if cx.find(members().and(Membership::USER_ID.eq(user_id))).first().await?.is_none() {
                let offers = Invitation::TENANT_ID.eq(tenant_id).and(Invitation::INVITED_BY.eq(user_id));
                for invitation in cx.find(offers).await? {
                    cx.delete::<Invitation>(invitation.id).await?;
                }
            }
            if role == owner {
                cx.check_an_owner_remains(tenant_id, owner).await?;
            }
        }
        Ok(())
    }

    async fn check_an_owner_remains(&self, tenant_id: Uuid, owner: &str) -> Result<()> {
        self.db().take_turns(tenant_id).await?;
        let owners = Membership::TENANT_ID.eq(tenant_id).and(Membership::ROLE.eq(owner));
        match self.find(Tenant::ID.eq(tenant_id)).first().await? {
            Some(tenant) if self.find(owners).first().await?.is_none() => Err(Error::conflict(format!(
                "The last {owner} cannot leave {:?}. Give it another {owner} first.",
                crate::spelling::excerpt(&tenant.name)
            ))),
            _ => Ok(()),
        }
    }
}

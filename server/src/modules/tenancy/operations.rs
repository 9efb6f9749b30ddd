//! The operations that make tenants and change who is in them. Each locks the tenant first, so that checks such
//! as "the last owner stays" hold under concurrent calls.

use chrono::TimeDelta;
use onefold_macros::{input, operation, output};
use uuid::Uuid;

use super::{
    entities::{Invitation, Membership, NewInvitation, NewMembership, NewTenant, Tenant, check_role},
    inviting::mail_invitation,
};
use crate::{
    engine::{Cx, default_tenant},
    modules::identity::User,
    schema::{ADMIN, Code, Error, Reach, Result, Timestamp, case, limits},
};

const INVITATION_LASTS: TimeDelta = TimeDelta::days(7);

pub fn owner(cx: &Cx) -> Result<&'static str> {
    cx.work.view().registry.roles.owner().ok_or_else(|| Error::internal("there are no tenant roles"))
}

/// Locks one of the caller's tenants, and gives its id with their role in it as it is now. An admin acts as an owner.
pub async fn enter(cx: &Cx, tenant_id: Option<Uuid>) -> Result<(Uuid, String)> {
    let caller = cx.user()?;
    let tenant_id = tenant_id.map_or_else(|| default_tenant(&cx.work), Ok)?;
    cx.get::<Tenant>(tenant_id).await?;
    let role = if caller.is_admin() {
        Some(owner(cx)?.to_owned())
    } else {
        membership(cx, tenant_id, caller.id).await?.map(|own| own.role)
    };
    Ok((tenant_id, role.ok_or_else(|| Error::forbidden("You are no longer a member of this tenant."))?))
}

pub async fn membership(cx: &Cx, tenant_id: Uuid, user_id: Uuid) -> Result<Option<Membership>> {
    cx.work
        .system()
        .typed()
        .find(Membership::TENANT_ID.eq(tenant_id).and(Membership::USER_ID.eq(user_id)))
        .first()
        .await
}

/// Whether someone who holds `own` may give or withdraw an offer of `role`.
fn may_offer(cx: &Cx, own: &str, role: &str) -> bool {
    let roles = &cx.work.view().registry.roles;
    roles.get(own).is_some_and(|own| own.reach == Reach::Staff) && roles.covers(own, role)
}

#[output]
pub struct OwnTenant {
    id: Uuid,
    name: String,
    /// The caller's role; null for an admin who is not a member.
    role: Option<String>,
}

#[output]
pub struct OwnInvitation {
    invitation_id: Uuid,
    tenant_name: String,
    role: String,
    /// The email of the user who made the offer.
    invited_by: String,
    expires_at: Timestamp,
}

#[output]
pub struct OwnTenants {
    tenants: Vec<OwnTenant>,
    /// Open invitations to the caller.
    invitations: Vec<OwnInvitation>,
    /// Present where there are more invitations than the newest 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<bool>,
}

/// List your tenants, with your role in each, and your open invitations.
#[operation(access = signed_in, read_only, route = "GET /api/v1/tenants")]
async fn list_tenants(cx: &Cx) -> Result<OwnTenants> {
    let (caller, system) = (cx.user()?, cx.work.system().typed());
    let mut tenants = Vec::new();
    for some in caller.memberships.chunks(limits::PAGE) {
        let own = Tenant::ID.is_in(some.iter().map(|(id, _)| *id));
        tenants.extend(cx.find(own).await?);
    }
    tenants.sort_by(|a, b| a.name.cmp(&b.name));
    let tenants = tenants.into_iter().map(|Tenant { id, name, .. }| OwnTenant {
        id,
        name,
        role: caller.role_in(id).map(str::to_owned),
    });

    let open = Invitation::EMAIL.eq(&caller.email).and(Invitation::EXPIRES_AT.gt(cx.now()));
    let open = caller.tenant.into_iter().fold(open, |open, only| open.and(Invitation::TENANT_ID.eq(only)));
    let mut open = system.find(open).sort(Invitation::CREATED_AT.desc()).limit(101).await?;
    let truncated = (open.len() > 100).then_some(true);
    open.truncate(100);
    let inviting = system.find(Tenant::ID.is_in(open.iter().map(|invitation| invitation.tenant_id))).await?;
    let senders = system.find(User::ID.is_in(open.iter().map(|invitation| invitation.invited_by))).await?;
    let invitations =
        open.into_iter().filter_map(|Invitation { id, tenant_id, role, invited_by, expires_at, .. }| {
            let invited_by = senders.iter().find(|sender| sender.id == invited_by)?.email.clone();
            let tenant_name = inviting.iter().find(|tenant| tenant.id == tenant_id)?.name.clone();
            Some(OwnInvitation { invitation_id: id, tenant_name, role, invited_by, expires_at })
        });
    Ok(OwnTenants { tenants: tenants.collect(), invitations: invitations.collect(), truncated })
}

#[input]
pub struct CreateTenant {
    #[field(len = 1..=200)]
    name: String,
}

/// Create a tenant, with you as its owner.
#[operation(access = signed_in)]
async fn create_tenant(cx: &Cx, input: CreateTenant) -> Result<Tenant> {
    cx.user()?.need_all_tenants()?;
    let system = cx.work.system().typed();
    let tenant = system.create(NewTenant::new(input.name)).await?;
    system
        .create(NewMembership { tenant_id: Some(tenant.id), ..NewMembership::new(cx.user()?.id, owner(cx)?) })
        .await?;
    cx.work.set_own_role(tenant.id, Some(owner(cx)?));
    Ok(tenant)
}

#[input]
pub struct InviteMember {
    /// Needed if you have several.
    #[field(references = Tenant)]
    tenant_id: Option<Uuid>,
    #[field(email)]
    email: String,
    /// A tenant role, no higher than your own.
    role: String,
}

/// Invite an email into a tenant for seven days, by mail and in their list_tenants.
#[operation(access = staff, undo = never)]
async fn invite_member(cx: &Cx, input: InviteMember) -> Result<Invitation> {
    let ((tenant_id, own), system) = (enter(cx, input.tenant_id).await?, cx.work.system().typed());
    check_role(cx, &input.role)?;
    if !may_offer(cx, &own, &input.role) {
        return Err(Error::forbidden(format!("As {own} of this tenant you may not offer the role {}.", input.role)));
    }
    let email = case::lower(&input.email);
    let user = system.find(User::EMAIL.eq(&email)).first().await?;
    if let Some(user) = &user
        && membership(cx, tenant_id, user.id).await?.is_some()
    {
        return Err(Error::conflict("This user is a member already."));
    }
    let earlier = Invitation::TENANT_ID.eq(tenant_id).and(Invitation::EMAIL.eq(&email));
    if let Some(earlier) = system.find(earlier).first().await?
        && !stands(&system, &earlier).await?
    {
        system.delete::<Invitation>(earlier.id).await?;
    }
    let new = NewInvitation::new(email, input.role, cx.now() + INVITATION_LASTS);
    let invitation = system.create(NewInvitation { tenant_id: Some(tenant_id), ..new }).await?;
    mail_invitation(&cx.work, &invitation, user.is_some()).await.map(|()| invitation)
}

#[input]
pub struct WhichInvitation {
    #[field(references = Invitation)]
    invitation_id: Uuid,
}

fn no_invitation(id: Uuid) -> Error {
    Error::not_found(format!("No invitation has the id {id}."))
}

/// An offer is worth no more than its maker's present role.
async fn stands(system: &Cx, invitation: &Invitation) -> Result<bool> {
    let inviter = system.get::<User>(invitation.invited_by).await?;
    let is_admin = inviter.roles.iter().flatten().any(|role| role == ADMIN);
    let role = membership(system, invitation.tenant_id, inviter.id).await?.map(|membership| membership.role);
    Ok((is_admin || role.is_some_and(|role| may_offer(system, &role, &invitation.role)))
        && inviter.disabled == Some(false)
        && invitation.expires_at > system.now())
}

/// Decline an invitation to you.
#[operation(access = signed_in, undo = never, rest_only)]
async fn decline_invitation(cx: &Cx, input: WhichInvitation) -> Result<()> {
    let (caller, system, id) = (cx.user()?, cx.work.system().typed(), input.invitation_id);
    caller.need_all_tenants()?;
    let own = system.find(Invitation::ID.eq(id).and(Invitation::EMAIL.eq(&caller.email))).first().await?;
    system.delete::<Invitation>(own.ok_or_else(|| no_invitation(id))?.id).await
}

/// Accept an invitation, and join its tenant.
#[operation(access = signed_in, undo = never)]
async fn accept_invitation(cx: &Cx, input: WhichInvitation) -> Result<Membership> {
    let (caller, system, id) = (cx.user()?, cx.work.system().typed(), input.invitation_id);
    caller.need_all_tenants()?;
    let own = || system.find(Invitation::ID.eq(id).and(Invitation::EMAIL.eq(&caller.email))).first();
    system.get::<Tenant>(own().await?.ok_or_else(|| no_invitation(id))?.tenant_id).await?;
    let invitation = own().await?.ok_or_else(|| no_invitation(id))?;

    if !stands(&system, &invitation).await? {
        return Err(Error::conflict("This invitation has expired. Ask for a new one."));
    }
    let joined = system
        .create(NewMembership {
            tenant_id: Some(invitation.tenant_id),
            ..NewMembership::new(caller.id, invitation.role)
        })
        .await;
    let joined = joined.map_err(|error| {
        if error.code() == Code::Conflict { Error::conflict("You are a member already.") } else { error }
    })?;
    system.delete::<Invitation>(id).await?;
    cx.work.set_own_role(joined.tenant_id, Some(&joined.role));
    Ok(joined)
}

/// Withdraw an open invitation.
#[operation(access = staff, undo = never, destructive, idempotent)]
async fn revoke_invitation(cx: &Cx, input: WhichInvitation) -> Result<()> {
    let id = input.invitation_id;
    let invitation = cx.find(Invitation::ID.eq(id)).first().await?.ok_or_else(|| no_invitation(id))?;
    let (_, own) = enter(cx, Some(invitation.tenant_id)).await?;
    if !may_offer(cx, &own, &invitation.role) && own != owner(cx)? {
        return Err(Error::forbidden(format!(
            "As {own} of this tenant you may not withdraw an offer of {}.",
            invitation.role
        )));
    }
    cx.work.system().typed().delete::<Invitation>(id).await
}

#[input]
pub struct RemoveMember {
    /// Needed if you have several.
    #[field(references = Tenant)]
    tenant_id: Option<Uuid>,
    #[field(references = crate::modules::identity::User)]
    user_id: Uuid,
}

/// Take a user out of a tenant: yourself, someone of a lower role, or as an owner anyone. The last owner must stay.
#[operation(access = member, destructive, idempotent)]
async fn remove_member(cx: &Cx, input: RemoveMember) -> Result<()> {
    let ((tenant_id, own), system, owner) = (enter(cx, input.tenant_id).await?, cx.work.system().typed(), owner(cx)?);
    let leaving =
        cx.find(Membership::TENANT_ID.eq(tenant_id).and(Membership::USER_ID.eq(input.user_id))).first().await?;
    let leaving = leaving
        .ok_or_else(|| Error::not_found(format!("No member of this tenant has the user_id {}.", input.user_id)))?;
    let outranks = own == owner || (may_offer(cx, &own, &leaving.role) && own != leaving.role);
    if leaving.user_id != cx.user()?.id && !outranks {
        return Err(Error::forbidden(format!(
            "As {own} of this tenant you may not remove someone who is {}.",
            leaving.role
        )));
    }
    system.delete::<Membership>(leaving.id).await?;
    if leaving.user_id == cx.user()?.id {
        cx.work.set_own_role(tenant_id, None);
    }
    Ok(())
}

//! What only a tenant's owner does. These are no tools, which keeps the listing that models read short.

use onefold_macros::{input, operation};
use sea_orm::sea_query::LockType;
use uuid::Uuid;

use super::{
    entities::{Membership, MembershipPatch, Tenant, TenantPatch},
    operations::{enter, membership, owner},
};
use crate::{
    engine::{self, Cx, Deleted, Entity as _, fetch_records, lock_one},
    schema::{Action, Error, OnDelete, Result, Value},
    sql::{Change, Cond, Select},
};

async fn enter_as_owner(cx: &Cx, tenant_id: Option<Uuid>) -> Result<Uuid> {
    let ((tenant_id, own), owner) = (enter(cx, tenant_id).await?, owner(cx)?);
    if own == owner {
        Ok(tenant_id)
    } else {
        Err(Error::forbidden(format!("This takes the role {owner} in the tenant.")))
    }
}

#[input]
pub struct ChangeRole {
    /// Needed if you have several.
    #[field(references = Tenant)]
    tenant_id: Option<Uuid>,
    #[field(references = crate::modules::identity::User)]
    user_id: Uuid,
    /// A tenant role.
    role: String,
}

/// Give a member of your tenant another role. The last owner must stay one.
#[operation(access = staff, idempotent, rest_only)]
async fn change_role(cx: &Cx, ChangeRole { tenant_id, user_id, role }: ChangeRole) -> Result<Membership> {
    let tenant_id = enter_as_owner(cx, tenant_id).await?;
    let member = membership(cx, tenant_id, user_id).await?;
    let member =
        member.ok_or_else(|| Error::not_found(format!("No member of this tenant has the user_id {user_id}.")))?;
    let patch = MembershipPatch { role: Some(role) };
    let member = cx.work.system().typed().update(member.id, patch).await?;
    if user_id == cx.user()?.id {
        cx.work.set_own_role(tenant_id, Some(&member.role));
    }
    Ok(member)
}

#[input]
pub struct RenameTenant {
    /// Needed if you have several.
    #[field(references = Tenant)]
    tenant_id: Option<Uuid>,
    #[field(len = 1..=200)]
    name: String,
}

/// Give your tenant another name.
#[operation(access = staff, idempotent, rest_only)]
async fn rename_tenant(cx: &Cx, input: RenameTenant) -> Result<Tenant> {
    let patch = TenantPatch { name: Some(input.name) };
    cx.work.system().typed().update(enter_as_owner(cx, input.tenant_id).await?, patch).await
}

#[input]
pub struct CloseTenant {
    #[field(references = Tenant)]
    tenant_id: Uuid,
}

/// Delete your tenant with all its records. Nothing goes to the bin, and only an admin can undo it.
#[operation(access = staff, destructive, rest_only, timeout_secs = 60)]
async fn close_tenant(cx: &Cx, input: CloseTenant) -> Result<()> {
    let (work, view) = (&cx.work, cx.work.view());
    let id = Value::Uuid(enter_as_owner(cx, Some(input.tenant_id)).await?);
    // The lock comes first, so that no record is added after the check.
    let tenants = view.entity(Tenant::__NAME)?;
    let tenant = lock_one(work, tenants, &vec![id.clone()], Deleted::Exclude, LockType::Update, None).await?;
    for entity in view.registry.entities.iter().filter(|entity| entity.tenanted && !entity.builtin) {
        let cascades = view.registry.references(entity).filter(|hop| {
            let reference = hop.here.reference.as_ref();
            hop.target.tenanted
                && hop.target.name != entity.name
                && reference.is_some_and(|each| each.on_delete == OnDelete::Cascade)
        });
        let may_go =
            cascades.map(|hop| Cond::Present(hop.here)).chain([view.rows(entity, Action::Delete, Change::Still)]);
        let own = Cond::all(entity.tenant_field().map(|field| Cond::same(field, &id)));
        if !fetch_records(work, &Select::keys(entity, own.and(Cond::any(may_go).negate())).limit(1)).await?.is_empty() {
            let kind =
                if view.may(entity, Action::Read) { format!("{} records", entity.name) } else { "records".into() };
            return Err(Error::forbidden(format!("This tenant has {kind} that you may not delete.")));
        }
    }
    engine::delete_tenant(&work.system(), tenant).await.map(drop)
}

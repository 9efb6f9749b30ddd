//! Names the users whom a person meets in records and in the audit, but whose own records they may not read.

use std::collections::{HashMap, HashSet};

use sea_orm::sea_query::ExprTrait;
use uuid::Uuid;

use crate::{
    engine::{AuditRow, Entity as _, Work},
    modules::{
        identity::{MembershipRow, User, is_service},
        tenancy::Membership,
    },
    schema::{Reach, Result},
    sql::{Sql, lookup},
};

/// Colleagues go by their email. Staff whom the person deals with go by their name alone. Others are left out.
pub async fn names_of(work: &Work, ids: Vec<Uuid>) -> Result<HashMap<Uuid, String>> {
    let (caller, view) = (work.user()?, work.view());
    let is_staff = |role: &str| view.registry.roles.get(role).is_some_and(|role| role.reach == Reach::Staff);
    let staff_roles: Vec<_> = view.registry.roles.tenant().into_iter().filter(|role| is_staff(role)).collect();
    let tenants = || caller.memberships.iter().map(|(tenant, _)| *tenant).collect::<Vec<_>>();
    let own = MembershipRow::tenant_id.is_in(tenants());
    let members =
        lookup((MembershipRow::user_id, MembershipRow::role), [own, MembershipRow::user_id.is_in(ids.clone())]);
    let staff: HashSet<_> =
        work.db().all(members).await?.into_iter().filter_map(|(id, role)| is_staff(&role).then_some(id)).collect();
    let mut names = HashMap::new();
    for user in work.system().typed().find(User::ID.is_in(ids)).await? {
        let has_role = user.roles.iter().flatten().next().is_some();
        if (has_role && !caller.roles.is_empty())
            || is_service(&user.email)
            || was_member(work, user.id, view.staff_tenants(), &[]).await?
        {
            names.insert(user.id, user.email);
        } else if has_role || staff.contains(&user.id) || was_member(work, user.id, tenants(), &staff_roles).await? {
            let name = user.name.filter(|name| !name.trim().is_empty());
            names.insert(user.id, name.unwrap_or_else(|| "A member of staff".into()));
        }
    }
    Ok(names)
}

/// Whether the audit has the user's departure from one of these tenants, and from one of these roles if any are named.
async fn was_member(work: &Work, user: Uuid, tenants: Vec<Uuid>, roles: &[&str]) -> Result<bool> {
    if tenants.is_empty() {
        return Ok(false);
    }
    let held = roles.iter().map(|role| AuditRow::before.expr().like(format!("%\"role\":\"{role}\"%")));
    let departure = Sql::all(vec![
        AuditRow::entity.eq(Membership::__NAME),
        AuditRow::tenant_id.is_in(tenants),
        AuditRow::before.expr().like(format!("%{user}%")),
        Sql::any(held.chain(roles.is_empty().then(|| true.into())).collect()),
    ]);
    Ok(work.db().first(lookup(AuditRow::seq, [departure]).limit(1)).await?.is_some())
}

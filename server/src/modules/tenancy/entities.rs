//! The built-in entities of tenancy.

use onefold_macros::entity;
use uuid::Uuid;

use crate::{
    engine::{Cx, Hooks, Write},
    modules::identity::{MembershipRow, User},
    schema::{Error, Result, Timestamp, spelling},
    sql::{Table, lookup, table},
    store::Session,
};

/// An organisation whose records are kept apart from all others.
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let tenant = cx.create(onefold::NewTenant::new("Acme")).await?;
/// # Ok(()) }
/// ```
#[entity(__builtin, hooks)]
#[access(read = member)]
pub struct Tenant {
    /// The tenant's id.
    #[field(key)]
    pub id: Uuid,
    /// What its members call it.
    #[field(len = 1..=200, label, search)]
    pub name: String,
}

impl Hooks for Tenant {
    async fn before_write(_: &Cx, write: &mut Write<Self>) -> Result<()> {
        let named = write.new.as_ref().filter(|new| write.old.as_ref().is_none_or(|old| old.name != new.name));
        match named.is_some_and(|tenant| {
            tenant
                .name
                .chars()
                .all(|sign| sign.is_whitespace() || matches!(sign, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'))
        }) {
            true => Err(Error::field("name", "Must have more than spaces.")),
            false => Ok(()),
        }
    }
}

/// A user's role in a tenant.
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let mine = cx.find(onefold::Membership::USER_ID.eq(cx.user()?.id)).await?;
/// # Ok(()) }
/// ```
#[entity(__builtin, tenant, hooks)]
#[access(read = staff || user_id == caller.id)]
pub struct Membership {
    /// The membership's id.
    #[field(key)]
    pub id: Uuid,
    /// The member.
    #[field(references = User, inverse = memberships, on_delete = cascade, unique, immutable)]
    pub user_id: Uuid,
    /// A tenant role.
    pub role: String,
}

impl Hooks for Membership {
    async fn before_write(cx: &Cx, write: &mut Write<Self>) -> Result<()> {
        write.new.as_ref().map_or(Ok(()), |membership| check_role(cx, &membership.role))
    }
}

pub fn check_role(cx: &Cx, role: &str) -> Result<()> {
    let roles = cx.work.view().registry.roles.tenant();
    if roles.contains(&role) {
        Ok(())
    } else {
        Err(Error::field("role", spelling::unknown("tenant role", role, &roles)))
    }
}

/// An open offer of a role in a tenant, to whoever signs in with an email.
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let open = cx.find(onefold::Invitation::EXPIRES_AT.gt(cx.now())).await?;
/// # Ok(()) }
/// ```
#[entity(__builtin, tenant)]
#[access(read = staff, write = never)]
pub struct Invitation {
    /// The invitation's id.
    #[field(key)]
    pub id: Uuid,
    /// In lower case.
    #[field(email, len = ..=254, unique, label)]
    pub email: String,
    /// The tenant role on offer.
    pub role: String,
    /// The user who made the offer.
    #[field(references = User, relation = inviter, on_delete = cascade, set = caller.id)]
    pub invited_by: Uuid,
    /// When the offer expires.
    pub expires_at: Timestamp,
}

table!(TenantRow = Table::new("onefold_tenant"), { id: Uuid, name: String });

pub async fn tenant_names(db: &Session, member: Uuid) -> Result<Vec<(Uuid, String)>> {
    let own = TenantRow::id.is_among(lookup(MembershipRow::tenant_id, [MembershipRow::user_id.eq(member)]));
    db.all(lookup((TenantRow::id, TenantRow::name), [own]).ascending(TenantRow::name)).await
}

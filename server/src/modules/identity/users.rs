//! The built-in user entity.

use onefold_macros::entity;
use uuid::Uuid;

use crate::{
    engine::{Cx, Hooks, Write},
    schema::{Error, Result, Scope, case, spelling},
};

/// A person who can sign in.
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let me: User = cx.get(cx.user()?.id).await?;
/// # Ok(()) }
/// ```
#[entity(__builtin, hooks)]
#[access(read = id == caller.id || memberships.some(staff))]
pub struct User {
    /// The user's id.
    #[field(key)]
    pub id: Uuid,
    /// Verified, and kept in lower case.
    #[field(email, len = ..=254, unique, label, search)]
    pub email: String,
    /// What to call them.
    #[field(len = ..=200, search)]
    pub name: Option<String>,
    /// Global roles.
    #[field(default = Vec::new(), read = id == caller.id, write = role(admin))]
    pub roles: Vec<String>,
    /// Disabling a user ends their password, sessions, grants and tokens.
    #[field(default = false, read = id == caller.id, write = role(admin))]
    pub disabled: bool,
}

impl Hooks for User {
    async fn before_write(cx: &Cx, write: &mut Write<Self>) -> Result<()> {
        // Whoever can write users can sign in as one, and so get a wider credential.
        cx.caller().map_or(Ok(()), |caller| caller.need(Scope::Delete).and(caller.need_all_tenants()))?;
        let Some(user) = &mut write.new else { return Ok(()) };
        user.email = case::lower(&user.email);
        let known = cx.work.view().registry.roles.global();
        let held = write.old.iter().flat_map(|old| old.roles.iter().flatten()).collect::<Vec<_>>();
        match user.roles.iter().flatten().find(|role| !known.contains(&role.as_str()) && !held.contains(role)) {
            Some(role) => Err(Error::field("roles", spelling::unknown("global role", role, &known))),
            None => Ok(()),
        }
    }
}

pub async fn user_with_email(cx: &Cx, email: &str) -> Result<User> {
    let user = cx.find(User::EMAIL.eq(case::lower(email))).first().await?;
    user.ok_or_else(|| {
        Error::not_found(format!(
            "No user has the email {}. Add one with `onefold user add`.",
            spelling::excerpt(email)
        ))
    })
}

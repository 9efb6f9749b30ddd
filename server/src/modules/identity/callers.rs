//! How a user, or a credential, becomes a caller.

use sea_orm::sea_query::Expr;
use uuid::Uuid;

use super::{
    factor,
    module::Identity,
    services::is_service,
    tables::{CredentialRow, MembershipRow, UserRow, unexpired_credential},
};
use crate::{
    engine::{Engine, Module, Remote, Requester, Surface},
    schema::{ADMIN, AuthMethod, Budget, Caller, Error, Result, case, secrets},
    sql::lookup,
};

/// The enabled user who passes `only`, with all their rights as they are now.
async fn load_caller(engine: &Engine, only: Expr) -> Result<Option<Caller>> {
    let columns = (
        UserRow::id,
        UserRow::email,
        UserRow::roles,
        UserRow::revoked_at,
        MembershipRow::tenant_id.or_null(),
        MembershipRow::role.or_null(),
    );
    let found = lookup(columns, [only, UserRow::disabled.is_false()])
        .left_join(MembershipRow::TABLE, MembershipRow::user_id.equals(UserRow::id));
    let (mut caller, verified) = (None, Some(engine.store.verified_now()));
    for (id, email, roles, revoked_at, tenant_id, role) in
        engine.store.reader().all(found.ascending(MembershipRow::tenant_id)).await?
    {
        let roles = serde_json::from_str(&roles)?;
        let caller = caller.get_or_insert_with(|| Caller {
            email,
            roles,
            proof: AuthMethod::User,
            revoked_at,
            verified,
            ..stand_in(engine, id)
        });
        caller.memberships.extend(tenant_id.zip(role));
    }
    Ok(caller)
}

fn stand_in(engine: &Engine, id: Uuid) -> Caller {
    Caller {
        services: engine.modules().find_map(Module::remote).map(Remote::services).unwrap_or_default(),
        ..Caller::admin(id)
    }
}

pub async fn caller_with_id(engine: &Engine, id: Uuid) -> Result<Option<Caller>> {
    load_caller(engine, UserRow::id.eq(id)).await
}

/// For a person whom someone else vouches for.
pub async fn caller_with_email(engine: &Engine, email: &str) -> Result<Option<Caller>> {
    Ok(load_caller(engine, UserRow::email.eq(case::lower(email))).await?.filter(|user| !is_service(&user.email)))
}

/// The user of a token or a grant, within its terms.
async fn caller_within(engine: &Engine, which: Expr) -> Result<Option<Caller>> {
    use CredentialRow as Row;
    let verified = Some(engine.store.verified_now());
    let terms = (
        Row::id,
        Row::user_id,
        Row::scope,
        Row::name,
        Row::tenant_id,
        Row::is_agent,
        Row::write_budget,
        Row::delete_budget,
    );
    let Some((id, user_id, scope, name, tenant, is_agent, writes, deletes)) =
        engine.store.reader().first(lookup(terms, [which, unexpired_credential()])).await?
    else {
        return Ok(None);
    };
    let Some(user) = caller_with_id(engine, user_id).await? else { return Ok(None) };
    if factor::is_missing(engine, &user).await? {
        return Ok(None);
    }
    let mut caller = Caller {
        scope: scope.parse().map_err(Error::internal)?,
        client: Some(client_name(name)),
        tenant,
        is_agent,
        budget: Some(Budget::stored(writes, deletes)),
        proof: AuthMethod::Credential(id),
        verified,
        ..user
    };
    caller.memberships.retain(|(member_of, _)| tenant.is_none_or(|only| only == *member_of));
    Ok(Some(caller))
}

pub async fn caller_with_credential(engine: &Engine, id: Uuid) -> Result<Option<Caller>> {
    caller_within(engine, CredentialRow::id.eq(id)).await
}

pub async fn caller_with_token(engine: &Engine, token: &str) -> Result<Option<Caller>> {
    caller_within(engine, CredentialRow::hash.eq(secrets::hash(token))).await
}

/// The admin that the first start made.
pub fn operator_id(engine: &Engine) -> Uuid {
    engine.module::<Identity>().ok().and_then(|identity| identity.operator_id.get().copied()).unwrap_or_default()
}

/// For whom the command line and the static token act. They stay an admin whatever becomes of their record, so that
/// an operator cannot be locked out.
pub async fn operator_caller(engine: &Engine) -> Result<Caller> {
    let id = operator_id(engine);
    let mut operator = caller_with_id(engine, id).await?.unwrap_or_else(|| stand_in(engine, id));
    if !operator.is_admin() {
        operator.roles.push(ADMIN.to_owned());
    }
    Ok(Caller { proof: AuthMethod::Operator, ..operator })
}

pub async fn as_operator(engine: &Engine, surface: Surface) -> Result<Requester> {
    Ok(Requester::new(Some(operator_caller(engine).await?.into()), surface))
}

/// A name that someone has chosen, as the audit has it. It cannot pass for one of the server's own.
pub fn client_name(chosen: String) -> String {
    let is_own = ["console", "assistant", "admin token"].contains(&chosen.trim().to_lowercase().as_str());
    if is_own { format!("{} (a name of its own choice)", chosen.trim()) } else { chosen }
}

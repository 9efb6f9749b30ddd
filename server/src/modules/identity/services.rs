//! Users that are programs: the identities that the application declares, and the operator's service accounts.
//!
//! Their emails are in a domain that cannot exist (RFC 2606). They get no password, session or mail.

use chrono::Utc;
use uuid::Uuid;

use super::{
    callers::{caller_with_credential, caller_with_id},
    tables::{CredentialRow, UserRow},
};
use crate::{
    engine::{Engine, Work},
    schema::{AuthMethod, Budget, Caller, Error, Reach, Result, Scope, ServiceRun, secrets},
    sql::lookup,
    store::Session,
};

pub const DECLARED: &str = "@app.invalid";
const ACCOUNTS: &str = "@service.invalid";

pub fn is_service(email: &str) -> bool {
    email.ends_with(DECLARED) || email.ends_with(ACCOUNTS)
}

pub fn service_email(name: &str) -> String {
    format!("{}{ACCOUNTS}", name.strip_suffix(ACCOUNTS).unwrap_or(name))
}

pub async fn refuse_service(db: &Session, user_id: Uuid) -> Result<()> {
    match db.first(lookup(UserRow::email, [UserRow::id.eq(user_id)])).await?.filter(|email| is_service(email)) {
        Some(email) => Err(Error::invalid(format!("{email} is a program's account, and has no password."))),
        None => Ok(()),
    }
}

/// Its user is made at its first run. That is no part of the change that starts the run, so it has no audit entry.
pub async fn declared_identity(work: &Work, name: &str) -> Result<Uuid> {
    let (db, email) = (work.db(), name.to_lowercase() + DECLARED);
    let find = || db.first(lookup(UserRow::id, [UserRow::email.eq(&email)]));
    if let Some(id) = find().await? {
        return Ok(id);
    }
    let user = [
        UserRow::id.set(Uuid::now_v7()),
        UserRow::email.set(&email),
        UserRow::roles.set("[]"),
        UserRow::disabled.set(false),
        UserRow::version.set(1),
        UserRow::created_at.set(work.now()),
        UserRow::updated_at.set(work.now()),
    ];
    db.apply(UserRow::TABLE.insert(user).or_ignore()).await?;
    work.state().reworded.extend(work.engine().registry.entity("user"));
    find().await?.ok_or_else(|| Error::conflict("Another change has just made the same user.").lost_race())
}

/// With the roles that the run's operation declares now, and no others.
pub async fn service_caller(engine: &Engine, user_id: Uuid, run: &ServiceRun) -> Result<Option<Caller>> {
    let declared = engine.registry.operation(&run.operation).and_then(|operation| operation.automation.as_ref());
    Ok(caller_with_id(engine, user_id).await?.zip(declared).map(|(user, declared)| Caller {
        roles: declared.roles.iter().filter(|role| role.reach == Reach::Global).map(|role| role.name.into()).collect(),
        memberships: Vec::from_iter(run.tenant.zip(declared.tenant_role().map(Into::into))),
        tenant: run.tenant,
        proof: AuthMethod::Service(run.clone().into()),
        ..user
    }))
}

/// It differs from a personal token's, so that the secret is none.
fn secret_hash(secret: &str) -> Vec<u8> {
    [b"client".as_slice(), &secrets::hash(secret)].concat()
}

/// Gives a client id and its secret.
pub async fn new_client(db: &Session, user_id: Uuid, name: &str, scope: Scope) -> Result<(Uuid, String)> {
    use CredentialRow as Row;
    let (id, secret) = (Uuid::now_v7(), format!("ofc_{}", secrets::random()));
    let values = [
        Row::id.set(id),
        Row::kind.set("client"),
        Row::user_id.set(user_id),
        Row::hash.set(secret_hash(&secret)),
        Row::name.set(name),
        Row::scope.set(scope.to_string()),
        Row::created_at.set(Utc::now()),
        Row::is_agent.set(false),
    ];
    db.apply(Row::TABLE.insert(values.into_iter().chain(Row::budget(Budget::USUAL)))).await.map(|_| (id, secret))
}

/// The service account that a client id and a secret stand for.
pub async fn client_credential(engine: &Engine, id: &str, secret: &str) -> Result<Option<Caller>> {
    let both =
        [CredentialRow::id.eq(id.parse::<Uuid>().unwrap_or_default()), CredentialRow::hash.eq(secret_hash(secret))];
    match engine.store.reader().first(lookup(CredentialRow::id, both)).await? {
        Some(id) => caller_with_credential(engine, id).await,
        None => Ok(None),
    }
}

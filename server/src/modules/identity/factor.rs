//! The second factor: codes from an authenticator app (RFC 6238), and recovery codes that each work once.

use totp_rs::{Builder, Totp};
use uuid::Uuid;

use super::{module::Identity, services::is_service, temporary::TemporaryToken, tries::guess};
use crate::{
    engine::Engine,
    schema::{Caller, Error, Result, hex, secrets},
    sql::{Table, lookup, table},
    store::Session,
};

const RECOVERY_CODES: usize = 10;
const TRIES: i64 = 5;

table!(FactorRow = Table::new("onefold_factors"), { user_id: Uuid, salt: String, step: i64 });
table!(RecoveryRow = Table::new("onefold_recovery_codes"), { user_id: Uuid, hash: Vec<u8> });

pub async fn is_set_up(db: &Session, user_id: Uuid) -> Result<bool> {
    Ok(db.first(lookup(FactorRow::user_id, [FactorRow::user_id.eq(user_id)])).await?.is_some())
}

/// Whether the person needs one and has none. No session, grant or token of theirs works until they do.
pub async fn is_missing(engine: &Engine, user: &Caller) -> Result<bool> {
    Ok(is_required(engine, user)? && !is_service(&user.email) && !is_set_up(&engine.store.reader(), user.id).await?)
}

/// A tenant role counts as those below it too.
pub fn is_required(engine: &Engine, user: &Caller) -> Result<bool> {
    let is_held = |role: &String| {
        user.roles.contains(role) || user.memberships.iter().any(|(_, held)| engine.registry.roles.covers(held, role))
    };
    Ok(engine.module::<Identity>()?.policy.factor_roles.iter().any(is_held))
}

/// What the user's app must be given. It takes the codes of the half minutes before and after too.
pub fn generator(engine: &Engine, user: &Caller, salt: &str) -> Result<Totp> {
    let key = engine.derived_key(&format!("second factor {} {salt}", user.id))[..20].to_vec();
    let [issuer, account] = [engine.registry.name, &user.email].map(|name| name.replace(':', " "));
    Builder::new()
        .with_secret(key)
        .with_issuer(Some(issuer))
        .with_account_name(account)
        .build()
        .map_err(Error::internal)
}

/// People type spaces and capitals.
fn plain(code: &str) -> String {
    code.replace([' ', '-'], "").to_lowercase()
}

fn step_of(generator: &Totp, code: &str) -> Option<i64> {
    generator.check_current(&plain(code)).map(u64::cast_signed)
}

fn wrong() -> Error {
    Error::forbidden("That code is wrong, or has been used.")
}

/// Takes a code, which shows that the app has the key. Gives the recovery codes.
pub async fn set_up(engine: &Engine, db: &Session, user: &Caller, salt: &str, code: &str) -> Result<Vec<String>> {
    let step = step_of(&generator(engine, user, salt)?, code).ok_or_else(wrong)?;
    let factor = FactorRow::TABLE.insert([
        FactorRow::user_id.set(user.id),
        FactorRow::salt.set(salt),
        FactorRow::step.set(step),
    ]);
    if db.apply(factor.or_ignore()).await? == 0 {
        return Err(Error::conflict("You have a second factor already."));
    }
    renew_codes(db, user.id).await
}

pub async fn renew_codes(db: &Session, user_id: Uuid) -> Result<Vec<String>> {
    db.apply(RecoveryRow::TABLE.delete([RecoveryRow::user_id.eq(user_id)])).await?;
    let mut codes = Vec::new();
    for _ in 0..RECOVERY_CODES {
        let code = rand::random::<[[u8; 2]; 5]>().map(|part| hex(&part)).join("-");
        db.apply(
            RecoveryRow::TABLE
                .insert([RecoveryRow::user_id.set(user_id), RecoveryRow::hash.set(secrets::hash(&plain(&code)))]),
        )
        .await?;
        codes.push(code);
    }
    Ok(codes)
}

/// Takes a code of either kind, once.
pub async fn check(engine: &Engine, user: &Caller, code: &str) -> Result<()> {
    let spend = async {
        let own = || FactorRow::user_id.eq(user.id);
        let salt = engine.store.reader().first(lookup(FactorRow::salt, [own()])).await?.ok_or_else(wrong)?;
        let spent = match step_of(&generator(engine, user, &salt)?, code) {
            Some(step) => FactorRow::TABLE.update([FactorRow::step.set(step)], [own(), FactorRow::step.lt(step)]),
            None => RecoveryRow::TABLE
                .delete([RecoveryRow::user_id.eq(user.id), RecoveryRow::hash.eq(secrets::hash(&plain(code)))]),
        };
        (engine.store.apply(spent).await? == 1).then_some(()).ok_or_else(wrong)
    };
    // No email has a NUL, so no password's counter has this name.
    guess(engine, &[(format!("\0second factor {}", user.id), TRIES)], spend).await
}

/// The user's sessions end, since one may be on the device that is lost.
pub async fn remove(db: &Session, user_id: Uuid) -> Result<()> {
    tracing::warn!(user = %user_id, "removed a second factor");
    TemporaryToken::end_every(db, user_id).await?;
    db.apply(FactorRow::TABLE.delete([FactorRow::user_id.eq(user_id)])).await.map(drop)
}

//! Access tokens: RS256 JWTs that name a grant. The grant is looked up on every call, so revoking it works at once.

use chrono::{TimeDelta, Utc};
use jsonwebtoken::{Algorithm, Header, Validation};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    grants::Grant,
    keys::{public_keys, signing_key},
};
use crate::{
    engine::Engine,
    modules::identity::caller_with_credential,
    schema::{Caller, Result, Scope},
};

pub const ACCESS_LIFETIME: TimeDelta = TimeDelta::hours(1);
/// RFC 9068's type, which tells an access token from any other JWT that this key may sign.
const KIND: &str = "at+jwt";

#[derive(Serialize, Deserialize)]
pub struct AccessClaims {
    iss: String,
    aud: String,
    sub: Uuid,
    iat: i64,
    exp: i64,
    jti: Uuid,
    client_id: String,
    scope: String,
    pub grant_id: Uuid,
}

pub async fn sign_access_token(engine: &Engine, grant: &Grant, scope: Scope) -> Result<String> {
    let (kid, key) = signing_key(engine, true).await?;
    let now = Utc::now();
    let claims = AccessClaims {
        iss: engine.url_of(""),
        aud: grant.resource.clone(),
        sub: grant.user_id,
        iat: now.timestamp(),
        exp: (now + ACCESS_LIFETIME).timestamp(),
        jti: Uuid::now_v7(),
        client_id: grant.client_id.clone(),
        scope: scope.names().join(" "),
        grant_id: grant.id,
    };
    let header = Header { typ: Some(KIND.into()), kid: Some(kid), ..Header::new(Algorithm::RS256) };
    Ok(jsonwebtoken::encode(&header, &claims, &key)?)
}

/// The claims of one of our own access tokens, for one of these resources.
pub async fn verify_access_token(engine: &Engine, token: &str, audiences: &[String]) -> Result<Option<AccessClaims>> {
    let Some(header) = jsonwebtoken::decode_header(token).ok().filter(|header| header.typ.as_deref() == Some(KIND))
    else {
        return Ok(None);
    };
    let mut validation = Validation::new(Algorithm::RS256);
    validation.set_issuer(&[engine.url_of("")]);
    validation.set_audience(audiences);
    validation.leeway = 0;
    // Another replica may have signed with a key that this one has yet to read.
    for anew in [false, true] {
        if let Some(key) = public_keys(engine, anew).await?.iter().find(|key| Some(&key.id) == header.kid.as_ref()) {
            return Ok(jsonwebtoken::decode(token, &key.verifying, &validation).ok().map(|decoded| decoded.claims));
        }
    }
    Ok(None)
}

pub async fn caller_with_access_token(engine: &Engine, token: &str, audience: String) -> Result<Option<Caller>> {
    let Some(claims) = verify_access_token(engine, token, &[audience]).await? else { return Ok(None) };
    let caller = caller_with_credential(engine, claims.grant_id).await?.filter(|caller| caller.id == claims.sub);
    Ok(caller
        .zip(Scope::widest(&claims.scope))
        .map(|(caller, scope)| Caller { scope: scope.min(caller.scope), ..caller }))
}

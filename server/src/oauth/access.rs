//! Access tokens: RS256 JWTs that name a grant. The grant is looked up on every call, so revoking it works at once.

use chrono::{TimeDelta, Utc};
use jsonwebtoken::{Algorithm, Header, Validation};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Resource, grants::Grant};
use crate::{Caller, Result, caller::Scope, http::Server};

pub const LIFETIME: TimeDelta = TimeDelta::hours(1);
/// RFC 9068's type, which tells an access token from any other JWT that this key may sign.
const KIND: &str = "at+jwt";

#[derive(Serialize, Deserialize)]
pub struct Claims {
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

impl Server {
    pub(super) async fn sign(&self, grant: &Grant, scope: Scope) -> Result<String> {
        let (kid, key) = self.engine.signing_key(true).await?;
        let now = Utc::now();
        let claims = Claims {
            iss: self.serving.issuer(),
            aud: grant.resource.clone(),
            sub: grant.user_id,
            iat: now.timestamp(),
            exp: (now + LIFETIME).timestamp(),
            jti: Uuid::now_v7(),
            client_id: grant.client_id.clone(),
            scope: scope.names().join(" "),
            grant_id: grant.id,
        };
        let header = Header { typ: Some(KIND.into()), kid: Some(kid), ..Header::new(Algorithm::RS256) };
        Ok(jsonwebtoken::encode(&header, &claims, &key)?)
    }

    /// The claims of one of our own access tokens, for one of these resources.
    pub(super) async fn verify(&self, token: &str, resources: &[Resource]) -> Result<Option<Claims>> {
        let Some(header) = jsonwebtoken::decode_header(token).ok().filter(|header| header.typ.as_deref() == Some(KIND))
        else {
            return Ok(None);
        };
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_issuer(&[self.serving.issuer()]);
        validation.set_audience(&resources.iter().map(|resource| resource.url(&self.serving)).collect::<Vec<_>>());
        validation.leeway = 0;
        // Another replica may have signed with a key that this one has yet to read.
        for anew in [false, true] {
            if let Some(key) =
                self.engine.public_keys(anew).await?.iter().find(|key| Some(&key.id) == header.kid.as_ref())
            {
                return Ok(jsonwebtoken::decode(token, &key.verifying, &validation).ok().map(|decoded| decoded.claims));
            }
        }
        Ok(None)
    }

    pub(crate) async fn caller_with_access_token(&self, token: &str, resource: Resource) -> Result<Option<Caller>> {
        let Some(claims) = self.verify(token, &[resource]).await? else { return Ok(None) };
        let caller = self
            .engine
            .caller_with_credential("id", claims.grant_id.into())
            .await?
            .filter(|caller| caller.id == claims.sub);
        Ok(caller
            .zip(Scope::widest(&claims.scope))
            .map(|(caller, scope)| Caller { scope: scope.min(caller.scope), ..caller }))
    }
}

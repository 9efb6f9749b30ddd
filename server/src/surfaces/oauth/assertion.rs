//! `private_key_jwt` (RFC 7523): a client signs its request with a key that its document publishes.

use chrono::{DateTime, Utc};
use jsonwebtoken::{DecodingKey, Validation};
use serde_json::Value as Json;

use super::fault::{Fault, refuse};
use crate::{
    modules::{identity::TemporaryToken, oauth::ALGORITHMS},
    schema::Result,
    surfaces::http::{Form, Server},
};

const KIND: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// A request with an assertion need not name its client beside it.
pub fn claimed_client(form: &Form) -> Option<String> {
    let token = jsonwebtoken::dangerous::insecure_decode::<Json>(form.get("client_assertion")?).ok()?;
    token.claims["sub"].as_str().map(str::to_owned)
}

impl Server {
    async fn signed_claims(&self, client_id: &str, form: &Form) -> Result<Json, String> {
        let token = form.get("client_assertion").filter(|_| form.get("client_assertion_type") == Some(KIND));
        let token = token.ok_or(format!("its client_assertion_type must be {KIND}"))?;
        let header = jsonwebtoken::decode_header(token).ok().filter(|header| ALGORITHMS.contains(&header.alg));
        let header = header.ok_or("it must be a JWT that is signed with a public key's algorithm")?;
        let key = self.settings.client_documents.key(client_id, header.kid.as_deref()).await?;
        let (mut validation, issuer) = (Validation::new(header.alg), self.settings.issuer());
        validation.set_issuer(&[client_id]);
        validation.set_audience(&["", "/", "/oauth/token", "/oauth/revoke"].map(|path| format!("{issuer}{path}")));
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        (validation.sub, validation.validate_nbf) = (Some(client_id.into()), true);
        let decoded = DecodingKey::from_jwk(&key).and_then(|key| jsonwebtoken::decode(token, &key, &validation));
        decoded.map(|token| token.claims).map_err(|error| error.to_string())
    }

    pub(super) async fn check_assertion(&self, client_id: &str, form: &Form) -> Result<(), Fault> {
        let wrong = |why: &str| refuse("invalid_client", format!("The client_assertion cannot be used: {why}."));
        let claims = match self.signed_claims(client_id, form).await {
            Ok(claims) => claims,
            Err(why) => return wrong(&why),
        };
        // It is remembered for as long as it could pass, with the minute that clocks may differ by.
        let until = claims["exp"].as_f64().and_then(|seconds| DateTime::from_timestamp(seconds as i64 + 61, 0));
        let until = until.filter(|until| *until < Utc::now() + TemporaryToken::ClientAssertion.lifetime() * 2);
        let Some((id, until)) = claims["jti"].as_str().zip(until) else {
            return wrong("it needs a jti, and must expire within the hour");
        };
        let db = self.engine.store.writer().await?;
        let is_new =
            TemporaryToken::ClientAssertion.store_until(&db, &format!("{client_id} {id}"), None, "", until).await?;
        db.commit().await?;
        if is_new { Ok(()) } else { wrong("it has been used before") }
    }
}

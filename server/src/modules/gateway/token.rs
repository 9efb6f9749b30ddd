//! The token that the gateway signs for one call: for one user, one service and one request.

use chrono::Utc;
use jsonwebtoken::{Algorithm, Header};
use serde_json::json;

use super::{
    request::Request,
    services::{Sender, Service},
};
use crate::{
    engine::Engine,
    modules::oauth::signing_key,
    schema::{Result, digest},
};

/// Its `typ`, which keeps it from passing for any other token that the same key signs.
pub const TOKEN_KIND: &str = "gateway+jwt";
const SECONDS: i64 = 60;

pub async fn token_for(
    engine: &Engine,
    service: &Service,
    sender: Sender<'_>,
    request: &Request,
    body: &str,
) -> Result<String> {
    let Sender { caller, for_model } = sender;
    let (kid, key) = signing_key(engine, false).await?;
    let now = Utc::now().timestamp();
    let claims = json!({
        "iss": engine.url_of(""), "aud": format!("{}/api/v1", service.url), "iat": now, "exp": now + SECONDS,
        "sub": caller.id, "email": caller.email, "email_verified": true,
        "scope": request.scope.min(caller.scope).names().join(" "), "client_id": caller.client, "for_model": for_model,
        "agent": caller.is_agent.then(|| json!({"credential_id": caller.credential_id(), "budget": caller.budget})),
        "jti": uuid::Uuid::new_v4(), "method": request.method, "target": request.target(), "body_sha256": digest(body),
    });
    let header = Header { typ: Some(TOKEN_KIND.into()), kid: Some(kid), ..Header::new(Algorithm::RS256) };
    Ok(jsonwebtoken::encode(&header, &claims, &key)?)
}

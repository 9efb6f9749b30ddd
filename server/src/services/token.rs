//! The token that the gateway signs for one call: for one user, one scope and one service.

use chrono::Utc;
use jsonwebtoken::{Algorithm, Header};
use serde_json::json;

use super::{Sender, Service};
use crate::{Error, Result, caller::Scope, engine::Engine};

/// Its `typ`, which keeps it from passing for any other token that the same key signs.
pub const TOKEN_KIND: &str = "gateway+jwt";
const SECONDS: i64 = 60;

impl Engine {
    pub(super) async fn token_for(&self, service: &Service, sender: Sender<'_>, scope: Scope) -> Result<String> {
        let Sender { caller, for_model } = sender;
        let keys = self.site.keys.current(&self.store, false).await?;
        let key = keys.first().ok_or_else(|| Error::internal("there is no signing key"))?;
        let now = Utc::now().timestamp();
        let claims = json!({
            "iss": self.site.url_of(""), "aud": format!("{}/api/v1", service.url), "iat": now, "exp": now + SECONDS,
            "sub": caller.id, "email": caller.email, "email_verified": true,
            "scope": scope.min(caller.scope).names().join(" "), "client_id": caller.client, "for_model": for_model,
        });
        let header =
            Header { typ: Some(TOKEN_KIND.into()), kid: Some(key.id.clone()), ..Header::new(Algorithm::RS256) };
        Ok(jsonwebtoken::encode(&header, &claims, &key.signing)?)
    }
}

//! Turns a bearer token into a caller.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::header,
    middleware::Next,
    response::Response,
};
use sha2::{Digest, Sha256};

use super::{Problem, Server, Shared};
use crate::{Caller, Code, Error, Result};

/// The request's caller, or `None` where it came without a token.
#[derive(Clone)]
pub struct Bearer(pub Option<Arc<Caller>>);

/// A token that is wrong is refused, even where none was needed.
pub async fn authenticate(State(server): State<Shared>, mut request: Request, next: Next) -> Result<Response, Problem> {
    let caller = match request.headers().get(header::AUTHORIZATION) {
        None => None,
        Some(value) => {
            let given = value.to_str().ok().and_then(|value| value.split_once(' '));
            let token =
                given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim());
            let refused = || {
                Error::new(
                    Code::Unauthenticated,
                    "The token is unknown, expired or revoked. Send a valid one as `Authorization: Bearer …`.",
                )
            };
            Some(Arc::new(server.caller(token).await?.ok_or_else(refused)?))
        }
    };
    request.extensions_mut().insert(Bearer(caller));
    Ok(next.run(request).await)
}

impl Server {
    async fn caller(&self, token: &str) -> Result<Option<Caller>> {
        // Digests are compared, so that the time taken tells nothing about the token.
        if self.serving.admin_token.as_ref().is_some_and(|admin| Sha256::digest(admin) == Sha256::digest(token)) {
            return Ok(Some(Caller { client: Some("admin token".into()), ..self.engine.operator().await? }));
        }
        self.engine.caller_with_token(token).await
    }
}

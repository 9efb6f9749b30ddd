//! The OAuth 2.1 authorization server, for the two resources `/mcp` and `/api/v1`.

mod access;
mod address;
mod authorize;
mod clients;
mod document;
mod fault;
mod grants;
pub mod keys;
mod redirect;
mod token;

use axum::{
    Router,
    extract::State,
    response::Response,
    routing::{get, post},
};
use serde_json::json;
use tower_http::cors::CorsLayer;

use crate::{
    caller::Scope,
    http::{Problem, Serving, Shared, json_response},
};

/// What an access token is good for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Mcp,
    Api,
}

impl Resource {
    fn path(self) -> &'static str {
        match self {
            Resource::Mcp => "/mcp",
            Resource::Api => "/api/v1",
        }
    }

    pub fn url(self, serving: &Serving) -> String {
        serving.issuer() + self.path()
    }

    fn named(url: &str, serving: &Serving) -> Option<Self> {
        let url = url::Url::parse(url).ok()?;
        [Resource::Mcp, Resource::Api]
            .into_iter()
            .find(|resource| url.as_str().strip_suffix('/').unwrap_or(url.as_str()) == resource.url(serving))
    }

    /// The `WWW-Authenticate` header that tells a client where to get a token, and with which scopes.
    pub fn challenge(self, serving: &Serving, error: Option<&str>, scope: Scope) -> String {
        let error = error.map(|error| format!("error=\"{error}\", ")).unwrap_or_default();
        let metadata = format!("{}{RESOURCE_METADATA}{}", serving.issuer(), self.path());
        format!("Bearer {error}resource_metadata=\"{metadata}\", scope=\"{}\"", scope.names().join(" "))
    }
}

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

/// The routes that programs call. They carry no cookie, so a page of any origin may.
pub fn router() -> Router<Shared> {
    let describe = |resource: Resource| {
        get(move |State(server): State<Shared>| async move {
            json_response(&json!({
                "resource": resource.url(&server.serving),
                "resource_name": server.engine.registry.name,
                "authorization_servers": [server.serving.issuer()],
                "scopes_supported": Scope::Delete.names(),
                "bearer_methods_supported": ["header"],
            }))
        })
    };
    Router::new()
        .route(RESOURCE_METADATA, describe(Resource::Mcp))
        .route(&format!("{RESOURCE_METADATA}/mcp"), describe(Resource::Mcp))
        .route(&format!("{RESOURCE_METADATA}/api/v1"), describe(Resource::Api))
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route("/oauth/jwks", get(jwks))
        .route("/oauth/register", post(clients::register))
        .route("/oauth/token", post(token::issue))
        .route("/oauth/revoke", post(token::revoke))
        .method_not_allowed_fallback(crate::http::wrong_method)
        .layer(CorsLayer::very_permissive().allow_credentials(false))
}

/// The route that a browser visits.
pub fn pages() -> Router<Shared> {
    Router::new().route("/oauth/authorize", get(authorize::ask).post(authorize::decide))
}

async fn metadata(State(server): State<Shared>) -> Response {
    let issuer = server.serving.issuer();
    json_response(&json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/oauth/authorize"),
        "token_endpoint": format!("{issuer}/oauth/token"),
        "registration_endpoint": format!("{issuer}/oauth/register"),
        "revocation_endpoint": format!("{issuer}/oauth/revoke"),
        "jwks_uri": format!("{issuer}/oauth/jwks"),
        "scopes_supported": Scope::Delete.names(),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": clients::GRANT_TYPES,
        "token_endpoint_auth_methods_supported": clients::AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": clients::AUTH_METHODS,
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": true,
        "client_id_metadata_document_supported": true,
    }))
}

async fn jwks(State(server): State<Shared>) -> Result<Response, Problem> {
    let keys = server.engine.public_keys(false).await?;
    Ok(json_response(&json!({"keys": keys.iter().map(|key| &key.public).collect::<Vec<_>>()})))
}

//! The OAuth 2.1 authorization server, for the two resources `/mcp` and `/api/v1`.

mod assertion;
mod authorize;
mod clients;
mod fault;
mod redirect;
mod token;

use axum::{
    Router,
    extract::State,
    middleware,
    response::Response,
    routing::{get, post},
};
use clients::{AUTH_METHODS, GRANT_TYPES};
use serde_json::json;
use tower_http::cors::CorsLayer;

use crate::{
    modules::oauth::{ALGORITHMS, PRIVATE_KEY_JWT, public_keys},
    schema::{Result, Scope},
    surfaces::{
        http::{HttpSettings, Problem, RESOURCE_METADATA, Resource, SharedServer, json_response, wrong_method},
        pages::guard_page,
    },
};

const SERVER_METADATA: &str = "/.well-known/oauth-authorization-server";

/// Where clients look for the metadata of `/mcp`, of the API and of the issuer: RFC 9728 and RFC 8414 put the path last.
pub fn discovery_routes(settings: &HttpSettings) -> [String; 3] {
    let path = settings.path();
    [
        format!("{RESOURCE_METADATA}{path}/mcp"),
        format!("{RESOURCE_METADATA}{path}/api/v1"),
        format!("{SERVER_METADATA}{path}"),
    ]
}

/// The routes that programs call carry no cookie, so a page of any origin may.
pub fn router(settings: &HttpSettings) -> Router<SharedServer> {
    let describe = |resource: Resource| {
        get(move |State(server): State<SharedServer>| async move {
            json_response(&json!({
                "resource": resource.url(&server.settings),
                "resource_name": server.engine.registry.name,
                "authorization_servers": [server.settings.issuer()],
                "scopes_supported": Scope::Delete.names(),
                "bearer_methods_supported": ["header"],
            }))
        })
    };
    let [of_mcp, of_api, of_issuer] = discovery_routes(settings);
    // Some clients add the name to the issuer's own path instead.
    let added = (of_issuer != SERVER_METADATA).then(|| Router::new().route(SERVER_METADATA, get(metadata)));
    added
        .unwrap_or_default()
        .route(RESOURCE_METADATA, describe(Resource::Mcp))
        .route(&of_mcp, describe(Resource::Mcp))
        .route(&of_api, describe(Resource::Api))
        .route(&of_issuer, get(metadata))
        .route("/oauth/jwks", get(jwks))
        .route("/oauth/register", post(clients::register))
        .route("/oauth/token", post(token::issue))
        .route("/oauth/revoke", post(token::revoke))
        .method_not_allowed_fallback(wrong_method)
        .layer(CorsLayer::very_permissive().allow_credentials(false))
        .route(
            "/oauth/authorize",
            get(authorize::ask).post(authorize::decide).layer(middleware::map_response(guard_page)),
        )
}

async fn metadata(State(server): State<SharedServer>) -> Response {
    let (issuer, takes_documents) = (server.settings.issuer(), !server.settings.client_documents.are_off);
    let methods: Vec<_> = AUTH_METHODS.into_iter().chain(takes_documents.then_some(PRIVATE_KEY_JWT)).collect();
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
        "grant_types_supported": ([&GRANT_TYPES[..], &["client_credentials"]].concat()),
        "token_endpoint_auth_methods_supported": methods,
        "token_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "revocation_endpoint_auth_methods_supported": methods,
        "revocation_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": true,
        "client_id_metadata_document_supported": takes_documents,
    }))
}

async fn jwks(State(server): State<SharedServer>) -> Result<Response, Problem> {
    let keys = public_keys(&server.engine, false).await?;
    Ok(json_response(&json!({"keys": keys.iter().map(|key| &key.public).collect::<Vec<_>>()})))
}

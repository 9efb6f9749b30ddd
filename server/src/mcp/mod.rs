//! The MCP surface: stateless, on one URL, for both generations of the protocol.

mod confirmation;
mod direct;
mod handler;
mod tasks;

use std::sync::{Arc, OnceLock};

use axum::{
    Router,
    extract::Request,
    http::header,
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use crate::{
    Error, Result,
    http::{self, LOOPBACK, Problem, Shared},
    limits,
    oauth::Resource,
};

const HOSTED_CLIENTS: [&str; 2] = ["https://claude.ai", "https://claude.com"];
/// Where a handler leaves an error that HTTP must answer: a call beyond the credential's scope.
#[derive(Clone, Default)]
struct StepUp(Arc<OnceLock<Error>>);

pub fn router(server: Shared) -> Result<Router> {
    let host = server.serving.public_url.host_str().unwrap_or_default().to_owned();
    let hosts = if LOOPBACK.contains(&host.as_str()) { LOOPBACK.map(str::to_owned).into() } else { vec![host] };
    let origins: Arc<[String]> =
        server.serving.origins().into_iter().chain(HOSTED_CLIENTS.map(str::to_owned)).collect();
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_allowed_hosts(hosts)
        .with_max_request_body_bytes(limits::BODY_BYTES);
    let handler = handler::Handler::new(server.clone())?;
    let service =
        StreamableHttpService::new(move || Ok(handler.clone()), Arc::new(NeverSessionManager::default()), config);

    // rmcp's handlers cannot answer 401 or 403, so both checks come before it. The last layer runs first.
    let cors = http::cors(&origins);
    let router = Router::new()
        .route_service("/mcp", service.clone())
        .route_service("/mcp/", service)
        .layer(middleware::from_fn_with_state(server.clone(), direct::answer))
        .layer(middleware::from_fn_with_state((server, Resource::Mcp), http::authenticate))
        .layer(cors)
        .layer(middleware::from_fn(move |request, next| check_origin(origins.clone(), request, next)));
    Ok(router)
}

async fn check_origin(origins: Arc<[String]>, request: Request, next: Next) -> Response {
    match request.headers().get(header::ORIGIN) {
        Some(origin) if !origins.iter().any(|allowed| origin.as_bytes().eq_ignore_ascii_case(allowed.as_bytes())) => {
            Problem(Error::forbidden(
                "Pages of this origin may not call here. The operator can add it to ONEFOLD_ALLOWED_ORIGINS.",
            ))
            .into_response()
        }
        _ => next.run(request).await,
    }
}

async fn with_step_up(mut request: Request, next: Next) -> Response {
    let step_up = StepUp::default();
    request.extensions_mut().insert(step_up.clone());
    let response = next.run(request).await;
    step_up.0.get().map_or(response, |error| Problem(error.clone()).into_response())
}

//! The MCP surface: stateless, on one URL, for both generations of the protocol.

mod confirmation;
mod direct;
mod handler;
mod tasks;

use std::{
    ops::ControlFlow,
    sync::{Arc, OnceLock},
};

use axum::{
    Router,
    extract::{Request, State},
    handler::Handler as _,
    http::header,
    response::{IntoResponse, Response},
    routing::any,
};
use direct::Direct;
use futures_util::FutureExt;
use handler::Handler;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use tower_http::cors::CorsLayer;

use crate::{
    Code, Error, Result,
    http::{self, Bearer, LOOPBACK, Problem, Shared},
    limits,
    oauth::Resource,
};

const HOSTED_CLIENTS: [&str; 2] = ["https://claude.ai", "https://claude.com"];
/// Where a handler leaves an error that HTTP must answer: a call beyond the credential's scope.
#[derive(Clone, Default)]
struct StepUp(Arc<OnceLock<Error>>);

/// It is one handler rather than layers, since axum clones all that is under a layer for each request.
struct Endpoint {
    server: Shared,
    origins: Vec<String>,
    cors: CorsLayer,
    direct: Direct,
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
}

pub fn router(server: Shared) -> Result<Router> {
    let host = server.serving.public_url.host_str().unwrap_or_default().to_owned();
    let hosts = if LOOPBACK.contains(&host.as_str()) { LOOPBACK.map(str::to_owned).into() } else { vec![host] };
    let origins: Vec<_> = server.serving.origins().into_iter().chain(HOSTED_CLIENTS.map(str::to_owned)).collect();
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_allowed_hosts(hosts)
        .with_max_request_body_bytes(limits::BODY_BYTES);
    let handler = Handler::new(server.clone())?;
    let direct = Direct::new(server.clone(), handler.tools())?;
    let rmcp = StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config);
    let endpoint = Endpoint { server, cors: http::cors(&origins), origins, direct, rmcp };
    Ok(Router::new().route("/mcp", any(check_origin)).route("/mcp/", any(check_origin)).with_state(Arc::new(endpoint)))
}

async fn check_origin(State(endpoint): State<Arc<Endpoint>>, request: Request) -> Response {
    let Some(origin) = request.headers().get(header::ORIGIN) else { return sign_in(State(endpoint), request).await };
    if !endpoint.origins.iter().any(|allowed| origin.as_bytes().eq_ignore_ascii_case(allowed.as_bytes())) {
        let detail = "Pages of this origin may not call here. The operator can add it to ONEFOLD_ALLOWED_ORIGINS.";
        return Problem(Error::forbidden(detail)).into_response();
    }
    sign_in.layer(endpoint.cors.clone()).call(request, endpoint).await
}

async fn sign_in(State(endpoint): State<Arc<Endpoint>>, request: Request) -> Response {
    let answer = |request| endpoint.answer(request).map(IntoResponse::into_response);
    endpoint.server.with_caller(Resource::Mcp, request, answer).await
}

impl Endpoint {
    /// rmcp's handlers cannot answer 401 or 403, so both checks are here.
    async fn answer(&self, request: Request) -> Result<Response, Problem> {
        // Even where some records are public: a client offers to sign in only after a 401.
        let Some(Bearer(Some(_))) = request.extensions().get() else { return Err(crate::query::sign_in().into()) };
        let mut request = match self.direct.answer(request).await? {
            ControlFlow::Break(response) => return Ok(response),
            ControlFlow::Continue(request) => request,
        };
        let body = axum::body::to_bytes(std::mem::take(request.body_mut()), limits::BODY_BYTES).await;
        let body =
            body.map_err(|_| Error::new(Code::TooLarge, "The body is over the limit of 4 MiB, or ended early."))?;
        crate::memory::check_values(&body)?;
        *request.body_mut() = body.into();
        let step_up = StepUp::default();
        request.extensions_mut().insert(step_up.clone());
        let response = Box::pin(self.rmcp.handle(request)).await;
        step_up.0.get().map_or(Ok(response.into_response()), |error| Err(error.clone().into()))
    }
}

//! The MCP surface: stateless, on one URL, for both generations of the protocol. Each request gets one JSON answer.

mod approval;
mod completion;
mod confirmation;
mod message;
mod methods;
mod prompts;
mod reply;
mod resources;
mod tasks;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Request, State},
    handler::Handler as _,
    http::{HeaderValue, Method, StatusCode, header, request::Parts, uri::Authority},
    response::{IntoResponse, Response},
    routing::any,
};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tower_http::cors::CorsLayer;

use self::{
    message::{Message, RpcError},
    methods::{Definitions, Exchange},
    reply::Failure,
};
use crate::{
    engine::{Requester, Surface},
    modules::net::LOOPBACK,
    schema::{self, Code, Error, Result, check_values, limits},
    surfaces::http::{Bearer, Problem, RequestId, Resource, SharedServer, cors},
};

const HOSTED_CLIENTS: [&str; 2] = ["https://claude.ai", "https://claude.com"];

/// It is one handler rather than layers, since axum clones all that is under a layer for each request.
struct Endpoint {
    server: SharedServer,
    hosts: Vec<String>,
    origins: Vec<String>,
    cors: CorsLayer,
    definitions: Definitions,
}

pub fn router(server: SharedServer) -> Result<Router> {
    let host = server.settings.public_url.host_str().unwrap_or_default().to_owned();
    let hosts = if LOOPBACK.contains(&host.as_str()) { LOOPBACK.map(str::to_owned).into() } else { vec![host] };
    let origins: Vec<_> = server.settings.origins().into_iter().chain(HOSTED_CLIENTS.map(str::to_owned)).collect();
    let definitions = Definitions::new(server.engine.registry)?;
    let endpoint = Endpoint { server, hosts, cors: cors(&origins), origins, definitions };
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

fn refusal(id: Value, RpcError { status, error }: RpcError) -> Response {
    let mut body = json!({"jsonrpc": "2.0", "error": error});
    if !id.is_null() {
        body["id"] = id;
    }
    (status, Json(body)).into_response()
}

impl Endpoint {
    /// Against DNS rebinding, by which a page reaches a local server under the page's own name.
    fn check_host(&self, head: &Parts) -> Result<()> {
        let in_header = head.headers.get(header::HOST).map(|host| Authority::try_from(host.as_bytes()).ok());
        let authority = in_header.unwrap_or_else(|| head.uri.authority().cloned());
        if authority.is_some_and(|given| self.hosts.iter().any(|host| given.host().eq_ignore_ascii_case(host))) {
            return Ok(());
        }
        Err(Error::forbidden("The Host header must be that of ONEFOLD_PUBLIC_URL."))
    }

    async fn answer(&self, request: Request) -> Result<Response, Problem> {
        let (mut head, body) = request.into_parts();
        // Even where some records are public: a client offers to sign in only after a 401.
        let Some(Bearer(caller @ Some(_))) = head.extensions.remove() else { return Err(schema::sign_in().into()) };
        self.check_host(&head)?;
        if head.method != Method::POST {
            let error = Error::new(Code::MethodNotAllowed, "Use POST. There are no sessions, and no stream.");
            return Ok(([(header::ALLOW, "POST")], Problem(error)).into_response());
        }

        let body = axum::body::to_bytes(body, limits::BODY_BYTES).await;
        let body =
            body.map_err(|_| Error::new(Code::TooLarge, "The body is over the limit of 4 MiB, or ended early."))?;
        check_values(&body)?;
        let mut message = match Message::parse(&body) {
            Ok(message) => message,
            Err((id, error)) => return Ok(refusal(id, error)),
        };
        drop(body);
        if let Err(error) = message.check(&head.headers) {
            return Ok(refusal(message.id, error));
        } else if message.id.is_null() {
            return Ok(StatusCode::ACCEPTED.into_response());
        }

        let exchange = Exchange {
            engine: &self.server.engine,
            definitions: &self.definitions,
            requester: &Requester::new(caller, Surface::Mcp),
            request_id: head.extensions.get().map_or("", |RequestId(id)| id),
        };
        match exchange.answer(&mut message).await {
            Ok(reply) => {
                let body = reply.into_body(&message.id, message.is_stateless)?;
                Ok(([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response())
            }
            Err(Failure::Protocol(error)) => Ok(refusal(message.id, error)),
            Err(Failure::Http(error)) => Err(error.into()),
        }
    }
}

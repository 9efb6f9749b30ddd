//! The REST surface: a request becomes an operation's arguments, and its result a response.

mod arguments;
mod assistant;
mod events;
mod inference;
mod transfers;

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodFilter, get, on, post},
};
use events::Streams;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value as Json};

use crate::{
    engine::{Outcome, Requester, Surface},
    schema::{Entity, Result},
    surfaces::{
        contract::{ENTITY, EntityRoute, Route, openapi, routes},
        http::{Bearer, Problem, SharedServer, json_response},
    },
};

const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn router(server: &SharedServer) -> Router<SharedServer> {
    let mut router = Router::new()
        .route("/api/v1/openapi.json", get(document))
        .route("/api/v1/system/mcp/tools", get(assistant::tools))
        .route("/api/v1/system/mcp/call", post(assistant::call))
        .route("/api/v1/ai/chat", post(inference::chat))
        .route("/api/v1/events", get(events::subscribe).layer(Extension(Arc::new(Streams::default()))))
        .merge(transfers::router());
    for route in routes::all(server.engine.registry).into_iter().map(Arc::new) {
        let method = route.method.parse::<Method>().ok().and_then(|method| MethodFilter::try_from(method).ok());
        let path = route.path.clone();
        let handler = move |State(server), Extension(bearer), request| async move {
            answer(&server, &route, bearer, request).await
        };
        router = router.route(&path, on(method.unwrap_or(MethodFilter::POST), handler));
    }
    router
}

async fn document(State(server): State<SharedServer>, Extension(Bearer(caller)): Extension<Bearer>) -> Response {
    let registry = server.engine.registry;
    let mut document = match caller {
        None if server.settings.public_docs => openapi::whole(registry),
        caller => openapi::document(&Requester::new(caller, Surface::Rest).view(registry)),
    };
    document["servers"] =
        serde_json::json!([{"url": Some(server.settings.path()).filter(|path| !path.is_empty()).unwrap_or("/")}]);
    json_response(&document)
}

async fn answer(
    server: &SharedServer,
    route: &Route,
    Bearer(caller): Bearer,
    request: Request,
) -> Result<Response, Problem> {
    let registry = server.engine.registry;
    let arguments = arguments::read(registry, route, request).await?;
    let entity = arguments.get("entity").and_then(|name| registry.entity(name.as_str()?));
    let outcome =
        server.engine.run(server.engine.prepare(Requester::over_rest(caller), route.operation, arguments)?).await?;
    let (is_dry_run, answer) = (matches!(outcome, Outcome::Previewed(_)), outcome.into_answer()?);
    let kind = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    let (mut response, result) = ((kind, answer.to_text()?).into_response(), answer.members);
    let is_record = matches!(
        route.verb,
        Some(
            EntityRoute::Get
                | EntityRoute::Create
                | EntityRoute::Update
                | EntityRoute::Transition
                | EntityRoute::Restore
        )
    ) && !is_dry_run;
    if let Some(version) = result.get("version").filter(|_| is_record) {
        response.headers_mut().extend(HeaderValue::from_str(&format!("\"{version}\"")).map(|tag| (header::ETAG, tag)));
    }
    if is_record && route.verb == Some(EntityRoute::Create) {
        *response.status_mut() = StatusCode::CREATED;
        let path = entity.and_then(|entity| HeaderValue::from_str(&location(entity, &result)).ok());
        response.headers_mut().extend(path.map(|path| (header::LOCATION, path)));
    }
    Ok(response)
}

fn location(entity: &Entity, record: &Map<String, Json>) -> String {
    let parts = entity.key_fields().filter_map(|field| record.get(field.name));
    let parts = parts.map(|part| {
        utf8_percent_encode(&part.as_str().map_or_else(|| part.to_string(), Into::into), IN_SEGMENT).to_string()
    });
    format!("{}/{}", ENTITY.replace("{entity}", entity.name), parts.collect::<Vec<_>>().join(","))
}

//! Gives each request an id and a log line, and turns an error into a problem document.

use std::time::Instant;

use axum::{
    body::Body,
    extract::{MatchedPath, Request},
    http::{HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tracing::{Instrument, field::Empty};

use super::server::Server;
use crate::{
    engine::traces::{TRACEPARENT, joined, note_failure},
    schema::{Code, Error, SPANS},
};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const METHODS: [&str; 9] = ["GET", "POST", "PATCH", "PUT", "DELETE", "HEAD", "OPTIONS", "CONNECT", "TRACE"];

#[derive(Clone)]
pub struct RequestId(pub String);

/// An error on its way out. [`observe`] writes the body, since it knows the request's id.
#[derive(Clone)]
pub struct Problem(pub Error);

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code().status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let advice = matches!(self.0.code(), Code::Unavailable | Code::Timeout | Code::RateLimited)
            .then_some([(header::RETRY_AFTER, "1")]);
        (status, advice, [(header::CONTENT_TYPE, "application/problem+json")], axum::Extension(self), ())
            .into_response()
    }
}

pub fn json_response(body: &impl Serialize) -> Response {
    axum::Json(body).into_response()
}

pub async fn observe<F: Future<Output = Response>>(
    server: &Server,
    mut request: Request,
    next: impl FnOnce(Request) -> F,
) -> Response {
    let (id, started) = (format!("{:016x}", rand::random::<u64>()), Instant::now());
    // The route's pattern, never the URL: ids, filters and link secrets stay out of the log.
    let route = request.extensions().get::<MatchedPath>().cloned();
    // Any other is a caller's text.
    let method = METHODS.into_iter().find(|method| request.method() == *method).unwrap_or("_OTHER");
    request.extensions_mut().insert(RequestId(id.clone()));
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    let span = tracing::debug_span!(
        target: SPANS, "request", otel.name = format!("{} {route}", method.replace("_OTHER", "HTTP")), otel.kind = "server", http.route = route,
        http.request.method = method, onefold.request_id = id, http.response.status_code = Empty, error.type = Empty,
        otel.status_code = Empty,
    );
    let span = joined(span, request.headers().get(TRACEPARENT).and_then(|parent| parent.to_str().ok()));
    let logged = span.in_scope(|| tracing::info_span!("request", request_id = id));
    let mut response = next(request).instrument(logged).instrument(span.clone()).await;

    if let Some(Problem(error)) = response.extensions_mut().remove() {
        *response.body_mut() = Body::from(error.publish(&id).to_string());
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    let status = response.status().as_u16();
    span.record("http.response.status_code", i64::from(status));
    if status >= 500 {
        note_failure(&span, response.status().as_str());
    }
    tracing::info!(request_id = id, %method, route, status, micros = started.elapsed().as_micros() as u64, "answered");
    server.engine.metrics.count_request(route, response.status().as_str());
    let headers = response.headers_mut();
    headers.extend(HeaderValue::from_str(&id).map(|id| (REQUEST_ID, id)));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

//! Origins, and requests to other servers.

mod address;

pub use address::is_public;
use serde_json::Value as Json;
use tracing::{Instrument, field::Empty};
use url::Url;

use crate::{
    engine::traces::{TRACEPARENT, note_failure, traceparent},
    schema::{Result, SPANS},
};

/// It follows no redirect, which could carry a request and its credential elsewhere.
pub fn http_client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?)
}

/// Sends a request, as a span of the trace. That has only the host, since the rest of a URL may be a secret.
pub async fn send(request: reqwest::RequestBuilder) -> reqwest::Result<reqwest::Response> {
    let (client, request) = request.build_split();
    let mut request = request?;
    let span = tracing::debug_span!(
        target: SPANS, "send", otel.name = %request.method(), otel.kind = "client", http.request.method = %request.method(),
        server.address = request.url().host_str(), http.response.status_code = Empty, error.type = Empty,
        otel.status_code = Empty,
    );
    let parent = span.in_scope(traceparent).and_then(|parent| parent.parse().ok());
    request.headers_mut().extend(parent.map(|parent| (http::HeaderName::from_static(TRACEPARENT), parent)));
    let answer = client.execute(request).instrument(span.clone()).await;
    let status = answer.as_ref().map(reqwest::Response::status).inspect_err(|_| note_failure(&span, "no_answer"));
    if let Ok(status) = status {
        span.record("http.response.status_code", i64::from(status.as_u16()));
        if status.as_u16() >= 400 {
            note_failure(&span, status.as_str());
        }
    }
    answer
}

/// The body, or `None` where it is not JSON or has more than `most` bytes.
pub async fn read_json(mut response: reqwest::Response, most: usize) -> reqwest::Result<Option<Json>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > most {
            return Ok(None);
        }
    }
    Ok(serde_json::from_slice(&body).ok())
}
pub fn parse_origin(text: &str) -> Result<Url, &'static str> {
    let is_origin = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    Url::parse(text.trim()).ok().filter(is_origin).ok_or("it must be like https://example.com, with no path")
}

/// An origin, or a path under one.
pub fn parse_base_url(text: &str) -> Result<Url, &'static str> {
    let is_plain =
        |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._~".contains(&b));
    let is_base = |url: &Url| {
        parse_origin(&url.origin().ascii_serialization()).is_ok()
            && url.as_str() == url.origin().ascii_serialization() + url.path()
            && url.path().trim_end_matches('/').split('/').skip(1).all(is_plain)
    };
    Url::parse(text.trim()).ok().filter(is_base).ok_or(
        "it must be like https://example.com or https://example.com/backend, with only letters, digits and -._~ in the path",
    )
}

/// Such a URL as others are built on it: without a final slash.
pub fn base_of(url: &Url) -> String {
    url.as_str().trim_end_matches('/').into()
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(|host| LOOPBACK.contains(&host))
}

pub const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

//! The routes for probes and for Prometheus. They are answered even when the server is full.

use std::time::Duration;

use axum::{
    Router,
    extract::{Request, State},
    http::header,
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::json;

use crate::{
    modules::{net::is_loopback, runs::count_unfinished_runs},
    schema::{Error, Result, sign_in},
    surfaces::http::{Address, Problem, Resource, SharedServer, json_response},
};

pub fn router() -> Router<SharedServer> {
    Router::new()
        .route("/healthz", get(async || json_response(&json!({"status": "ok"}))))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}

async fn ready(State(server): State<SharedServer>) -> Result<Response, Problem> {
    server.engine.store.probe().await?;
    Ok(json_response(&json!({"status": "ready"})))
}

/// The figures name every operation in use, so outside a developer's own machine they are for admins.
async fn metrics(State(server): State<SharedServer>, request: Request) -> Result<Response, Problem> {
    // A proxy on the same machine connects from loopback too, but adds a header or keeps the outside host.
    let host =
        request.headers().get(header::HOST).and_then(|host| format!("http://{}", host.to_str().ok()?).parse().ok());
    let is_local = is_loopback(&server.settings.public_url)
        && host.as_ref().is_some_and(is_loopback)
        && ["forwarded", "x-forwarded-for", "x-real-ip"].iter().all(|name| !request.headers().contains_key(*name))
        && server.settings.trusted_proxies == 0
        && Address::of(&request, 0).0.to_canonical().is_loopback();
    let (head, _) = request.into_parts();
    if !is_local && !server.identify(&head.headers, Resource::Api).await?.ok_or_else(sign_in)?.is_admin() {
        return Err(Error::forbidden("The metrics are for admins.").into());
    }
    let mut gauges =
        vec![("requests_in_hand", "Requests that are being answered", server.admission.in_flight() as i64)];
    gauges.push((
        "memory_held_bytes",
        "What large reads, arguments and unsent answers hold of the budget",
        server.engine.store.memory.held() as i64,
    ));
    // The rest matters most when the database is in trouble.
    let db = server.engine.store.reader();

    if let Ok(Ok(count)) = tokio::time::timeout(Duration::from_secs(1), count_unfinished_runs(&db)).await {
        gauges.push(("runs_unfinished", "Runs that are pending or running, on all replicas", count));
    }
    let kind = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((kind, server.engine.metrics.text(&gauges)?).into_response())
}

//! Bounds the requests in flight and the memory of their bodies. The excess is refused at once, rather than queued.

use std::sync::atomic::Ordering;

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{MatchedPath, Request},
    http::{HeaderValue, Method, header},
    response::{IntoResponse, Response},
};
use futures_util::stream;
use tokio::sync::Semaphore;
use tower_http::timeout::DeadlineBody;

use super::{
    linger::{self, Discards},
    observe::Problem,
    server::Server,
};
use crate::{engine::overloaded, schema::limits, store::Charge};

/// Bodies below this size are bounded well enough by their number.
const SMALL_BYTES: u64 = 64 << 10;

pub struct Admission {
    most: usize,
    requests: Semaphore,
    bytes: Semaphore,
    discards: Discards,
}

impl Admission {
    pub fn for_requests(most: usize) -> Self {
        Self {
            most,
            requests: Semaphore::new(most),
            bytes: Semaphore::new(limits::BODIES_BYTES),
            discards: Default::default(),
        }
    }

    pub fn in_flight(&self) -> usize {
        self.most - self.requests.available_permits()
    }
}

/// A file is not held in memory, and may take as long as it keeps moving.
fn takes_files(route: &str) -> bool {
    route.contains("/links/{")
        || ["/api/v1/files", "/-/import", "/files/{field}"].iter().any(|end| route.ends_with(end))
}

/// An answer's bytes, which stay charged until the client has taken the last of them.
struct Unsent {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn charged(server: &Server, response: Response, may_refuse: bool) -> Response {
    let Some(size) = response.body().size_hint().exact().filter(|size| *size > SMALL_BYTES) else { return response };
    let (_charge, (head, body)) = (server.engine.store.memory.charge(), response.into_parts());
    match _charge.raise_to(size as usize) {
        Err(error) if may_refuse => return Problem(error).into_response(),
        _ => _charge.force(size as usize),
    }
    let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    Response::from_parts(head, Bytes::from_owner(Unsent { bytes, _charge }).into())
}

pub async fn admit<F: Future<Output = Response>>(
    server: &Server,
    mut request: Request,
    next: impl FnOnce(Request) -> F,
) -> Response {
    let size = request.body().size_hint().exact().unwrap_or(u64::MAX).min(limits::BODY_BYTES as u64);
    let is_held =
        size > 0 && !request.extensions().get::<MatchedPath>().is_some_and(|route| takes_files(route.as_str()));
    let is_read = (size > 0)
        .then(|| linger::watch(&mut request, server.settings.client_timeout, server.admission.discards.clone()));
    if is_held {
        request = request.map(|body| Body::new(DeadlineBody::new(server.settings.client_timeout, body)));
    }
    // A small body is read first, so that a slow client takes no place, and a refusal leaves the connection usable.
    if is_held && size <= SMALL_BYTES {
        let read = axum::body::to_bytes(std::mem::take(request.body_mut()), usize::MAX).await;
        *request.body_mut() =
            read.map_or_else(|error| Body::from_stream(stream::iter([Err::<Bytes, _>(error)])), Body::from);
    }
    let bytes = if is_held && size > SMALL_BYTES { size as u32 } else { 0 };
    let may_refuse = request.method() == Method::GET;
    let mut response = match (server.admission.requests.try_acquire(), server.admission.bytes.try_acquire_many(bytes)) {
        (Ok(_place), Ok(_memory)) => charged(server, next(request).await, may_refuse).await,
        _ => Problem(overloaded()).into_response(),
    };
    // The rest of the body may never come, and then the connection is of no further use.
    if response.status().as_u16() >= 400 && is_read.is_some_and(|is_read| !is_read.load(Ordering::Relaxed)) {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

//! Bounds the requests in hand and the memory of their bodies. The excess is refused at once, rather than queued.

use axum::{
    body::{Body, HttpBody},
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::Response,
};
use tokio::sync::Semaphore;
use tower_http::timeout::DeadlineBody;

use super::{Problem, Shared};
use crate::{engine::overloaded, limits};

/// Bodies below this size are bounded well enough by their number.
const SMALL_BYTES: u64 = 64 << 10;

pub struct Room {
    most: usize,
    requests: Semaphore,
    bytes: Semaphore,
}

impl Room {
    pub fn for_requests(most: usize) -> Self {
        Self { most, requests: Semaphore::new(most), bytes: Semaphore::new(limits::BODIES_BYTES) }
    }

    pub fn in_hand(&self) -> usize {
        self.most - self.requests.available_permits()
    }
}

/// A file is not held in memory, and may take as long as it keeps moving.
fn takes_files(route: &str) -> bool {
    route.starts_with("/links/")
        || ["/api/v1/files", "/-/import", "/files/{field}"].iter().any(|end| route.ends_with(end))
}

pub async fn admit(State(server): State<Shared>, mut request: Request, next: Next) -> Result<Response, Problem> {
    let _place = server.room.requests.try_acquire().map_err(|_| overloaded())?;
    let size = request.body().size_hint().exact().unwrap_or(u64::MAX).min(limits::BODY_BYTES as u64);
    let mut _memory = None;
    if size > 0 && !request.extensions().get::<MatchedPath>().is_some_and(|route| takes_files(route.as_str())) {
        _memory = (size > SMALL_BYTES)
            .then(|| server.room.bytes.try_acquire_many(size as u32))
            .transpose()
            .map_err(|_| overloaded())?;
        request = request.map(|body| Body::new(DeadlineBody::new(server.serving.client_timeout, body)));
    }
    Ok(next.run(request).await)
}

//! Takes the rest of a refused body off the wire. Closing a connection with bytes unread resets it, and a client that
//! sends everything before it reads would get the reset in place of the refusal.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
    http::header,
};
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};
use tokio::{runtime::Handle, task::AbortHandle, time::timeout};

use crate::schema::{Result, limits};

/// A client that is silent for so long has stopped sending.
const SILENCE: Duration = Duration::from_secs(2);

/// The tasks that discard a body, oldest first.
#[derive(Clone, Default)]
pub struct Discards(Arc<Mutex<VecDeque<AbortHandle>>>);

impl Discards {
    /// The oldest makes way, since its client has had the most time to read the refusal.
    fn add(&self, task: AbortHandle) {
        let mut tasks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tasks.retain(|task| !task.is_finished());
        if tasks.len() >= limits::DISCARDED_BODIES {
            tasks.pop_front().inspect(AbortHandle::abort);
        }
        tasks.push_back(task);
    }
}

struct Lingering {
    body: Body,
    is_read: Arc<AtomicBool>,
    /// Otherwise the client waits to be asked for the body, and reading would ask.
    is_coming: bool,
    timeout: Duration,
    discards: Discards,
}

/// Gives a flag that says whether the body was read to its end. If not, the rest is discarded, for `patience` at most.
pub fn watch(request: &mut Request, timeout: Duration, discards: Discards) -> Arc<AtomicBool> {
    let (is_read, is_coming) = (Arc::<AtomicBool>::default(), !request.headers().contains_key(header::EXPECT));
    let body = std::mem::take(request.body_mut());
    *request.body_mut() = Body::new(Lingering { body, is_read: is_read.clone(), is_coming, timeout, discards });
    is_read
}

impl HttpBody for Lingering {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.is_coming = true;
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.is_read.fetch_or(frame.is_none() || self.body.is_end_stream(), Ordering::Relaxed);
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if self.is_coming
            && !self.is_read.load(Ordering::Relaxed)
            && let Ok(runtime) = Handle::try_current()
        {
            let mut rest = std::mem::take(&mut self.body).into_data_stream();
            let discard = async move { while let Ok(Some(Ok(_))) = timeout(SILENCE, rest.next()).await {} };
            self.discards.add(runtime.spawn(timeout(self.timeout, discard)).abort_handle());
        }
    }
}

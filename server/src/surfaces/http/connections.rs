//! Accepts connections, bounds their number, and closes those whose clients stall.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{Router, extract::ConnectInfo};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpListener,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_io_timeout::TimeoutStream;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower_service::Service;

use crate::schema::Result;

/// Bytes in a request's head, which is also the most that a connection buffers.
const BUFFER_BYTES: usize = 128 << 10;
/// How long a new connection is safe from being dismissed before its first request.
const GRACE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    pub connections: usize,
    pub timeout: Duration,
}

/// An open connection's place.
struct Slot {
    /// When it was seated or last brought a request, in microseconds since `Seats::started`.
    last_heard: AtomicU64,
    has_asked: AtomicBool,
    leave: CancellationToken,
    _taken: OwnedSemaphorePermit,
}

fn micros_since(started: Instant) -> u64 {
    started.elapsed().as_micros() as u64
}

struct Slots {
    started: Instant,
    most: usize,
    free: Arc<Semaphore>,
    taken: Vec<Weak<Slot>>,
}

impl Slots {
    /// Where none is free, the connections that have been quiet the longest are asked to leave. Otherwise idle clients
    /// could keep everyone else out.
    async fn take(&mut self, leave: CancellationToken) -> Arc<Slot> {
        let mut free = self.free.clone().try_acquire_owned().ok();
        let _taken = loop {
            if let Some(free) = free {
                break free;
            }
            self.dismiss_quietest();
            let waited = tokio::time::timeout(Duration::from_millis(20), self.free.clone().acquire_owned()).await;
            free = waited.ok().and_then(Result::ok);
        };
        if self.taken.len() >= 2 * self.most {
            self.taken.retain(|slot| slot.strong_count() > 0);
        }
        let last_heard = micros_since(self.started).into();
        let slot = Arc::new(Slot { last_heard, has_asked: false.into(), leave, _taken });
        self.taken.push(Arc::downgrade(&slot));
        slot
    }

    /// Several at a time, so that the sorting is rare.
    fn dismiss_quietest(&self) {
        let mut staying: Vec<_> =
            self.taken.iter().filter_map(Weak::upgrade).filter(|slot| !slot.leave.is_cancelled()).collect();
        staying.sort_by_cached_key(|slot| slot.last_heard.load(Relaxed));
        let now = micros_since(self.started);
        let has_had_its_turn = |slot: &&Arc<Slot>| {
            slot.has_asked.load(Relaxed) || slot.last_heard.load(Relaxed) + GRACE.as_micros() as u64 <= now
        };
        staying.iter().take(self.most.div_ceil(32)).take_while(has_had_its_turn).for_each(|slot| slot.leave.cancel());
    }
}

/// Serves until `stop`, and then until the requests in flight are answered.
pub async fn serve(mut listener: TcpListener, router: Router, bounds: ConnectionLimits, stop: CancellationToken) {
    let (open, mut builder, started) = (TaskTracker::new(), http1::Builder::new(), Instant::now());
    builder.timer(TokioTimer::new()).header_read_timeout(bounds.timeout).max_buf_size(BUFFER_BYTES);
    let mut slots =
        Slots { started, most: bounds.connections, free: Semaphore::new(bounds.connections).into(), taken: Vec::new() };
    // This prepares each route once, instead of for each request.
    let router = router.with_state(());
    loop {
        let accept = async {
            // axum's `accept` waits and tries again where the process is out of file descriptors.
            let accepted = axum::serve::Listener::accept(&mut listener).await;
            (accepted, slots.take(stop.child_token()).await)
        };
        let Some(((stream, peer), slot)) = stop.run_until_cancelled(accept).await else { break };
        drop(stream.set_nodelay(true));
        let (mut stream, router, heard) = (TimeoutStream::new(stream), router.clone(), slot.clone());
        stream.set_write_timeout(Some(bounds.timeout));
        let service = service_fn(move |mut request: Request<Incoming>| {
            heard.last_heard.store(micros_since(started), Relaxed);
            heard.has_asked.store(true, Relaxed);
            request.extensions_mut().insert(ConnectInfo(peer));
            router.clone().call(request)
        });
        let connection = builder.serve_connection(TokioIo::new(Box::pin(stream)), service).with_upgrades();
        open.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            // hyper would wait for the rest of a first request's head.
            if slot.leave.run_until_cancelled(connection.as_mut()).await.is_none() && slot.has_asked.load(Relaxed) {
                connection.as_mut().graceful_shutdown();
                drop(connection.await);
            }
        });
    }
    drop(listener);
    open.close();
    open.wait().await;
}

//! Accepts connections, and closes those whose clients stall.

use std::time::Duration;

use axum::{Router, extract::ConnectInfo};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio_io_timeout::TimeoutStream;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower_service::Service;

/// Bytes in a request's head, which is also the most that a connection buffers.
const BUFFER_BYTES: usize = 128 << 10;

/// Serves until `stop`, and then until the requests in hand are answered.
pub async fn serve(mut listener: TcpListener, router: Router, patience: Duration, stop: CancellationToken) {
    let (open, mut builder) = (TaskTracker::new(), http1::Builder::new());
    builder.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(BUFFER_BYTES);
    // This prepares each route once, instead of for each request.
    let router = router.with_state(());
    loop {
        // axum's `accept` waits and tries again where the process is out of file descriptors.
        let (stream, peer) = tokio::select! {
            accepted = axum::serve::Listener::accept(&mut listener) => accepted,
            () = stop.cancelled() => break,
        };
        drop(stream.set_nodelay(true));
        let (mut stream, router) = (TimeoutStream::new(stream), router.clone());
        stream.set_write_timeout(Some(patience));
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            router.clone().call(request)
        });
        let connection = builder.serve_connection(TokioIo::new(Box::pin(stream)), service).with_upgrades();
        let stop = stop.child_token();
        open.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                drop(connection.await);
            }
        });
    }
    drop(listener);
    open.close();
    open.wait().await;
}

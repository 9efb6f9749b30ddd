//! Bodies that are files: taken in and sent out a chunk at a time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    extract::{FromRequest, Multipart, Request},
    http::{HeaderValue, header},
    response::Response,
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::mpsc;

use crate::{
    engine::Engine,
    modules::files::{Chunks, FileStream, Storage},
    schema::{Code, Error, File, Result, limits},
};

/// How long a sender may be silent.
const MOST_WAIT: Duration = Duration::from_secs(60);

fn broken() -> Error {
    Error::new(Code::Malformed, "The upload broke off, and nothing was kept. Send it again.")
}

fn no_file() -> Error {
    Error::new(Code::Malformed, "A form must have one file and nothing else. Options go in the URL's query.")
}

fn patient<E>(chunks: impl Stream<Item = Result<Bytes, E>> + Send + 'static) -> Chunks {
    let chunks = stream::try_unfold(Box::pin(chunks), async |mut chunks| {
        let next = tokio::time::timeout(MOST_WAIT, chunks.next()).await.map_err(|_| broken())?;
        Ok(next.transpose().map_err(|_| broken())?.map(|chunk| (chunk, chunks)))
    });
    chunks.boxed()
}

/// The file in a request: its whole body, or the one part of a form. Nothing of a plain body is read yet, so a
/// client that waits for `100 Continue` sends nothing if it is refused.
pub async fn incoming(request: Request, name: &str) -> Result<FileStream> {
    let [content_type, size] = [header::CONTENT_TYPE, header::CONTENT_LENGTH]
        .map(|name| request.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned));
    let size = size.and_then(|size| size.parse().ok());
    if !content_type.as_ref().is_some_and(|kind| kind.starts_with("multipart/form-data")) {
        return Ok(FileStream::new(
            name,
            content_type.as_deref(),
            size,
            patient(request.into_body().into_data_stream()),
        ));
    }
    // The parser holds all that is not a file's bytes, so that much is limited.
    let (in_file, mut held) = (Arc::new(AtomicBool::new(false)), 0);
    let is_in_file = in_file.clone();
    let request = request.map(|body| {
        // The parser buffers for as long as chunks are ready, and takes an end that comes with the first chunk for a
        // broken form. So it gets a pause before each, and before the end.
        let end = stream::once(std::future::ready(Ok(Bytes::new())));
        let chunks = patient(body.into_data_stream()).chain(end).then(async |chunk| {
            tokio::task::yield_now().await;
            chunk
        });
        outgoing(chunks.map(move |chunk| {
            held += chunk.as_ref().ok().filter(|_| !is_in_file.load(Ordering::Relaxed)).map_or(0, Bytes::len);
            if held > limits::BODY_BYTES { Err(broken()) } else { chunk }
        }))
    });

    let mut form = Multipart::from_request(request, &()).await.map_err(|_| no_file())?;
    // A part borrows from its form, so a task holds both.
    let ((head, heard), (sender, mut receiver)) = (tokio::sync::oneshot::channel(), mpsc::channel(1));
    tokio::spawn(async move {
        let Ok(Some(mut part)) = form.next_field().await else { return };
        let Some(name) = part.file_name().map(str::to_owned) else { return };
        in_file.store(true, Ordering::Relaxed);
        drop(head.send((name, part.content_type().map(str::to_owned))));
        while let Some(chunk) = part.next().await {
            if sender.send(chunk.map_err(|_| broken())).await.is_err() {
                return;
            }
        }
        drop(part);
        in_file.store(false, Ordering::Relaxed);
        if !matches!(form.next_field().await, Ok(None)) {
            drop(sender.send(Err(no_file())).await);
        }
    });
    let (own_name, content_type) = heard.await.map_err(|_| no_file())?;
    let chunks = stream::poll_fn(move |context| receiver.poll_recv(context)).boxed();
    Ok(FileStream::new(if name.is_empty() { &own_name } else { name }, content_type.as_deref(), None, chunks))
}

/// A failure half way breaks the connection, so that the client does not take the part for the whole.
fn outgoing(chunks: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Body {
    Body::from_stream(chunks.map_err(|error| {
        tracing::warn!(?error, "a stream broke off");
        std::io::Error::other(error.to_string())
    }))
}

/// A file that a browser saves and never runs, whatever its type.
pub fn attachment(FileStream { name, content_type, size, chunks }: FileStream) -> Response {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".-_ ".contains(c), "_");
    let exact = utf8_percent_encode(&name, const { &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_') });
    // With nosniff, these are the types that another page could load as a script or a style sheet.
    let is_code = content_type.ends_with("script") || content_type.contains("javascript") || content_type == "text/css";
    let head = [
        (header::CONTENT_TYPE, if is_code { "application/octet-stream".into() } else { content_type }),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}")),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox".into()),
        (header::CACHE_CONTROL, "no-store".into()),
    ];
    let head = head.into_iter().chain(size.map(|size| (header::CONTENT_LENGTH, size.to_string())));
    let mut response = Response::new(outgoing(chunks));
    response.headers_mut().extend(head.filter_map(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?))));
    response
}

pub async fn download(engine: &Engine, File { id, name, size, content_type }: File) -> Result<Response> {
    Ok(attachment(FileStream {
        name,
        content_type,
        size: Some(size),
        chunks: engine.module::<Storage>()?.get(id).await?,
    }))
}

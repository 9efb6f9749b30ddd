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
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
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

/// The name in a part's `filename*`, which .NET adds for one that is not ASCII.
fn exact_name(headers: &HeaderMap) -> Option<String> {
    let disposition = String::from_utf8_lossy(headers.get(header::CONTENT_DISPOSITION)?.as_bytes());
    let outside_quotes: String = disposition.split('"').step_by(2).collect();
    let value = outside_quotes.split(';').find_map(|each| each.trim().strip_prefix("filename*="))?;
    let (charset, rest) = value.split_once('\'')?;
    let bytes: Vec<u8> = percent_decode_str(rest.split_once('\'')?.1).collect();
    Some(encoding_rs::Encoding::for_label(charset.as_bytes())?.decode(&bytes).0.into_owned())
}

/// .NET writes the plain `filename` as a mail's header would, and some of its programs send only that.
fn decoded_name(name: &str) -> String {
    let encoded = name
        .get(10..)
        .filter(|_| name[..10].eq_ignore_ascii_case("=?utf-8?b?"))
        .and_then(|rest| rest.strip_suffix("?="));
    encoded.and_then(|it| String::from_utf8(STANDARD.decode(it).ok()?).ok()).unwrap_or_else(|| name.to_owned())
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
        let Some(name) = exact_name(part.headers()).or_else(|| part.file_name().map(decoded_name)) else { return };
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
pub fn outgoing(chunks: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Body {
    Body::from_stream(chunks.map_err(|error| {
        tracing::warn!(?error, "a stream broke off");
        std::io::Error::other(error.to_string())
    }))
}

/// A file that a browser saves and never runs, whatever its type.
pub fn attachment(FileStream { name, content_type, size, chunks, .. }: FileStream) -> Response {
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

/// The file, or the one part of it that the request's `Range` asks for. A file never changes, so its id is its tag.
pub async fn download(
    engine: &Engine,
    File { id, name, size, content_type }: File,
    request: &HeaderMap,
) -> Result<Response> {
    let tag = format!("\"file-{}\"", id.simple());
    let is_same = request.get(header::IF_RANGE).is_none_or(|known| *known == tag);
    let asked = request
        .get(header::RANGE)
        .filter(|_| is_same)
        .and_then(|range| http_range_header::parse_range_header(range.to_str().ok()?).ok());
    let part = match asked.filter(|ranges| ranges.len() == 1).map(|ranges| ranges.validate(size)) {
        None => None,
        Some(Ok(ranges)) => ranges.first().map(|range| *range.start()..range.end() + 1),
        Some(Err(_)) => {
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, format!("bytes */{size}"))])
                .into_response());
        }
    };
    let (chunks, sent) = (
        engine.module::<Storage>()?.get_part(id, part.clone()).await?,
        part.as_ref().map_or(size, |part| part.end - part.start),
    );
    let file = attachment(FileStream { name, content_type, charset: None, size: Some(sent), chunks });
    let file = ([(header::ACCEPT_RANGES, "bytes".into()), (header::ETAG, tag)], file);
    Ok(match part {
        Some(part) => (
            StatusCode::PARTIAL_CONTENT,
            [(header::CONTENT_RANGE, format!("bytes {}-{}/{size}", part.start, part.end - 1))],
            file,
        )
            .into_response(),
        None => file.into_response(),
    })
}

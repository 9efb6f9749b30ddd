//! A request's body as JSON.

use axum::http::{HeaderMap, header};
use serde_json::{Map, Value as Json};

use crate::schema::{Code, Error, Result, check_values, limits};

pub fn malformed(detail: impl Into<String>) -> Error {
    Error::new(Code::Malformed, detail)
}

/// The body as a JSON object; an empty body is an empty one.
pub async fn json_object(headers: &HeaderMap, body: axum::body::Body) -> Result<Map<String, Json>> {
    let too_large =
        || Error::new(Code::TooLarge, format!("The body is over the limit of {} MiB.", limits::BODY_BYTES >> 20));
    let announced = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    // A client that is still sending may not read an early answer, so a body a little over the limit is taken in.
    if announced.is_some_and(|length| length > 4 * limits::BODY_BYTES) {
        return Err(too_large());
    }
    let bytes = axum::body::to_bytes(body, announced.unwrap_or_default().max(limits::BODY_BYTES)).await;
    let bytes =
        bytes.map_err(|_| if announced.is_some() { malformed("The body ended early.") } else { too_large() })?;
    if bytes.len() > limits::BODY_BYTES {
        return Err(too_large());
    }
    check_values(&bytes)?;
    match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
        [] => Ok(Map::new()),
        text => match serde_json::from_slice(text)
            .map_err(|error| malformed(format!("The body is not valid JSON: {error}.")))?
        {
            Json::Object(members) => Ok(members),
            _ => Err(malformed("The body must be a JSON object.")),
        },
    }
}

//! Requests to other servers.

use serde_json::Value as Json;

use crate::Result;

/// It follows no redirect, which could carry a request and its credential elsewhere.
pub fn client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?)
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

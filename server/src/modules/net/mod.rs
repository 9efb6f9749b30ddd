//! Origins, and requests to other servers.

mod address;

pub use address::is_public;
use serde_json::Value as Json;
use url::Url;

use crate::schema::Result;

/// It follows no redirect, which could carry a request and its credential elsewhere.
pub fn http_client() -> Result<reqwest::Client> {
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
pub fn parse_origin(text: &str) -> Result<Url, &'static str> {
    let is_origin = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    Url::parse(text.trim()).ok().filter(is_origin).ok_or("it must be like https://example.com, with no path")
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(|host| LOOPBACK.contains(&host))
}

pub const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

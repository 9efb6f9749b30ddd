//! Which redirect URIs a client may have, and when a request's is one of them.

use url::Url;

use crate::{
    modules::net::is_loopback,
    schema::{Result, spelling},
};

const RUNS_IN_THE_BROWSER: [&str; 7] = ["javascript", "data", "file", "vbscript", "blob", "about", "filesystem"];

/// An entry of the allowlist admits its scheme and host, below its path, and at its port or on loopback any.
pub fn check(uri: &str, allowlist: &[Url]) -> Result<Url, String> {
    let wrong = |why: &str| format!("The redirect URI {} {why}.", spelling::excerpt(uri));
    let url = Url::parse(uri)
        .ok()
        .filter(|_| uri.len() <= 2_000 && !uri.contains(|c: char| c.is_control() || c == ' '))
        .ok_or_else(|| wrong("is not an absolute URI"))?;
    let admits = |entry: &Url| {
        let below = format!("{}/", url.path()).starts_with(&format!("{}/", entry.path().trim_end_matches('/')));
        (entry.scheme(), entry.host_str()) == (url.scheme(), url.host_str())
            && (entry.port() == url.port() || is_loopback(&url))
            && below
    };
    let why = match url.scheme() {
        scheme if RUNS_IN_THE_BROWSER.contains(&scheme) => "has a scheme that is never allowed",
        "http" if !is_loopback(&url) => "must use https, unless it is on loopback",
        _ if url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() => {
            "must have no fragment and no user name"
        }
        _ if !allowlist.is_empty() && !allowlist.iter().any(admits) => "is not on this server's allowlist",
        _ => return Ok(url),
    };
    Err(wrong(why))
}

/// Exactly, but for the port on loopback, which a native client picks anew each time (RFC 8252).
pub fn matches(registered: &str, asked: &str) -> bool {
    let without_port = |uri: &str| {
        let mut url = Url::parse(uri).ok().filter(is_loopback)?;
        url.set_port(None).ok().map(|()| url)
    };
    registered == asked || without_port(registered).is_some_and(|url| Some(url) == without_port(asked))
}

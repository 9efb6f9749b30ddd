//! Client ID Metadata Documents, and the keys that they name. A URL is a stranger's, so where it leads is checked first.

use std::{
    collections::HashMap,
    net::SocketAddr,
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use http::{HeaderMap, header};
use jsonwebtoken::jwk::Jwk;
use serde::Deserialize;
use serde_json::Value as Json;
use url::{Host, Url};

use super::metadata::{Metadata, PRIVATE_KEY_JWT};
use crate::{
    modules::net::{is_public, send},
    schema::{Error, Result},
};

const BYTES: usize = 16 * 1024;
const TIME: Duration = Duration::from_secs(5);
/// How long an answer is kept where it says nothing, and at most.
const KEPT: Duration = Duration::from_secs(300);
const MOST_KEPT: Duration = Duration::from_secs(86_400);
/// How soon an unknown key may have the keys fetched again.
const REFETCH_AFTER: Duration = Duration::from_secs(10);
const MOST_ANSWERS: usize = 500;

struct Fetched {
    body: Json,
    at: Instant,
    lasts: Duration,
}

#[derive(Default)]
pub struct ClientDocuments {
    pub are_off: bool,
    /// The operator's own copies, by their `client_id`.
    pinned: HashMap<String, Json>,
    fetched: Mutex<HashMap<String, Fetched>>,
}

fn described(document: &Json, client_id: &str) -> Result<Metadata, &'static str> {
    let metadata = Metadata::deserialize(document).map_err(|_| "it is not a JSON description of a client")?;
    let can_sign = metadata.allows(PRIVATE_KEY_JWT) && (metadata.jwks.is_some() || metadata.jwks_uri.is_some());
    if metadata.client_id.as_deref() != Some(client_id) {
        return Err("its client_id is not its own URL");
    } else if !can_sign && !metadata.allows("none") {
        return Err("its token_endpoint_auth_method must be none, or private_key_jwt with jwks or jwks_uri");
    }
    Ok(metadata)
}

impl ClientDocuments {
    pub fn new(are_off: bool, files: &[PathBuf]) -> Result<Self> {
        let read = |path: &PathBuf| -> Result<(String, Json), String> {
            let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
            let document: Json = serde_json::from_slice(&bytes).map_err(|error| error.to_string())?;
            let id = checked_url(document["client_id"].as_str().unwrap_or_default())?.to_string();
            described(&document, &id).map(|_| (id, document)).map_err(Into::into)
        };
        let named = |path: &PathBuf| {
            read(path).map_err(|why| Error::invalid(format!("ONEFOLD_PINNED_CLIENTS: {}: {why}.", path.display())))
        };
        Ok(Self { are_off, pinned: files.iter().map(named).collect::<Result<_>>()?, ..Self::default() })
    }

    pub async fn of(&self, client_id: &str) -> Result<Metadata, String> {
        if self.are_off {
            return Err("this server takes none, so the client must register".into());
        } else if let Some(document) = self.pinned.get(client_id) {
            return Ok(described(document, client_id)?);
        }
        let (url, is_valid) = (checked_url(client_id)?, |body: &Json| described(body, client_id).is_ok());
        let document = self.get(&url, false, MOST_KEPT, is_valid).await;
        let host = url.host_str();
        let document = document.inspect_err(|why| tracing::warn!(host, why, "a client's document was not fetched"))?;
        Ok(described(&document, client_id)?)
    }

    /// The client's key with this id, or else its first.
    pub async fn key(&self, client_id: &str, id: Option<&str>) -> Result<Jwk, String> {
        let (metadata, is_pinned) = (self.of(client_id).await?, self.pinned.contains_key(client_id));
        let pick = |set: &Json| {
            let mut keys = set["keys"].as_array()?.iter().filter(|key| key["use"] != "enc");
            Jwk::deserialize(keys.find(|key| id.is_none_or(|id| key["kid"] == id))?).ok()
        };
        let mut key = metadata.jwks.as_ref().and_then(pick);
        let url =
            metadata.jwks_uri.and_then(|url| Url::parse(&url).ok()).filter(|url| is_pinned || url.scheme() == "https");
        for within in [MOST_KEPT, REFETCH_AFTER] {
            if let Some(url) = url.as_ref().filter(|_| key.is_none()) {
                key = pick(&self.get(url, is_pinned, within, |set| set["keys"].is_array()).await?);
            }
        }
        key.ok_or("the client's document has no such key".into())
    }

    /// A copy serves for as long as its headers say, if it is no older than `within`. Only a valid one is kept.
    async fn get(
        &self,
        url: &Url,
        is_trusted: bool,
        within: Duration,
        is_valid: impl Fn(&Json) -> bool,
    ) -> Result<Json, String> {
        let kept = || self.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(copy) = kept().get(url.as_str()).filter(|copy| copy.at.elapsed() < copy.lasts.min(within)) {
            return Ok(copy.body.clone());
        }
        let addresses = match url.host() {
            Some(Host::Domain(name)) => {
                let found = tokio::net::lookup_host((name, url.port_or_known_default().unwrap_or(443)));
                tokio::time::timeout(TIME, found)
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .map(Vec::from_iter)
                    .unwrap_or_default()
            }
            _ => url.socket_addrs(|| None).unwrap_or_default(),
        };
        let fetched = fetch(url, if is_trusted { &addresses } else { checked_addresses(&addresses)? }, TIME).await?;
        let (body, mut kept) = (fetched.body.clone(), kept());
        kept.retain(|_, copy| copy.at.elapsed() < copy.lasts);
        if is_valid(&body) && (kept.len() < MOST_ANSWERS || kept.contains_key(url.as_str())) {
            kept.insert(url.to_string(), fetched);
        }
        Ok(body)
    }
}

fn checked_url(client_id: &str) -> Result<Url, &'static str> {
    // Comparing with the parsed form refuses dot segments and other second spellings of one URL.
    let is_plain = |url: &Url| {
        url.as_str() == client_id && url.fragment().is_none() && url.username().is_empty() && url.password().is_none()
    };
    let url = Url::parse(client_id)
        .ok()
        .filter(|url| url.scheme() == "https" && url.path() != "/" && client_id.len() <= 500 && is_plain(url));
    url.ok_or("its client_id must be a plain https URL with a path")
}

/// One sentence for both, so that the answer does not map the inner network's names.
fn checked_addresses(addresses: &[SocketAddr]) -> Result<&[SocketAddr], &'static str> {
    let are_public = !addresses.is_empty() && addresses.iter().all(|each| is_public(each.ip()));
    are_public.then_some(addresses).ok_or("its host has no public address")
}

/// How long an answer stays fresh (RFC 9111).
fn freshness(headers: &HeaderMap) -> Duration {
    let text =
        |name| headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(",");
    let (control, seconds) =
        (text(header::CACHE_CONTROL).to_lowercase(), |text: &str| text.parse().ok().map(Duration::from_secs));
    let mut directives = control.split(',').map(str::trim);
    if directives.clone().any(|each| ["no-store", "no-cache"].contains(&each)) {
        return Duration::ZERO;
    }
    let expires = || {
        let time = chrono::DateTime::parse_from_rfc2822(&text(header::EXPIRES)).unwrap_or_default();
        headers.get(header::EXPIRES).map(|_| (time.to_utc() - chrono::Utc::now()).to_std().unwrap_or_default())
    };
    let age = seconds(&text(header::AGE)).unwrap_or_default();
    let most_age =
        directives.find_map(|each| seconds(each.strip_prefix("max-age=")?)).map(|most| most.saturating_sub(age));
    most_age.or_else(expires).unwrap_or(KEPT).min(MOST_KEPT)
}

/// Connects only to `addresses`, so that a second lookup cannot give others.
async fn fetch(url: &Url, addresses: &[SocketAddr], time: Duration) -> Result<Fetched, String> {
    let failed = |error: reqwest::Error| {
        if error.is_timeout() { "it took too long to fetch" } else { "it could not be fetched" }
    };
    let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(time);
    let http = http.resolve_to_addrs(url.host_str().unwrap_or_default(), addresses).build().map_err(failed)?;
    let mut response = send(http.get(url.clone()).header("accept", "application/json")).await.map_err(failed)?;
    if response.status() != 200 {
        return Err(format!("its URL answered {}", response.status().as_u16()));
    }
    let (mut body, lasts) = (Vec::new(), freshness(response.headers()));
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() > BYTES {
            return Err(format!("it has more than {BYTES} bytes"));
        }
    }
    Ok(Fetched { body: serde_json::from_slice(&body).unwrap_or_default(), at: Instant::now(), lasts })
}

#[cfg(test)]
mod tests {
    use axum::{Router, extract::Path, response::IntoResponse, routing::get};
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_kept_as_its_headers_say() {
        let cases: [(&[(&str, &str)], u64); 6] = [
            (&[], 300),
            (&[("cache-control", "public, Max-Age=3600"), ("age", "600")], 3_000),
            (&[("cache-control", "max-age=999999")], 86_400),
            (&[("cache-control", "max-age=60, no-store")], 0),
            (&[("expires", "0")], 0),
            (&[("expires", "Sat, 01 Jan 2400 00:00:00 GMT")], 86_400),
        ];
        for (given, seconds) in cases {
            let headers = given.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            assert_eq!(freshness(&headers.collect()).as_secs(), seconds, "{given:?}");
        }
    }

    #[test]
    fn only_a_plain_https_url_with_public_addresses_is_visited() {
        assert!(checked_url("https://client.example/id.json").is_ok());
        for url in [
            "http://client.example/id",
            "https://client.example/",
            "https://client.example/a/../id",
            "https://me@client.example/id",
            "https://client.example/id#x",
            "https://0x7f.1/id",
        ] {
            assert!(checked_url(url).is_err(), "{url}");
        }
        let [public, private] = ["11.0.0.1:443", "127.0.0.1:443"].map(|address| address.parse().unwrap());
        assert_eq!(
            [&[public][..], &[public, private], &[]].map(|addresses| checked_addresses(addresses).is_ok()),
            [true, false, false]
        );
    }

    #[tokio::test]
    async fn a_document_must_be_small_prompt_direct_and_its_own() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let answer = move |Path(name): Path<String>| async move {
            let own = format!("http://{address}/{name}");
            match name.as_str() {
                "moved" => axum::response::Redirect::temporary("/good").into_response(),
                "slow" => std::future::pending().await,
                "large" => axum::Json(json!({"client_id": own, "client_name": "x".repeat(BYTES)})).into_response(),
                "other" => axum::Json(json!({"client_id": format!("{own}/")})).into_response(),
                "secret" => axum::Json(json!({"client_id": own, "token_endpoint_auth_method": "client_secret_post"}))
                    .into_response(),
                _ => axum::Json(json!({"client_id": own, "redirect_uris": ["http://localhost/back"], "logo_uri": 7}))
                    .into_response(),
            }
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/{name}", get(answer))).into_future());
        let cases = [
            ("good", None),
            ("moved", Some("answered 307")),
            ("slow", Some("too long")),
            ("large", Some("more than")),
            ("other", Some("own URL")),
            ("secret", Some("must be none")),
        ];
        for (name, expected) in cases {
            let time = if name == "slow" { Duration::from_millis(100) } else { TIME };
            let url = format!("http://{address}/{name}");
            let fetched = fetch(&url.parse().unwrap(), &[address], time).await;
            let failure = fetched.and_then(|it| Ok(described(&it.body, &url).map(drop)?)).err();
            assert!(
                failure.is_some() == expected.is_some()
                    && failure.iter().zip(expected).all(|(said, expected)| said.contains(expected)),
                "{name}: {failure:?}"
            );
        }
    }
}

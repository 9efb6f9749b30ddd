//! Fetches a Client ID Metadata Document. The URL is a stranger's, so where it leads is checked first.

use std::{net::SocketAddr, time::Duration};

use url::{Host, Url};

use super::clients::Metadata;
use crate::{modules::net::is_public, schema::Result};

const BYTES: usize = 16 * 1024;
const TIME: Duration = Duration::from_secs(5);

pub async fn of(client_id: &str) -> Result<Metadata, String> {
    let url = checked_url(client_id)?;
    let port = url.port().unwrap_or(443);
    let addresses = match url.host() {
        Some(Host::Domain(name)) => {
            let found = tokio::time::timeout(TIME, tokio::net::lookup_host((name, port))).await;
            found.ok().and_then(Result::ok).map(Vec::from_iter).unwrap_or_default()
        }
        _ => url.socket_addrs(|| None).unwrap_or_default(),
    };
    fetch(&url, checked_addresses(&addresses)?, TIME).await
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

/// Connects only to `addresses`, so that a second lookup cannot give others.
async fn fetch(url: &Url, addresses: &[SocketAddr], time: Duration) -> Result<Metadata, String> {
    let failed = |error: reqwest::Error| {
        if error.is_timeout() { "it took too long to fetch" } else { "it could not be fetched" }
    };
    let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(time);
    let http = http.resolve_to_addrs(url.host_str().unwrap_or_default(), addresses).build().map_err(failed)?;
    let mut response = http.get(url.clone()).header("accept", "application/json").send().await.map_err(failed)?;
    if response.status() != 200 {
        return Err(format!("its URL answered {}", response.status().as_u16()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() > BYTES {
            return Err(format!("it has more than {BYTES} bytes"));
        }
    }
    match serde_json::from_slice::<Metadata>(&body) {
        Err(_) => Err("it is not a JSON description of a client".into()),
        Ok(metadata) if metadata.client_id.as_deref() != Some(url.as_str()) => {
            Err("its client_id is not its own URL".into())
        }
        Ok(metadata) if metadata.token_endpoint_auth_method.as_deref().is_some_and(|method| method != "none") => {
            Err("its token_endpoint_auth_method must be none".into())
        }
        Ok(metadata) => Ok(metadata),
    }
}

#[cfg(test)]
mod tests {
    use axum::{Router, extract::Path, response::IntoResponse, routing::get};
    use serde_json::json;

    use super::*;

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
            let failure = fetch(&format!("http://{address}/{name}").parse().unwrap(), &[address], time).await.err();
            assert!(
                failure.is_some() == expected.is_some()
                    && failure.iter().zip(expected).all(|(said, expected)| said.contains(expected)),
                "{name}: {failure:?}"
            );
        }
    }
}

//! Clients: registered here (RFC 7591), or described by a document at their own URL.

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use chrono::Utc;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;

use super::{
    document,
    fault::{Fault, refuse},
    redirect::{self},
};
use crate::{
    modules::oauth::Registration,
    schema::{Error, Result, excerpt, secrets},
    surfaces::http::{FORM_BYTES, Form, Server, SharedServer},
};

pub const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];
pub const AUTH_METHODS: [&str; 3] = ["none", "client_secret_post", "client_secret_basic"];

const REDIRECTS: std::ops::RangeInclusive<usize> = 1..=20;

/// What a client says of itself. Whatever else it says is ignored.
#[derive(Deserialize)]
pub struct Metadata {
    pub client_id: Option<String>,
    client_name: Option<String>,
    #[serde(default)]
    redirect_uris: Vec<String>,
    pub token_endpoint_auth_method: Option<String>,
}

pub struct Client {
    pub id: String,
    pub name: String,
    pub redirect_uris: Vec<String>,
}

impl Metadata {
    /// The name is shown to people and recorded in the audit, so it is short and has no character that reorders text.
    fn name(&self) -> String {
        let visible = |c: &char| {
            !c.is_control() && !matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        let name: String = self.client_name.iter().flat_map(|name| name.chars()).filter(visible).collect();
        if name.trim().is_empty() { "Unnamed client".into() } else { excerpt(name.trim()) }
    }
}

pub async fn register(State(server): State<SharedServer>, body: Body) -> Result<Response, Fault> {
    let body = axum::body::to_bytes(body, FORM_BYTES).await.ok();
    let Some(metadata) = body.and_then(|body| serde_json::from_slice::<Metadata>(&body).ok()) else {
        return refuse(
            "invalid_client_metadata",
            format!("Send a JSON object of at most {FORM_BYTES} bytes, with redirect_uris as a list of strings."),
        );
    };
    if !REDIRECTS.contains(&metadata.redirect_uris.len()) {
        return refuse(
            "invalid_redirect_uri",
            format!("Give {} to {} redirect_uris.", REDIRECTS.start(), REDIRECTS.end()),
        );
    }
    for uri in &metadata.redirect_uris {
        redirect::check(uri, &server.settings.redirect_allowlist).or_else(|why| refuse("invalid_redirect_uri", why))?;
    }
    let method = metadata.token_endpoint_auth_method.as_deref().unwrap_or("client_secret_basic");
    if !AUTH_METHODS.contains(&method) {
        return refuse(
            "invalid_client_metadata",
            format!("The token_endpoint_auth_method must be one of: {}.", AUTH_METHODS.join(", ")),
        );
    }

    let (id, secret, now) = (uuid::Uuid::now_v7().to_string(), (method != "none").then(secrets::random), Utc::now());
    let (secret_hash, uris) = (secret.as_deref().map(secrets::hash), &metadata.redirect_uris);
    Registration { secret_hash, name: metadata.name(), redirect_uris: uris.clone() }.store(&server.engine, &id).await?;

    let mut registered = json!({
        "client_id": id, "client_id_issued_at": now.timestamp(), "client_name": metadata.name(), "redirect_uris": uris,
        "token_endpoint_auth_method": method, "grant_types": GRANT_TYPES, "response_types": ["code"],
    });
    if let Some(secret) = secret {
        (registered["client_secret"], registered["client_secret_expires_at"]) = (secret.into(), 0.into());
    }
    Ok((StatusCode::CREATED, axum::Json(registered)).into_response())
}

impl Server {
    pub(super) async fn client(&self, id: &str) -> Result<Client> {
        if id.contains("://") {
            let metadata = document::of(id)
                .await
                .map_err(|why| Error::invalid(format!("The client's description cannot be used: {why}.")))?;
            return Ok(Client { id: id.to_owned(), name: metadata.name(), redirect_uris: metadata.redirect_uris });
        }
        let unknown = || {
            Error::invalid(
                "This client is not registered here, or its registration has expired. Remove the server from it, and add it again.",
            )
        };
        let Registration { name, redirect_uris, .. } =
            Registration::find(&self.engine.store, id).await?.ok_or_else(unknown)?;
        Ok(Client { id: id.to_owned(), name, redirect_uris })
    }

    /// The id and the secret that a request has, in its header or its form.
    pub(super) fn presented_client(headers: &HeaderMap, form: &Form) -> Result<(String, String), Fault> {
        let basic = headers.get(header::AUTHORIZATION).and_then(|value| {
            let (_, encoded) =
                value.to_str().ok()?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
            let pair = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
            let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().replace('\0', " ");
            pair.split_once(':').map(|(id, secret)| (decode(id), decode(secret)))
        });
        let posted =
            || Some((form.get("client_id")?.to_owned(), form.get("client_secret").unwrap_or_default().to_owned()));
        basic.or_else(posted).map_or_else(|| refuse("invalid_client", "The client_id is missing."), Ok)
    }

    /// The id of the client that makes a request. One that was given a secret must show it.
    pub(super) async fn authenticate_client(&self, headers: &HeaderMap, form: &Form) -> Result<String, Fault> {
        let (id, secret) = Self::presented_client(headers, form)?;
        // A client with a document has no secret, and its document was checked when the grant was made.
        let is_known = id.starts_with("https://")
            || Registration::find(&self.engine.store, &id)
                .await?
                .is_some_and(|client| client.secret_hash.is_none_or(|hash| hash == secrets::hash(&secret)));
        if is_known { Ok(id) } else { refuse("invalid_client", "The client is unknown, or its secret is wrong.") }
    }
}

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
use serde_json::json;

use super::{
    assertion,
    fault::{Fault, refuse},
    redirect::{self},
};
use crate::{
    modules::oauth::{Metadata, Registration},
    schema::{Error, Result, secrets},
    surfaces::http::{FORM_BYTES, Form, Server, SharedServer},
};

pub const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];
pub const AUTH_METHODS: [&str; 3] = ["none", "client_secret_post", "client_secret_basic"];

const REDIRECTS: std::ops::RangeInclusive<usize> = 1..=20;

pub struct Client {
    pub id: String,
    pub name: String,
    pub redirect_uris: Vec<String>,
    pub must_sign: bool,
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
            let metadata = self
                .settings
                .client_documents
                .of(id)
                .await
                .map_err(|why| Error::invalid(format!("The client's description cannot be used: {why}.")))?;
            let (name, must_sign) = (metadata.name(), !metadata.allows("none"));
            return Ok(Client { id: id.to_owned(), name, redirect_uris: metadata.redirect_uris, must_sign });
        }
        let unknown = || {
            Error::invalid(
                "This client is not registered here, or its registration has expired. Remove the server from it, and add it again.",
            )
        };
        let Registration { name, redirect_uris, .. } =
            Registration::find(&self.engine.store, id).await?.ok_or_else(unknown)?;
        Ok(Client { id: id.to_owned(), name, redirect_uris, must_sign: false })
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
        let posted = || {
            Some((
                form.get("client_id").map(str::to_owned).or_else(|| assertion::claimed_client(form))?,
                form.get("client_secret").unwrap_or_default().to_owned(),
            ))
        };
        basic.or_else(posted).map_or_else(|| refuse("invalid_client", "The client_id is missing."), Ok)
    }

    /// The id of the client that makes a request, and whether it has signed it. One that was given a secret must show it.
    pub(super) async fn authenticate_client(&self, headers: &HeaderMap, form: &Form) -> Result<(String, bool), Fault> {
        let (id, secret) = Self::presented_client(headers, form)?;
        if form.get("client_assertion").is_some() {
            return self.check_assertion(&id, form).await.map(|()| (id, true));
        }
        // A client with a document has no secret, and its document was checked when the grant was made.
        let is_known = id.starts_with("https://")
            || Registration::find(&self.engine.store, &id)
                .await?
                .is_some_and(|client| client.secret_hash.is_none_or(|hash| hash == secrets::hash(&secret)));
        if is_known {
            Ok((id, false))
        } else {
            refuse("invalid_client", "The client is unknown, or its secret is wrong.")
        }
    }
}

//! A browser's session: its cookie, and proof that a request came from our own page.

use axum::http::{HeaderMap, header};

use super::server::Server;
use crate::{
    modules::identity::{Access, TemporaryToken, caller_with_id, factor},
    schema::{AuthMethod, Caller, Result, secrets},
};

/// Over https the prefix stops a neighbouring host from setting the cookie. That one does not go with a path.
pub fn cookie_name(server: &Server) -> &'static str {
    match (server.settings.public_url.scheme(), server.settings.path()) {
        ("https", "") => "__Host-onefold_session",
        ("https", _) => "__Secure-onefold_session",
        _ => "onefold_session",
    }
}

/// A script of our own pages sends the forms' proof in this header, to act with the session.
pub const SESSION_HEADER: &str = "x-onefold-session";

pub fn session_cookie(headers: &HeaderMap, server: &Server) -> Option<String> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    let mut cookies = cookies.flat_map(|value| value.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    cookies.find(|(name, value)| *name == cookie_name(server) && value.len() == 43).map(|(_, value)| value.to_owned())
}

pub fn form_proof(secret: &str) -> String {
    secrets::digest(&format!("form {secret}"))
}

pub async fn user_of(secret: &str, server: &Server) -> Result<Option<Caller>> {
    match holder_of(TemporaryToken::Session, secret, server).await? {
        Some(user) if factor::is_missing(&server.engine, &user).await? => Ok(None),
        user => Ok(user),
    }
}

pub async fn holder_of(kind: TemporaryToken, secret: &str, server: &Server) -> Result<Option<Caller>> {
    match kind.look_up(&server.engine.store.reader(), secret).await? {
        Some((Some(user_id), revoked_at)) => {
            let access = Access { user_id, revoked_at: revoked_at.parse().unwrap_or_default() };
            Ok(caller_with_id(&server.engine, user_id).await?.filter(|user| Access::of(user) == access))
        }
        _ => Ok(None),
    }
}

/// The person behind a script's request. The cookie alone does not count, since any site can make a browser send it.
pub async fn session_caller(headers: &HeaderMap, server: &Server) -> Result<Option<Caller>> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let is_proven =
        |secret: &String| text(SESSION_HEADER).map(secrets::hash) == Some(secrets::hash(&form_proof(secret)));
    let Some(secret) = session_cookie(headers, server).filter(is_proven) else { return Ok(None) };
    let is_agent = text("x-onefold-client") == Some("assistant");
    let client = if is_agent { "assistant" } else { "console" };
    Ok(user_of(&secret, server).await?.map(|user| Caller {
        client: Some(client.into()),
        proof: AuthMethod::Session,
        is_agent,
        ..user
    }))
}

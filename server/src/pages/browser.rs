//! The browser behind a request: its cookie, its session, and proof that a form came from our own page.

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderMap, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};

use super::{Failure, layout};
use crate::{
    Caller, Error, Result,
    caller::Proof,
    http::{Address, Form, Server, Shared},
    identity::{
        Access,
        secrets::{self, Pass},
    },
    store::Session,
};

pub struct Browser {
    pub server: Shared,
    pub user: Option<Caller>,
    pub address: String,
    /// The cookie's value. Before sign-in it stands for nothing, and only ties forms to this browser.
    pub secret: String,
}

/// Over https the prefix stops a neighbouring host from setting the cookie.
fn cookie_name(server: &Server) -> &'static str {
    if server.serving.public_url.scheme() == "https" { "__Host-onefold_session" } else { "onefold_session" }
}

/// A script of our own pages sends the forms' proof in this header, to act with the session.
pub const SESSION_HEADER: &str = "x-onefold-session";

fn cookie(headers: &HeaderMap, server: &Server) -> Option<String> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    let mut cookies = cookies.flat_map(|value| value.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    cookies.find(|(name, value)| *name == cookie_name(server) && value.len() == 43).map(|(_, value)| value.to_owned())
}

fn proof(secret: &str) -> String {
    secrets::digest(&format!("form {secret}"))
}

async fn user_of(secret: &str, server: &Server) -> Result<Option<Caller>> {
    match Pass::Session.look_up(&server.engine.store.reader(), secret).await? {
        Some((Some(user_id), revoked_at)) => {
            let access = Access { user_id, revoked_at: revoked_at.parse().unwrap_or_default() };
            Ok(server.engine.caller_with_id(user_id).await?.filter(|user| user.access() == access))
        }
        _ => Ok(None),
    }
}

/// The person behind a script's request. The cookie alone does not count, since any site can make a browser send it.
pub async fn session_caller(headers: &HeaderMap, server: &Server) -> Result<Option<Caller>> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let is_proven = |secret: &String| text(SESSION_HEADER).map(secrets::hash) == Some(secrets::hash(&proof(secret)));
    let Some(secret) = cookie(headers, server).filter(is_proven) else { return Ok(None) };
    let client = if text("x-onefold-client") == Some("assistant") { "assistant" } else { "console" };
    Ok(user_of(&secret, server).await?.map(|user| Caller {
        client: Some(client.into()),
        proof: Proof::Session,
        ..user
    }))
}

impl FromRequestParts<Shared> for Browser {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, server: &Shared) -> Result<Self, Failure> {
        let sent = cookie(&parts.headers, server);
        let user = match &sent {
            Some(secret) => user_of(secret, server).await?,
            None => None,
        };
        let secret = sent.unwrap_or_else(secrets::random);
        let address = parts.extensions.get().map(|Address(address)| address.to_string()).unwrap_or_default();
        Ok(Self { server: server.clone(), user, address, secret })
    }
}

impl Browser {
    pub fn signed_in(&self) -> Result<&Caller> {
        self.user
            .as_ref()
            .ok_or_else(|| Error::forbidden("Your session has ended. Go back, load the page again, and sign in."))
    }

    /// A transaction in which the signed-in person's access is [held](Access::hold).
    pub async fn writer(&self) -> Result<Session> {
        let db = self.server.engine.store.writer().await?;
        self.signed_in()?.access().hold(&db).await.map(|()| db)
    }

    pub fn proof(&self) -> String {
        proof(&self.secret)
    }

    /// What every form must contain.
    pub fn guard(&self) -> Markup {
        html! { input type="hidden" name="csrf" value=(self.proof()); }
    }

    pub fn with_cookie(&self, secret: &str, response: impl IntoResponse) -> Response {
        let secure = if self.server.serving.public_url.scheme() == "https" { "; Secure" } else { "" };
        (
            [(
                header::SET_COOKIE,
                format!("{}={secret}; Path=/; HttpOnly; SameSite=Lax{secure}", cookie_name(&self.server)),
            )],
            response,
        )
            .into_response()
    }

    pub fn page(&self, title: &str, content: Markup) -> Response {
        self.with_cookie(&self.secret, layout(self.server.engine.registry.name, title, content))
    }

    /// Signs in under a new cookie, so that one planted earlier gains nothing, and goes on to one of our own pages.
    pub async fn start_session(&self, access: Access, next: &str) -> Result<Response> {
        let (secret, db) = (secrets::random(), self.server.engine.store.writer().await?);
        access.hold(&db).await?;
        Pass::Session.take(&db, &self.secret).await?;
        Pass::Session.store(&db, &secret, Some(access.user_id), &access.revoked_at.to_string()).await?;
        db.commit().await?;
        Ok(self.with_cookie(&secret, self.redirect(next)))
    }

    /// Leads to one of our own pages, and never to another site.
    pub fn redirect(&self, next: &str) -> Redirect {
        let home = &self.server.serving.public_url;
        let next = home.join(next).ok().filter(|url| url.origin() == home.origin() && url.path() != "/");
        Redirect::to(next.as_ref().map_or("/account", url::Url::as_str))
    }
}

/// A form that one of our own pages sent.
pub struct Posted(pub Browser, pub Form);

impl FromRequest<Shared> for Posted {
    type Rejection = Failure;

    async fn from_request(request: Request, server: &Shared) -> Result<Self, Failure> {
        let (mut parts, body) = request.into_parts();
        let browser = Browser::from_request_parts(&mut parts, server).await?;
        if parts.headers.get(header::ORIGIN).is_some_and(|origin| *origin != server.serving.issuer()) {
            return Err(
                Error::forbidden(format!("Forms are taken only from pages at {}.", server.serving.issuer())).into()
            );
        }
        let form = Form::from_request(Request::from_parts(parts, body), server).await.map_err(|problem| problem.0)?;
        if form.get("csrf").map(secrets::hash) != Some(secrets::hash(&browser.proof())) {
            return Err(Error::forbidden(
                "This form has expired, or cookies are off. Go back, and load the page again.",
            )
            .into());
        }
        Ok(Self(browser, form))
    }
}

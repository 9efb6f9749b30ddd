//! The browser behind a request: its cookie, its session, and proof that a form came from our own page.

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use uuid::Uuid;

use super::{Failure, layout};
use crate::{
    Caller, Error, Result,
    http::{Address, Form, Shared},
    identity::secrets::{self, Pass},
};

pub struct Browser {
    pub server: Shared,
    pub user: Option<Caller>,
    pub address: String,
    /// The cookie's value. Before sign-in it stands for nothing, and only ties forms to this browser.
    pub secret: String,
}

/// Over https the prefix stops a neighbouring host from setting the cookie.
fn cookie_name(server: &Shared) -> &'static str {
    if server.serving.public_url.scheme() == "https" { "__Host-onefold_session" } else { "onefold_session" }
}

impl FromRequestParts<Shared> for Browser {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, server: &Shared) -> Result<Self, Failure> {
        let cookies = parts
            .headers
            .get_all(header::COOKIE)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split(';'));
        let sent = cookies
            .filter_map(|cookie| cookie.trim().split_once('='))
            .find(|(name, value)| *name == cookie_name(server) && value.len() == 43);
        let secret = sent.map_or_else(secrets::random, |(_, value)| value.to_owned());
        let user = match Pass::Session.look_up(&server.engine.store.reader(), &secret).await? {
            Some((Some(user_id), _)) => server.engine.caller_with_id(user_id).await?,
            _ => None,
        };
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

    fn proof(&self) -> String {
        secrets::digest(&format!("form {}", self.secret))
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
    pub async fn start_session(&self, user_id: Uuid, next: &str) -> Result<Response> {
        let (secret, db) = (secrets::random(), self.server.engine.store.writer().await?);
        Pass::Session.take(&db, &self.secret).await?;
        Pass::Session.store(&db, &secret, Some(user_id), "").await?;
        db.commit().await?;
        let home = &self.server.serving.public_url;
        let next = home.join(next).ok().filter(|url| url.origin() == home.origin() && url.path() != "/");
        Ok(self.with_cookie(&secret, Redirect::to(next.as_ref().map_or("/account", url::Url::as_str))))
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

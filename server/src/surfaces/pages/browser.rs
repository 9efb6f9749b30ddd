//! The browser behind a request: its cookie, its session, and proof that a form came from our own page.

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};

use super::{Failure, layout};
use crate::{
    modules::identity::{Access, TemporaryToken},
    schema::{Caller, Error, Result, secrets},
    store::Session,
    surfaces::http::{Address, Form, SharedServer, cookie_name, form_proof, session_cookie, user_of},
};

pub struct Browser {
    pub server: SharedServer,
    pub user: Option<Caller>,
    pub address: String,
    /// The cookie's value. Before sign-in it stands for nothing, and only ties forms to this browser.
    pub secret: String,
}

impl FromRequestParts<SharedServer> for Browser {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, server: &SharedServer) -> Result<Self, Failure> {
        let sent = session_cookie(&parts.headers, server);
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
        Access::of(self.signed_in()?).hold(&db).await.map(|()| db)
    }

    pub fn proof(&self) -> String {
        form_proof(&self.secret)
    }

    /// What every form must contain.
    pub fn guard(&self) -> Markup {
        html! { input type="hidden" name="csrf" value=(self.proof()); }
    }

    /// A form that signs out, and goes on to `next`.
    pub fn sign_out_form(&self, text: &str, next: &str) -> Markup {
        html! { form method="post" action="/oauth/sign-out" { (self.guard()) input type="hidden" name="next" value=(next); button.quiet { (text) } } }
    }

    pub fn with_cookie(&self, secret: &str, response: impl IntoResponse) -> Response {
        let secure = if self.server.settings.public_url.scheme() == "https" { "; Secure" } else { "" };
        let path = self.server.settings.path();
        (
            [(
                header::SET_COOKIE,
                format!("{}={secret}; Path={path}/; HttpOnly; SameSite=Lax{secure}", cookie_name(&self.server)),
            )],
            response,
        )
            .into_response()
    }

    pub fn page(&self, title: &str, content: Markup) -> Response {
        self.with_cookie(&self.secret, layout(self.server.engine.registry.name, title, content))
    }

    /// Gives a new cookie's value, so that one planted earlier gains nothing.
    pub async fn new_cookie(&self, kind: TemporaryToken, access: Access) -> Result<String> {
        let (secret, db) = (secrets::random(), self.server.engine.store.writer().await?);
        access.hold(&db).await?;
        TemporaryToken::Session.take(&db, &self.secret).await?;
        TemporaryToken::HalfSession.take(&db, &self.secret).await?;
        kind.store(&db, &secret, Some(access.user_id), &access.revoked_at.to_string()).await?;
        db.commit().await.map(|()| secret)
    }

    /// For someone who has shown all that they must. It goes on to one of our own pages.
    pub async fn start_session(&self, access: Access, next: &str) -> Result<Response> {
        Ok(self.with_cookie(&self.new_cookie(TemporaryToken::Session, access).await?, self.redirect(next)))
    }

    pub fn redirect(&self, next: &str) -> Redirect {
        Redirect::to(&self.own_page(next))
    }

    /// One of our own pages, and never another site.
    pub fn own_page(&self, next: &str) -> String {
        let settings = &self.server.settings;
        let (home, root) = (&settings.public_url, format!("{}/", settings.path()));
        let next = if next.starts_with('/') { format!("{}{next}", settings.path()) } else { next.into() };
        let is_own =
            |url: &url::Url| url.origin() == home.origin() && url.path().starts_with(&root) && url.path() != root;
        home.join(&next).ok().filter(is_own).map_or("/account".into(), String::from)
    }
}

/// A form that one of our own pages sent.
pub struct Posted(pub Browser, pub Form);

/// As [`Posted`], also from a page that is older than the browser's cookie: there the browser's word on its origin
/// counts. It is for signing in and out, which do not act as the session's user.
pub struct PostedAnyTime(pub Browser, pub Form);

async fn read_form(request: Request, server: &SharedServer, takes_origin: bool) -> Result<(Browser, Form), Failure> {
    let (mut parts, body) = request.into_parts();
    let browser = Browser::from_request_parts(&mut parts, server).await?;
    let is_from_home = parts.headers.get(header::ORIGIN).map(|origin| *origin == server.settings.origin());
    if is_from_home == Some(false) {
        return Err(
            Error::forbidden(format!("Forms are taken only from pages at {}.", server.settings.issuer())).into()
        );
    }
    let is_vouched_for = takes_origin && is_from_home.is_some() && session_cookie(&parts.headers, server).is_some();
    let form = Form::from_request(Request::from_parts(parts, body), server).await.map_err(|problem| problem.0)?;
    if !is_vouched_for && form.get("csrf").map(secrets::hash) != Some(secrets::hash(&browser.proof())) {
        return Err(
            Error::forbidden("This form has expired, or cookies are off. Go back, and load the page again.").into()
        );
    }
    Ok((browser, form))
}

impl FromRequest<SharedServer> for Posted {
    type Rejection = Failure;

    async fn from_request(request: Request, server: &SharedServer) -> Result<Self, Failure> {
        read_form(request, server, false).await.map(|(browser, form)| Self(browser, form))
    }
}

impl FromRequest<SharedServer> for PostedAnyTime {
    type Rejection = Failure;

    async fn from_request(request: Request, server: &SharedServer) -> Result<Self, Failure> {
        read_form(request, server, true).await.map(|(browser, form)| Self(browser, form))
    }
}

//! The pages on which a person signs in and looks after their own access. They need no script.

pub mod access;
mod account;
mod browser;
mod by_mail;
mod second_factor;
mod sign_in;

use axum::{
    Router,
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header},
    middleware,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
pub use browser::{Browser, Posted};
use maud::{DOCTYPE, Markup, html};

use crate::{
    schema::Error,
    surfaces::http::{Problem, SharedServer},
};

/// No `form-action`: Chrome would apply it to the redirect that follows consent, and swallow that.
const POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";

pub fn router() -> Router<SharedServer> {
    Router::new()
        .route(
            "/oauth/style.css",
            get(async || ([(header::CONTENT_TYPE, "text/css")], include_str!("../../../assets/pages.css"))),
        )
        .route(
            "/oauth/page.js",
            get(async || ([(header::CONTENT_TYPE, "text/javascript")], include_str!("../../../assets/pages.js"))),
        )
        .route("/oauth/sign-in", get(sign_in::go_on).post(sign_in::with_password))
        .route("/oauth/sign-out", get(sign_in::go_on).post(sign_in::sign_out))
        .route("/oauth/password", get(sign_in::ask_for_password).post(sign_in::set_password))
        .route("/oauth/forgot", get(by_mail::ask_forgot).post(by_mail::forgot))
        .route("/oauth/sign-up", get(by_mail::ask_sign_up).post(by_mail::sign_up))
        .route("/oauth/join", get(by_mail::ask_join).post(by_mail::join))
        .route(second_factor::PATH, get(second_factor::show).post(second_factor::act))
        .route("/oauth/provider", get(sign_in::to_provider))
        .route("/oauth/callback", get(sign_in::from_provider))
        .route("/account", get(account::show).post(account::act))
        .layer(middleware::map_response(guard_page))
}

pub async fn guard_page(response: Response) -> Response {
    with_policy(response, POLICY)
}

/// Keeps a page out of frames and caches, and its address from other sites. A policy of its own stays.
pub fn with_policy(mut response: Response, policy: &'static str) -> Response {
    let guards = [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in guards {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub fn layout(application: &str, title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/oauth/style.css";
                script type="module" src="/oauth/page.js" {}
            }
            body { main { p.application { (application) } h1 { (title) } (content) } }
        }
    }
}

/// Answers an address that leads nowhere: a person's browser gets a page, and a program a problem document.
pub async fn not_found(uri: Uri, headers: HeaderMap) -> Response {
    let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    match accepted.is_some_and(|types| types.contains("text/html")) {
        true if uri.path() == "/" => Redirect::to("/console").into_response(),
        true => with_policy(Failure(Error::not_found("There is no such page.")).into_response(), POLICY),
        false => Problem(Error::not_found("There is no such route. /docs lists them.")).into_response(),
    }
}

pub fn status_of(error: &Error) -> StatusCode {
    StatusCode::from_u16(error.code().status())
        .ok()
        .filter(|status| *status != StatusCode::UNPROCESSABLE_ENTITY)
        .unwrap_or(StatusCode::BAD_REQUEST)
}

/// An error that a person reads.
pub struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        if let Some(cause) = self.0.cause() {
            tracing::error!(cause, "page failed");
        }
        let page = match self.0.proposal().filter(|link| link.is_pending) {
            Some(link) => layout(
                "",
                "Waiting for approval",
                html! { p { "Nothing has changed yet. " a href=(link.url) { "Review the proposal" } "." } },
            ),
            None => layout(
                "",
                "That did not work",
                html! {
                    p.problem role="alert" { (self.0.detail()) }
                    p.ways { a href="/console" { "Open the console" } a href="/account" { "Your account" } a href="/oauth/forgot" { "Forgot my password" } }
                },
            ),
        };
        (status_of(&self.0), page).into_response()
    }
}

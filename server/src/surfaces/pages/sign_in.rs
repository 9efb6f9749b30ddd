//! Signing in and out, and setting a password by a link.

use axum::{
    extract::RawQuery,
    response::{IntoResponse, Redirect, Response},
};
use maud::html;

use super::{
    Failure,
    account::PASSWORD_SET,
    browser::{Browser, Posted, PostedAnyTime},
    status_of,
};
use crate::{
    modules::{
        accounts::dead_link,
        identity::{Access, Hashed, Identity, Keep, SignUp, TemporaryToken, caller_with_id, check_password, factor},
        oauth::provider_refusal,
    },
    schema::{Caller, Code, Error, Result, excerpt, secrets},
    surfaces::http::Form,
};

impl Browser {
    pub fn sign_in_page(&self, next: &str, failed: Option<(&str, &Error)>) -> Response {
        let (email, error) = failed.unzip();
        let has_sign_up = self
            .server
            .engine
            .module::<Identity>()
            .is_ok_and(|identity| matches!(identity.policy.sign_up, SignUp::Open(_)));
        let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("next", next).finish();
        let content = html! {
            p #home hidden { "This server takes sign-ins at " a href=(self.own_page(next)) { (self.server.settings.issuer()) } "." }
            @if let Some(error) = error { p.problem role="alert" { (error.detail()) } }
            form method="post" action={ "/oauth/sign-in?" (query) } {
                (self.guard())
                input type="hidden" name="next" value=(next);
                label { "Email" input type="email" name="email" value=[email] autocomplete="username" required autofocus; }
                label { "Password" input type="password" name="password" autocomplete="current-password" required; }
                button { "Sign in" }
            }
            @if let Some(provider) = &self.server.settings.provider {
                a #provider .button.quiet href={ "/oauth/provider?" (query) } { "Sign in with " (provider.name()) }
            }
            p.ways {
                a href="/oauth/forgot" { "Forgot my password" }
                @if has_sign_up { a href="/oauth/sign-up" { "Make an account" } }
            }
        };
        let status = error.map(|error| {
            if error.code() == Code::Unauthenticated { axum::http::StatusCode::FORBIDDEN } else { status_of(error) }
        });
        (status.unwrap_or_default(), self.page("Sign in", content)).into_response()
    }
}

pub fn query(RawQuery(query): &RawQuery) -> Result<Form, Error> {
    Form::parse(query.as_deref().unwrap_or_default().as_bytes())
}

pub async fn with_password(PostedAnyTime(browser, form): PostedAnyTime) -> Result<Response, Failure> {
    let [email, password, next] = ["email", "password", "next"].map(|name| form.get(name).unwrap_or_default());
    match check_password(&browser.server.engine, email, password, &browser.address).await {
        Ok(access) => Ok(browser.admit(access, next).await?),
        Err(error) if error.cause().is_none() => Ok(browser.sign_in_page(next, Some((email, &error)))),
        Err(error) => Err(error.into()),
    }
}

/// For the address of a form's answer, when it is opened again.
pub async fn go_on(browser: Browser, raw: RawQuery) -> Result<Response, Failure> {
    Ok(browser.redirect(query(&raw)?.get("next").unwrap_or("/console")).into_response())
}

pub async fn sign_out(PostedAnyTime(browser, form): PostedAnyTime) -> Result<Response, Failure> {
    let db = browser.server.engine.store.writer().await?;
    TemporaryToken::Session.take(&db, &browser.secret).await?;
    db.commit().await?;
    Ok(browser.with_cookie(&secrets::random(), browser.redirect(form.get("next").unwrap_or_default())))
}

/// The user of a password link, and whether they have a second factor. The link alone must then change nothing.
async fn holder_of_link(browser: &Browser, token: &str) -> Result<(Caller, bool)> {
    let (engine, db) = (&browser.server.engine, browser.server.engine.store.reader());
    let user_id =
        TemporaryToken::PasswordLink.look_up(&db, token).await?.and_then(|(id, _)| id).ok_or_else(dead_link)?;
    Ok((caller_with_id(engine, user_id).await?.ok_or_else(dead_link)?, factor::is_set_up(&db, user_id).await?))
}

/// Looking does not use the link up, since mail scanners look too.
pub async fn ask_for_password(browser: Browser, raw: RawQuery) -> Result<Response, Failure> {
    let form = query(&raw)?;
    let (user, needs_code) = holder_of_link(&browser, form.need("token")?).await?;
    let content = html! {
        form method="post" action="/oauth/password" {
            (browser.guard())
            input type="hidden" name="token" value=[form.get("token")];
            label { "Email" input type="email" value=(user.email) autocomplete="username" readonly; }
            label { "New password" input type="password" name="password" autocomplete="new-password" minlength="8" required autofocus; }
            @if needs_code { label { "Code of your second factor" input name="code" autocomplete="one-time-code" required; } }
            button { "Set password" }
        }
    };
    Ok(browser.page("Choose a password", content))
}

pub async fn set_password(Posted(browser, form): Posted) -> Result<Response, Failure> {
    let (store, token) = (&browser.server.engine.store, form.need("token")?);
    let ((user, is_guarded), password) =
        (holder_of_link(&browser, token).await?, Hashed::new(form.get("password").unwrap_or_default()).await?);
    if is_guarded {
        factor::check(&browser.server.engine, &user, form.get("code").unwrap_or_default()).await?;
    }
    let db = store.writer().await?;
    let user_id =
        TemporaryToken::PasswordLink.take(&db, token).await?.and_then(|(user_id, _)| user_id).ok_or_else(dead_link)?;
    let access = password.store(&db, user_id, Keep::Nothing).await?;
    db.commit().await?;
    Ok(if is_guarded {
        browser.start_session(access, PASSWORD_SET).await?
    } else {
        browser.admit(access, PASSWORD_SET).await?
    })
}

fn no_provider() -> Error {
    Error::not_found("This server has no outside sign-in.")
}

/// The state counts only with this browser's cookie, so nobody can sign someone else in as themselves.
pub async fn to_provider(browser: Browser, raw: RawQuery) -> Result<Response, Failure> {
    let server = &browser.server;
    let (provider, state) = (server.settings.provider.as_ref().ok_or_else(no_provider)?, secrets::random());
    let attempt = format!("{state} {}", browser.secret);
    let url = provider.authorization_url(&server.settings.issuer(), &state, &attempt).await?;
    let (form, db) = (query(&raw)?, server.engine.store.writer().await?);
    // Anyone can start a sign-in, so what it stores is small.
    TemporaryToken::Provider
        .store(&db, &attempt, None, form.get("next").filter(|next| next.len() <= 4_096).unwrap_or_default())
        .await?;
    db.commit().await?;
    Ok(browser.with_cookie(&browser.secret, Redirect::to(url.as_str())))
}

pub async fn from_provider(browser: Browser, raw: RawQuery) -> Result<Response, Failure> {
    let (server, form) = (&browser.server, query(&raw)?);
    let provider = server.settings.provider.as_ref().ok_or_else(no_provider)?;
    let (attempt, db) = (format!("{} {}", form.need("state")?, browser.secret), server.engine.store.writer().await?);
    let taken = TemporaryToken::Provider.take(&db, &attempt).await?;
    db.commit().await?;
    let (_, next) =
        taken.ok_or_else(|| Error::forbidden("This sign-in has expired, or began in another browser. Start again."))?;
    let Some(code) = form.get("code") else {
        let (error, description) = (form.get("error").unwrap_or("access_denied"), form.get("error_description"));
        if error != "access_denied" {
            return Err(provider_refusal(error, description).into());
        }
        tracing::info!(reason = description.map(excerpt), "the provider denied a sign-in");
        return Err(Error::forbidden(format!("{} did not sign you in.", provider.name())).into());
    };
    let user = provider.sign_in(&server.engine, &server.settings.issuer(), code, &attempt).await?;
    Ok(browser.admit(Access::of(&user), &next).await?)
}

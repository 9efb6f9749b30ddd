//! The pages for a forgotten password, and for making an account.

use axum::{
    extract::RawQuery,
    response::{IntoResponse, Response},
};
use maud::html;

use super::{
    Failure,
    browser::{Browser, Posted},
    sign_in::query,
    status_of,
};
use crate::{
    engine::{Requester, Surface},
    modules::{
        accounts::{Wish, answer_by_mail, invitee, make_account},
        identity::Hashed,
        mail::Mailer,
    },
    schema::{Error, Result},
};

fn ask(browser: &Browser, wish: Wish, problem: Option<&Error>) -> Response {
    let (title, path) = match wish {
        Wish::Password { .. } => ("Forgot my password", "/oauth/forgot"),
        Wish::Account => ("Make an account", "/oauth/sign-up"),
    };
    let content = html! {
        @if let Some(error) = problem { p.problem role="alert" { (error.detail()) } }
        form method="post" action=(path) {
            (browser.guard())
            label { "Email" input type="email" name="email" autocomplete="username" required autofocus; }
            button { "Mail me a link" }
        }
        p.ways { a href="/account" { "Sign in" } }
    };
    (problem.map(status_of).unwrap_or_default(), browser.page(title, content)).into_response()
}

async fn answer(Posted(browser, form): Posted, wish: Wish) -> Result<Response, Failure> {
    let engine = &browser.server.engine;
    match answer_by_mail(engine, wish, form.get("email").unwrap_or_default(), &browser.address).await {
        Err(error) if error.cause().is_none() => return Ok(ask(&browser, wish, Some(&error))),
        outcome => outcome?,
    }
    let content = html! {
        p.done role="status" {
            @if matches!(wish, Wish::Account) { "A mail is on its way." } @else { "If that address has a password here, a link is on its way." }
        }
        @if engine.module::<Mailer>()?.0.is_none() { p.note { "This server has no mail server. An admin finds the mail in the outbox." } }
    };
    Ok(browser.page("Look in your mail", content))
}

fn password_wish(browser: &Browser) -> Wish {
    Wish::Password { may_be_first: browser.server.settings.provider.is_none() }
}

pub async fn ask_forgot(browser: Browser) -> Response {
    ask(&browser, password_wish(&browser), None)
}

pub async fn forgot(posted: Posted) -> Result<Response, Failure> {
    let wish = password_wish(&posted.0);
    answer(posted, wish).await
}

pub async fn ask_sign_up(browser: Browser) -> Response {
    ask(&browser, Wish::Account, None)
}

pub async fn sign_up(posted: Posted) -> Result<Response, Failure> {
    answer(posted, Wish::Account).await
}

async fn look_at_link(browser: &Browser, secret: &str) -> Result<(String, bool)> {
    invitee(&browser.server.engine.reader(&Requester::new(None, Surface::Rest), "sign_up"), secret).await
}

/// Looking does not use the link up, since mail scanners look too.
pub async fn ask_join(browser: Browser, raw: RawQuery) -> Result<Response, Failure> {
    let form = query(&raw)?;
    let (email, _) = look_at_link(&browser, form.need("token")?).await?;
    let content = html! {
        form method="post" action="/oauth/join" {
            (browser.guard())
            input type="hidden" name="token" value=[form.get("token")];
            label { "Email" input type="email" value=(email) autocomplete="username" readonly; }
            label { "Your name" input name="name" maxlength="200" autocomplete="name" autofocus; }
            label { "Password" input type="password" name="password" autocomplete="new-password" minlength="8" required; }
            button { "Make my account" }
        }
    };
    Ok(browser.page("Make an account", content))
}

pub async fn join(Posted(browser, form): Posted) -> Result<Response, Failure> {
    let (_, is_invited) = look_at_link(&browser, form.need("token")?).await?;
    let password = Hashed::new(form.get("password").unwrap_or_default()).await?;
    let access = make_account(&browser.server.engine, form.need("token")?, form.get("name"), &password).await?;
    Ok(browser.admit(access, if is_invited { "/console/members" } else { "/console" }).await?)
}

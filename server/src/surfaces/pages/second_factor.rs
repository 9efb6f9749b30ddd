//! The page that asks for a second factor, sets one up, or removes it.

use axum::{
    extract::RawQuery,
    response::{IntoResponse, Redirect, Response},
};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use maud::{Markup, html};
use qrcode::{QrCode, render::svg};

use super::{
    Failure,
    browser::{Browser, Posted},
    layout,
    sign_in::query,
    status_of,
};
use crate::{
    modules::{
        accounts::give_warning,
        identity::{Access, TemporaryToken, caller_with_id, confirm_password, factor, has_password},
    },
    schema::{Caller, Error, Result, secrets},
    surfaces::http::{Form, holder_of},
};

pub const PATH: &str = "/oauth/second-factor";

impl Browser {
    /// For someone who has shown a password, a link or the provider's word. A second factor may be left to show.
    pub async fn admit(&self, access: Access, next: &str) -> Result<Response> {
        let engine = &self.server.engine;
        let is_required = caller_with_id(engine, access.user_id)
            .await?
            .map_or(Ok(false), |user| factor::is_required(engine, &user))?;
        if !is_required && !factor::is_set_up(&engine.store.reader(), access.user_id).await? {
            return self.start_session(access, next).await;
        }
        let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("next", next).finish();
        Ok(self.with_cookie(
            &self.new_cookie(TemporaryToken::HalfSession, access).await?,
            Redirect::to(&format!("{PATH}?{query}")),
        ))
    }

    /// The person, signed in or half way there, and whether they have a second factor.
    async fn factor_holder(&self) -> Result<Option<(Caller, bool)>> {
        let half = holder_of(TemporaryToken::HalfSession, &self.secret, &self.server).await?;
        let Some(user) = self.user.clone().or(half) else { return Ok(None) };
        let is_set_up = factor::is_set_up(&self.server.engine.store.reader(), user.id).await?;
        Ok(Some((user, is_set_up)))
    }
}

/// Otherwise whoever finds a browser open could lock its owner out.
async fn needs_password(browser: &Browser) -> Result<bool> {
    let Some(user) = &browser.user else { return Ok(false) };
    has_password(&browser.server.engine.store.reader(), user.id).await
}

/// `form` has `next`, and after a wrong code the salt of the key that the app has been given.
async fn page(browser: &Browser, form: &Form, problem: Option<&Error>) -> Result<Response> {
    let Some((user, is_set_up)) = browser.factor_holder().await? else {
        return Ok(browser.sign_in_page(form.get("next").unwrap_or(PATH), None));
    };
    let salt = form.get("salt").filter(|_| problem.is_some()).map_or_else(secrets::random, Into::into);
    let (about, buttons) = match (is_set_up, browser.user.is_some()) {
        (false, _) => (how_to_set_up(browser, &user, &salt)?, html! { button { "Turn it on" } }),
        (true, false) => (
            html! { p { "Give the code from your authenticator app, or a recovery code." } },
            html! { button { "Sign in" } },
        ),
        (true, true) => {
            let buttons = html! { .buttons { button name="action" value="renew" { "New recovery codes" } button.quiet name="action" value="remove" { "Turn it off" } } };
            (html! { p { "It is on. To change that, give a code from your app, or a recovery code." } }, buttons)
        }
    };
    let asks_password = !is_set_up && needs_password(browser).await?;
    let content = html! {
        @if let Some(error) = problem { p.problem role="alert" { (error.detail()) } }
        form method="post" action=(PATH) {
            (browser.guard())
            input type="hidden" name="next" value=(form.get("next").unwrap_or_default());
            (about)
            @if asks_password { label { "Your password" input type="password" name="password" autocomplete="current-password" required; } }
            label { "Code" input name="code" autocomplete="one-time-code" required autofocus; }
            (buttons)
        }
    };
    Ok((problem.map(status_of).unwrap_or_default(), browser.page("Second factor", content)).into_response())
}

fn how_to_set_up(browser: &Browser, user: &Caller, salt: &str) -> Result<Markup> {
    let generator = factor::generator(&browser.server.engine, user, salt)?;
    let picture = QrCode::new(generator.to_url().map_err(Error::internal)?)
        .map_err(Error::internal)?
        .render::<svg::Color>()
        .build();
    Ok(html! {
        input type="hidden" name="salt" value=(salt);
        p { @if browser.user.is_none() { "Your role needs a second factor. " } "Scan this with an authenticator app, and give the code that it shows." }
        img.qr alt="The key, as a QR code" src={ "data:image/svg+xml;base64," (STANDARD.encode(picture)) };
        p.note { "Or type the key:" code { (generator.secret().to_base32()) } }
    })
}

pub async fn show(browser: Browser, raw: RawQuery) -> Result<Response, Failure> {
    Ok(page(&browser, &query(&raw)?, None).await?)
}

pub async fn act(Posted(browser, form): Posted) -> Result<Response, Failure> {
    match take_code(&browser, &form).await {
        Err(error) if error.cause().is_none() => Ok(page(&browser, &form, Some(&error)).await?),
        outcome => Ok(outcome?),
    }
}

async fn take_code(browser: &Browser, form: &Form) -> Result<Response> {
    let (user, is_set_up) = browser.factor_holder().await?.ok_or_else(|| Error::forbidden("Sign in again."))?;
    let (engine, access, code, next) =
        (&browser.server.engine, Access::of(&user), form.need("code")?, form.get("next").unwrap_or_default());
    if is_set_up {
        factor::check(engine, &user, code).await?;
        if browser.user.is_none() {
            return browser.start_session(access, next).await;
        }
    } else if needs_password(browser).await? {
        confirm_password(engine, &user, form.need("password")?, &browser.address).await?;
    }
    let db = engine.store.writer().await?;
    access.hold(&db).await?;
    let codes = if !is_set_up {
        // Whoever has only the password is out.
        let codes = factor::set_up(engine, &db, &user, form.need("salt")?, code).await?;
        TemporaryToken::end_every(&db, user.id).await.map(|()| codes)?
    } else if form.get("action") == Some("remove") {
        factor::remove(&db, user.id).await?;
        db.commit().await?;
        give_warning(engine, &user.email, "Your second factor has been turned off.").await?;
        return browser.admit(access, next).await;
    } else {
        factor::renew_codes(&db, user.id).await?
    };
    db.commit().await?;
    give_warning(
        engine,
        &user.email,
        if is_set_up {
            "Your recovery codes have been replaced."
        } else {
            "A second factor has been turned on for you."
        },
    )
    .await?;
    let content = html! {
        .done role="status" { "Keep these where you keep passwords. Each signs you in once without your app. They are not shown again." code.codes { (codes.join("\n")) } }
        a.button href=(browser.own_page(next)) { "Go on" }
    };
    Ok(browser.with_cookie(
        &browser.new_cookie(TemporaryToken::Session, access).await?,
        layout(engine.registry.name, "Recovery codes", content),
    ))
}

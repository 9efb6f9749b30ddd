//! A person's own page: their connected clients and tokens, and their password.
//!
//! Credentials are made only here and on the command line, never with another credential, so none can lead to a
//! wider or a longer-lived one.

use axum::{
    extract::RawQuery,
    response::{IntoResponse, Response},
};
use chrono::{TimeDelta, Utc};
use maud::{Markup, html};

use super::{
    Failure, access,
    browser::{Browser, Posted},
    sign_in::query,
    status_of,
};
use crate::{
    modules::identity::{
        Credential, Hashed, Keep, NewToken, TemporaryToken, caller_with_email, confirm_password, has_password,
        passwords,
    },
    schema::{Budget, Error, Result, Scope, secrets, spelling},
    surfaces::http::Form,
};

pub const PASSWORD_SET: &str = "/account?done=password";

pub async fn show(browser: Browser, raw: RawQuery) -> Result<Response, Failure> {
    if browser.user.is_none() {
        return Ok(browser.sign_in_page("/account", None));
    }
    let asked = query(&raw)?;
    let done =
        html! { @if asked.get("done") == Some("password") { p.done role="status" { "Your new password is set." } } };
    Ok(page(&browser, done, asked.get("open")).await?)
}

pub async fn act(Posted(browser, form): Posted) -> Result<Response, Failure> {
    let outcome = match form.need("action")? {
        "password" => match change_password(&browser, &form).await {
            Ok(response) => return Ok(response),
            Err(error) => Err(error),
        },
        action => write(&browser, &form, action).await,
    };
    Ok(match outcome {
        Ok(done) => page(&browser, html! { .done role="status" { (done) } }, None).await?,
        Err(error) if error.cause().is_none() => (
            status_of(&error),
            page(&browser, html! { p.problem role="alert" { (error.detail()) } }, form.get("action")).await?,
        )
            .into_response(),
        Err(error) => return Err(error.into()),
    })
}

async fn change_password(browser: &Browser, form: &Form) -> Result<Response> {
    let (engine, user) = (&browser.server.engine, browser.signed_in()?);
    let password = Hashed::new(form.get("password").unwrap_or_default()).await?;
    confirm_password(engine, user, form.need("current")?, &browser.address).await?;
    let keep = if form.get("keep").is_some() { Keep::GrantsAndTokens } else { Keep::Nothing };
    let db = browser.writer().await?;
    let access = password.store(&db, user.id, keep).await?;
    db.commit().await?;
    browser.start_session(access, PASSWORD_SET).await
}

async fn write(browser: &Browser, form: &Form, action: &str) -> Result<Markup> {
    let (server, user) = (&browser.server, browser.signed_in()?);
    let db = browser.writer().await?;
    if let Some(once) = form.get("once") {
        let (kind, secret) = (TemporaryToken::SentForm, format!("{} {once}", user.id));
        if !kind.store_until(&db, &secret, None, "", Utc::now() + kind.lifetime()).await? {
            return Ok(html! { "This form has been sent before, so nothing was done again." });
        }
    }
    let done = match action {
        "revoke" => Credential::revoke(&db, user, form.need("id")?.parse().unwrap_or_default())
            .await
            .map(|()| html! { "Revoked." })?,
        "budget" => {
            let (id, budget) = (form.need("id")?.parse().unwrap_or_default(), access::chosen_budget(form)?);
            Credential::set_budget(&db, user.id, id, budget)
                .await
                .map(|()| html! { "Saved. " (access::describe_budget(budget)) })?
        }
        "token" => {
            let (scope, tenant_id) = access::chosen(form, user, Scope::Delete)?;
            let days = form.need("days")?.parse::<u16>().ok().filter(|days| (1..=3_650).contains(days));
            let expires_at = Some(
                Utc::now()
                    + TimeDelta::days(days.ok_or_else(|| Error::invalid("A token lasts 1 to 3,650 days."))?.into()),
            );
            let name = spelling::excerpt(form.need("name")?);
            let (is_agent, budget) = (form.get("agent").is_some(), access::chosen_budget(form)?);
            let token =
                NewToken { user_id: user.id, name: Some(&name), scope, tenant_id, expires_at, is_agent, budget }
                    .store(&db)
                    .await?;
            html! { "Copy the token now. It is not shown again." code { (token) } }
        }
        "link" => {
            let other = caller_with_email(&server.engine, form.need("email")?).await?;
            let link = server.settings.issuer() + &passwords::reset_by(&db, user, other).await?;
            html! { "Give this link to " (form.need("email")?) ". It works once, within a day." code { (link) } }
        }
        _ => return Err(Error::forbidden("You may not do that.")),
    };
    db.commit().await.map(|()| done)
}

/// `open` is the action whose form shows.
async fn page(browser: &Browser, notice: Markup, open: Option<&str>) -> Result<Response> {
    let user = browser.signed_in()?;
    let (credentials, tenants) =
        (Credential::all_of(&browser.server.engine.store.reader(), user.id).await?, access::tenants(browser).await?);
    let has_password = has_password(&browser.server.engine.store.reader(), user.id).await?;
    let form = |action: &str, fields: Markup| html! { form method="post" action="/account" { (browser.guard()) input type="hidden" name="once" value=(secrets::random()); input type="hidden" name="action" value=(action); (fields) } };
    let list = |kind: &str, none: &str| {
        html! {
            @if !credentials.iter().any(|each| each.kind == kind) { p.note { (none) } }
            @for each in credentials.iter().filter(|each| each.kind == kind) {
                .row {
                    div {
                        strong { (each.name) } @if each.is_agent && kind == "token" { " (for an agent)" }
                        p.note {
                            (each.scope.parse().map_or("", access::describe))
                            @if let Some(id) = each.tenant_id { ", in " (tenants.iter().find(|(own, _)| *own == id).map_or("a tenant that you have left", |(_, name)| name)) }
                            ". Since " (each.created_at.format("%Y-%m-%d %H:%M UTC"))
                            @if let Some(until) = each.expires_at.filter(|_| kind == "token") { ", until " (until.date_naive()) }
                            "."
                        }
                    }
                    (form("revoke", html! { button.quiet name="id" value=(each.id) aria-label={ "Revoke " (each.name) } { "Revoke" } }))
                }
                @if each.scope != Scope::Read.to_string() {
                    @let budget = Budget::stored(each.write_budget, each.delete_budget);
                    details.budget {
                        summary { (access::describe_budget(budget)) }
                        (form("budget", html! { (access::budget_choices(budget)) button name="id" value=(each.id) { "Save" } }))
                    }
                }
            }
        }
    };
    let content = html! {
        (notice)
        .row { p { "Signed in as " strong { (user.email) } ". " a href="/console" { "Open the console" } } (browser.sign_out_form("Sign out", "/account")) }
        h2 { "Connected clients" }
        (list("grant", &format!("None yet. Add {}/mcp to an MCP client.", browser.server.settings.issuer())))
        h2 { "Personal tokens" }
        (list("token", "None."))
        details #token open[open == Some("token")] { summary { "New token" } (form("token", html! {
            label { "Name" input name="name" maxlength="80" required; }
            (access::choices(browser, Scope::Delete).await?)
            label.choice { input type="checkbox" name="agent" value="true"; "It is for an agent" }
                p.note { "Every call with it then counts as a model's, over REST too." }
                (access::budget_choices(Budget::USUAL))
                label { "Days until it expires" input type="number" name="days" value="90" min="1" max="3650" required; }
            button { "Create token" }
        })) }
        h2 { "Password" }
        @if !has_password { p.note { "You sign in without one." } } @else { details open[open == Some("password")] { summary { "Change my password" } (form("password", html! {
            label { "Current password" input type="password" name="current" autocomplete="current-password" required; }
            label { "New password" input type="password" name="password" autocomplete="new-password" minlength="8" required; }
            label.choice { input type="checkbox" name="keep" value="true"; "Keep my connected clients and tokens" }
            p.note { "Your other sessions end. So do your connected clients and tokens, unless you keep them." }
            button { "Change password" }
        })) } }
        p { a href="/oauth/second-factor" { "Second factor" } }
        @if user.is_admin() {
            details open[open == Some("link")] { summary { "Let someone set their password" } (form("link", html! {
                label { "Their email" input type="email" name="email" required; }
                p.note { "Their present password, sessions, connected clients and tokens end at once." }
                button { "Make a link" }
            })) }
        }
    };
    Ok(browser.page("Your account", content))
}

//! The authorization endpoint: it checks a client's request, and always asks the person.

use axum::{
    http::Uri,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use url::Url;
use uuid::Uuid;

use super::{clients::Client, redirect};
use crate::{
    modules::oauth::{Binding, Consent, Grant},
    schema::{Budget, Caller, Error, Result, Scope},
    surfaces::{
        http::{Form, Resource},
        pages::{Browser, Failure, Posted, access},
    },
};

/// The parameters that the consent form carries on, so that any replica can take its answer.
const CARRIED: [&str; 8] = [
    "response_type",
    "client_id",
    "redirect_uri",
    "state",
    "scope",
    "resource",
    "code_challenge",
    "code_challenge_method",
];

/// A request whose client and redirect are known to be good, so that an answer may be sent there.
struct Request<'a> {
    browser: &'a Browser,
    form: &'a Form,
    client: Client,
    redirect_uri: String,
    redirect: Url,
}

impl<'a> Request<'a> {
    async fn read(browser: &'a Browser, form: &'a Form) -> Result<Self, Error> {
        let client = browser.server.client(form.need("client_id")?).await?;
        let redirect_uri = match (form.get("redirect_uri"), client.redirect_uris.as_slice()) {
            (None, [only]) => only.clone(),
            (Some(asked), registered) if registered.iter().any(|uri| redirect::matches(uri, asked)) => asked.to_owned(),
            _ => return Err(Error::invalid("The redirect_uri is not one that this client registered.")),
        };
        let redirect =
            redirect::check(&redirect_uri, &browser.server.settings.redirect_allowlist).map_err(Error::invalid)?;
        Ok(Self { browser, form, client, redirect_uri, redirect })
    }

    /// What is asked for, or the code and sentence of what is wrong. Scopes that mean nothing here are ignored.
    fn terms(&self) -> Result<(Resource, Scope, &str), [&'static str; 2]> {
        let form = self.form;
        if form.get("response_type") != Some("code") {
            return Err(["unsupported_response_type", "The response_type must be code."]);
        }
        let is_digest =
            |text: &&str| text.len() == 43 && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        let challenge =
            form.get("code_challenge").filter(is_digest).filter(|_| form.get("code_challenge_method") == Some("S256"));
        let challenge =
            challenge.ok_or(["invalid_request", "PKCE is required, with the code_challenge_method S256."])?;
        let resource =
            form.get("resource").map_or(Some(Resource::Mcp), |url| Resource::named(url, &self.browser.server.settings));
        let resource = resource.ok_or(["invalid_target", "The resource must be this server's /mcp or /api/v1."])?;
        Ok((resource, form.get("scope").and_then(Scope::widest).unwrap_or(Scope::Delete), challenge))
    }

    fn answer(&self, pairs: &[(&str, &str)]) -> Response {
        let mut url = self.redirect.clone();
        let state = self.form.get("state").map(|state| ("state", state));
        url.query_pairs_mut()
            .extend_pairs(pairs)
            .extend_pairs(state)
            .append_pair("iss", &self.browser.server.settings.issuer());
        Redirect::to(url.as_str()).into_response()
    }

    /// Anyone can register a web address, so sending every visitor there would be an open redirect (RFC 9700).
    fn is_harmless(&self) -> bool {
        self.redirect.scheme() != "https" || !self.browser.server.settings.redirect_allowlist.is_empty()
    }

    fn refuse(&self, [error, description]: [&str; 2]) -> Response {
        self.answer(&[("error", error), ("error_description", description)])
    }

    fn consent(&self, user: &Caller, choices: Markup) -> Markup {
        let destination = match self.redirect.scheme() {
            "http" | "https" => self.redirect.host_str().unwrap_or_default().to_owned(),
            scheme => format!("{scheme}://{}", self.redirect.host_str().unwrap_or_default()),
        };
        html! {
            p { strong { (self.client.name) } " wants to act as " strong { (user.email) } ", with your roles and no more." }
            p.note {
                @match Url::parse(&self.client.id).ok().as_ref().and_then(Url::host_str) {
                    Some(host) => { "It is described at " strong { (host) } ". " }
                    None => "It chose that name itself. ",
                }
                "Your answer goes to " strong { (destination) } ". Allow it only if you started this there."
            }
            form method="post" action="/oauth/authorize" {
                (self.browser.guard())
                @for name in CARRIED { @if let Some(value) = self.form.get(name) { input type="hidden" name=(name) value=(value); } }
                (choices)
                p.note { "If you have allowed this client more before, it keeps only what you choose here." }
                .buttons { button name="decision" value="allow" { "Allow" } button.quiet name="decision" value="deny" { "Deny" } }
            }
        }
    }
}

pub async fn ask(browser: Browser, uri: Uri) -> Result<Response, Failure> {
    let form = Form::parse(uri.query().unwrap_or_default().as_bytes())?;
    let request = Request::read(&browser, &form).await?;
    let (resource, scope) = match request.terms() {
        Ok((resource, scope, _)) => (resource, scope),
        Err(wrong) if browser.user.is_some() || request.is_harmless() => return Ok(request.refuse(wrong)),
        Err([_, description]) => {
            return Err(Error::invalid(format!("The client's request is wrong. {description}")).into());
        }
    };
    let here = format!("{}?{}", uri.path(), uri.query().unwrap_or_default());
    let Some(user) = &browser.user else {
        return Ok(browser.sign_in_page(&here, None));
    };
    let choices = html! {
        (access::choices(&browser, scope).await?)
        @if resource == Resource::Mcp && scope > Scope::Read { (access::budget_choices(Budget::USUAL)) }
    };
    let content = html! { (request.consent(user, choices)) (browser.sign_out_form("Use another account", &here)) };
    Ok(browser.page("Allow access?", content))
}

pub async fn decide(Posted(browser, form): Posted) -> Result<Response, Failure> {
    let (user, request) = (browser.signed_in()?, Request::read(&browser, &form).await?);
    let (resource, asked, challenge) = match request.terms() {
        Ok(_) if form.get("decision") != Some("allow") => {
            return Ok(request.refuse(["access_denied", "The person declined."]));
        }
        Ok(terms) => terms,
        Err(wrong) => return Ok(request.refuse(wrong)),
    };
    let ((scope, tenant_id), server) = (access::chosen(&form, user, asked)?, &browser.server);
    let grant = Grant {
        id: Uuid::now_v7(),
        user_id: user.id,
        client_id: request.client.id.clone(),
        resource: resource.url(&server.settings),
        scope,
        client_signs: request.client.must_sign,
    };
    let binding = Binding { redirect_uri: request.redirect_uri.clone(), challenge: challenge.to_owned() };
    let (is_agent, budget) = (resource == Resource::Mcp, access::chosen_budget(&form)?);
    let db = browser.writer().await?;
    let code =
        grant.begin(&db, Consent { client_name: &request.client.name, tenant_id, is_agent, budget }, binding).await?;
    db.commit().await?;
    Ok(request.answer(&[("code", &code)]))
}

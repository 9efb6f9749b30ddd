//! Signs an event and posts it. The URL is a user's, so where it leads is checked at each connection.

use std::{
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use aws_lc_rs::hmac;
use base64::{Engine as _, engine::general_purpose::STANDARD};
use chrono::{DateTime, TimeDelta, Utc};
use onefold_macros::boxed;
use reqwest::{
    Response,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};
use url::Url;

use super::{
    Webhooks,
    event::event_of,
    subscription::{Subscription, WebhookRow, may_subscribe},
};
use crate::{
    engine::{Engine, Requester, Surface},
    modules::{
        deliveries::{ATTEMPT_TIME, Courier, Delivery, DeliveryRow as Row, DeliveryState, Outcome},
        identity::resume_caller,
        net::{self, is_public},
    },
    schema::{Caller, Code, Result},
    sql::{Assignment, lookup},
};

const REDIRECTS: usize = 3;
const ANSWER_BYTES: usize = 2_000;

/// The hosts that may be private, and may be reached by plain http. `*` is any.
#[derive(Clone)]
struct PrivateHosts(Arc<[String]>);

impl PrivateHosts {
    fn has(&self, host: &str) -> bool {
        self.0.iter().any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(host))
    }

    /// A name is checked as it is resolved.
    fn check(&self, url: &Url) -> Result<(), &'static str> {
        let host = url.host_str().unwrap_or_default();
        let is_special = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| !is_public(address));
        match url.scheme() {
            _ if !url.username().is_empty() || url.password().is_some() => {
                Err("Must have no user name or password. Check the signature instead.")
            }
            "http" | "https" if self.has(host) => Ok(()),
            _ if is_special => {
                Err("Must not be a private or special-use address, unless the operator allows that host.")
            }
            "https" => Ok(()),
            _ => Err("Must begin with https://, unless the operator allows that host."),
        }
    }
}

impl Resolve for PrivateHosts {
    fn resolve(&self, name: Name) -> Resolving {
        let is_allowed = self.has(name.as_str());
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await.map(Vec::from_iter).unwrap_or_default();
            // One sentence for both, so that the answer does not map the inner network's names.
            let is_fit = !found.is_empty() && (is_allowed || found.iter().all(|address| is_public(address.ip())));
            if is_fit { Ok(Box::new(found.into_iter()) as Addrs) } else { Err("its host has no public address".into()) }
        })
    }
}

/// Where events may go.
pub struct Network {
    private_hosts: PrivateHosts,
    follows_redirects: bool,
    /// Making one reads the system's certificates.
    client: OnceLock<reqwest::Client>,
}

impl Network {
    pub fn new(private_hosts: Vec<String>, follows_redirects: bool) -> Self {
        Self { private_hosts: PrivateHosts(private_hosts.into()), follows_redirects, client: OnceLock::new() }
    }

    pub fn check(&self, url: &str) -> Result<Url, &'static str> {
        let url = Url::parse(url).map_err(|_| "Must be a URL.")?;
        self.private_hosts.check(&url).map(|()| url)
    }

    fn client(&self) -> Result<&reqwest::Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let (hosts, follows) = (self.private_hosts.clone(), self.follows_redirects);
        // The other redirects would turn it into a GET.
        let redirects = Policy::custom(move |attempt| {
            let is_fit = matches!(attempt.status().as_u16(), 307 | 308) && hosts.check(attempt.url()).is_ok();
            if follows && is_fit && attempt.previous().len() <= REDIRECTS { attempt.follow() } else { attempt.stop() }
        });
        let builder =
            reqwest::Client::builder().no_proxy().redirect(redirects).timeout(ATTEMPT_TIME).user_agent("Onefold");
        let client = builder.dns_resolver(self.private_hosts.clone()).build()?;
        Ok(self.client.get_or_init(|| client))
    }
}

/// In seconds or as a date, and for a day at most.
fn retry_after(response: &Response) -> Option<TimeDelta> {
    let text = response.headers().get("retry-after")?.to_str().ok()?.trim();
    let seconds = text
        .parse()
        .ok()
        .or_else(|| Some((DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).num_seconds()))?;
    Some(TimeDelta::seconds(seconds.clamp(0, 86_400)))
}

/// Its status, and the start of its body.
async fn answer_of(mut response: Response) -> String {
    let mut body = Vec::new();
    while body.len() < ANSWER_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    format!("{} {}", response.status(), String::from_utf8_lossy(&body)).trim_end().into()
}

fn why_unanswered(error: &reqwest::Error) -> String {
    let first: &dyn std::error::Error = error;
    match std::iter::successors(Some(first), |error| error.source()).skip(1).last() {
        _ if error.is_timeout() => format!("No answer came in {} s.", ATTEMPT_TIME.as_secs()),
        cause => format!("It could not be reached: {}.", cause.map(ToString::to_string).unwrap_or_default()),
    }
}

impl Subscription {
    async fn change(&self, engine: &Engine, value: Assignment) -> Result<()> {
        engine.store.apply(WebhookRow::TABLE.update([value], [WebhookRow::id.eq(self.id)])).await.map(drop)
    }

    /// As they are now, and within its tenant.
    async fn subscriber(&self, engine: &Engine) -> Result<Option<Caller>> {
        let mut caller = match resume_caller(engine, &self.delegation).await {
            Err(error) if error.code() == Code::Forbidden => return Ok(None),
            caller => caller?,
        };
        caller.memberships.retain(|(id, _)| self.tenant_id.is_none_or(|only| only == *id));
        Ok(may_subscribe(engine.registry, &caller, self.tenant_id)
            .then_some(Caller { tenant: self.tenant_id, ..caller }))
    }
}

impl Courier for Subscription {
    #[boxed]
    async fn send(&self, engine: &Engine, delivery: &Delivery) -> Result<Outcome> {
        let Some(subscriber) = self.subscriber(engine).await? else {
            let paused =
                WebhookRow::paused.set("Its subscriber has lost the role or the credential that it needs.".to_owned());
            return self.change(engine, paused).await.map(|()| Outcome::Postponed);
        };
        let work = engine.reader(&Requester::new(Some(subscriber.into()), Surface::Rest), "webhooks");
        // One that has been tried has passed it.
        let filter = self.terms.filter.as_ref().filter(|_| delivery.attempts.is_empty());
        let sent = [Row::lane.eq(&delivery.lane), Row::destination.eq(self.id), Row::status.eq(DeliveryState::Sent)];
        let knows = work.db().first(lookup(Row::id, sent).limit(1)).await?.is_some();
        let event = match event_of(&work, delivery.place, filter, knows).await? {
            Some(event) => event,
            None if delivery.attempts.is_empty() => return Ok(Outcome::Dropped),
            None => {
                return Ok(Outcome::Refused(
                    "Not sent: the subscriber may no longer read it, or it has left the audit.".into(),
                ));
            }
        };
        drop(work);

        let network = &engine.module::<Webhooks>()?.0;
        let url = match network.check(&self.url) {
            Ok(url) => url,
            Err(why) => return Ok(Outcome::Retry(format!("The URL is refused. {why}"), None)),
        };
        // Receivers compare the time with their own clock.
        let (id, time, body) = (delivery.id.to_string(), Utc::now().timestamp().to_string(), event.to_string());
        let signature =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.key(engine)), format!("{id}.{time}.{body}").as_bytes());
        let request = network
            .client()?
            .post(url)
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time);
        let request = request.header("webhook-signature", format!("v1,{}", STANDARD.encode(signature)));
        let response = match net::send(request.body(body)).await {
            Ok(response) => response,
            Err(error) => return Ok(Outcome::Retry(why_unanswered(&error), None)),
        };
        let (status, pause, answer) = (response.status(), retry_after(&response), answer_of(response).await);
        if status.is_success() {
            return Ok(Outcome::Sent(answer));
        } else if status == 410 {
            self.change(engine, WebhookRow::paused.set("Its endpoint has answered 410 Gone.".to_owned())).await?;
        } else if let Some(pause) = pause {
            self.change(engine, WebhookRow::quiet_until.set(engine.now() + pause)).await?;
        }
        Ok(Outcome::Retry(answer, pause))
    }
}

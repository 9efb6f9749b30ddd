//! Sends one request to a service, and makes a result or a clear error of whatever comes back.

use std::time::Duration;

use onefold_macros::boxed;
use serde_json::{Map, Value as Json};

use super::{
    agents::proposal_link,
    request::Request,
    services::{Sender, Service, Services},
    token::token_for,
};
use crate::{
    engine::Engine,
    modules::net::{read_json, send},
    schema::{Code, Error, FieldErrors, Result, limits},
};

/// A service's own words, cut to a size that a message can hold.
fn quoted(text: &Json) -> Option<String> {
    Some(text.as_str()?.chars().take(2_000).collect())
}

/// A service's 401 is about the gateway's token. Passed on, it would send the caller to sign in again for nothing.
fn refusal(service: &str, status: u16, problem: &Json) -> Error {
    let code = match status {
        401 => {
            return Error::forbidden(format!(
                "The service {service} does not accept you: it has no user with your email, keeps that user from gateways, \
                 does not trust this gateway, or has another public URL than the gateway lists."
            ));
        }
        400 => Code::Malformed,
        403 => Code::Forbidden,
        404 => Code::NotFound,
        409 => Code::Conflict,
        412 => Code::StaleVersion,
        413 => Code::TooLarge,
        422 if problem["code"] == Code::ConfirmationRequired.name() => Code::ConfirmationRequired,
        422 => Code::Invalid,
        429 => Code::RateLimited,
        503 => Code::Unavailable,
        _ => Code::Upstream,
    };
    let mut faults = FieldErrors::default();
    for fault in problem["errors"].as_array().into_iter().flatten() {
        quoted(&fault["field"])
            .zip(quoted(&fault["message"]))
            .into_iter()
            .for_each(|(field, message)| faults.add(field, message));
    }
    let detail = quoted(&problem["detail"]).filter(|_| code != Code::Upstream);
    faults.into_error(code).saying(detail.map_or_else(
        || format!("The service {service} answered with status {status}."),
        |detail| format!("{service}: {detail}"),
    ))
}

pub fn nonsense(service: &Service) -> Error {
    Error::new(Code::Upstream, format!("The service {} gave an answer that cannot be used.", service.name))
}

#[boxed]
pub async fn send_request(
    engine: &Engine,
    (services, service): (&Services, &Service),
    sender: Sender<'_>,
    request: &Request,
    timeout: Duration,
) -> Result<Map<String, Json>> {
    let name = &service.name;
    let _permit = service.permits.try_acquire().map_err(|_| {
        Error::new(Code::Unavailable, format!("The service {name} is busy. Try again shortly."))
            .caused_by(format!("{} calls to the service {name} are in flight", limits::SERVICE_CALLS))
    })?;
    let body = request.body.as_ref().map(Json::to_string);
    let mut outgoing = services
        .http
        .as_ref()
        .ok_or_else(|| nonsense(service))?
        .request(request.method.parse()?, service.url.clone() + &request.target())
        .timeout(timeout);
    outgoing = outgoing
        .bearer_auth(token_for(engine, service, sender, request, body.as_deref().unwrap_or_default()).await?)
        .header("accept", "application/json");
    outgoing = request.headers.iter().fold(outgoing, |outgoing, (name, value)| outgoing.header(*name, value));
    let unsure = |error: Error| match request.writes() {
        true => {
            let detail =
                format!("{} The write may have been made: look, or retry with an idempotency_key.", error.detail());
            error.saying(detail)
        }
        false => error,
    };
    let failed = |error: reqwest::Error| {
        let was_sent = !error.is_connect();
        let (code, what) = if error.is_timeout() {
            (Code::Timeout, "took too long to answer")
        } else {
            (Code::Upstream, "cannot be reached")
        };
        let error = Error::new(code, format!("The service {name} {what}.")).caused_by(error.without_url());
        if was_sent { unsure(error) } else { error }
    };
    if let Some(body) = body {
        outgoing = outgoing.header("content-type", "application/json").body(body);
    }
    let response = send(outgoing).await.map_err(failed)?;
    let status = response.status().as_u16();
    match (status, read_json(response, limits::SERVICE_ANSWER_BYTES).await.map_err(failed)?) {
        (200 | 201, Some(Json::Object(result))) => Ok(result),
        (204, _) if request.writes() => Ok(Map::new()),
        (200..300, _) => Err(unsure(nonsense(service))),
        (500.., problem) => {
            let error = refusal(name, status, &problem.unwrap_or_default());
            Err(unsure(error.caused_by(format!("the service {name} answered with status {status}"))))
        }
        (_, problem) => {
            let problem = problem.unwrap_or_default();
            let error = refusal(name, status, &problem);
            let link = proposal_link(service, &problem["proposal_id"])
                .filter(|_| problem["code"] == Code::ApprovalRequired.name());
            Err(link.map(|link| Error::proposed(link, error.detail().into())).unwrap_or(error))
        }
    }
}

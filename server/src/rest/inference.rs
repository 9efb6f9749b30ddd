//! Relays a conversation to the operator's OpenAI-compatible endpoint. It calls no tool: the page does that.

use std::time::Duration;

use axum::{
    Extension,
    extract::{Request, State},
    response::Response,
};
use serde_json::{Value as Json, json};
use url::Url;

use super::json_object;
use crate::{
    Code, Error, Result,
    http::{self, Bearer, Problem, Shared, json_response},
    limits,
    query::sign_in,
    spelling,
};

const MEMBERS: [&str; 2] = ["messages", "tools"];

pub struct Inference {
    /// What comes before `/chat/completions`.
    pub url: Url,
    pub key: Option<String>,
    pub model: String,
    pub timeout: Duration,
    pub http: reqwest::Client,
}

impl Inference {
    async fn complete(&self, body: &Json) -> Result<Json> {
        let url = format!("{}/chat/completions", self.url.as_str().trim_end_matches('/'));
        let request = self.http.post(url).timeout(self.timeout).json(body);
        let failed = |error: reqwest::Error| match error.is_timeout() {
            true => Error::new(Code::Timeout, "The model took too long to answer. Try again."),
            false => {
                Error::new(Code::Upstream, "The model's provider cannot be reached.").caused_by(error.without_url())
            }
        };
        let response =
            self.key.iter().fold(request, reqwest::RequestBuilder::bearer_auth).send().await.map_err(failed)?;
        // What a provider says of a failure may quote the key, so only its status is passed on or logged.
        let why = match response.status().as_u16() {
            200 => "gave an answer that is not a chat completion".to_owned(),
            401 | 403 => "refused this server's key".to_owned(),
            429 => "is over its rate limit or quota".to_owned(),
            status => format!("answered with status {status}"),
        };
        let is_ok = response.status() == 200;
        let answer = http::read_json(response, limits::BODY_BYTES).await.map_err(failed)?;
        let answer = answer.filter(|answer| is_ok && answer["choices"][0]["message"].is_object());
        let answer = answer.ok_or_else(|| Error::new(Code::Upstream, format!("The model's provider {why}.")))?;
        Ok(json!({"choices": answer["choices"], "usage": answer["usage"]}))
    }
}

pub async fn chat(
    State(server): State<Shared>,
    Extension(Bearer(caller)): Extension<Bearer>,
    request: Request,
) -> Result<Response, Problem> {
    caller.ok_or_else(sign_in)?;
    let unset = || Error::not_found("No model is set up. The operator can set ONEFOLD_AI_URL and ONEFOLD_AI_MODEL.");
    let (inference, (head, body)) = (server.serving.inference.as_ref().ok_or_else(unset)?, request.into_parts());
    let mut body = json_object(&head.headers, body).await?;
    if let Some(name) = body.keys().find(|name| !MEMBERS.contains(&name.as_str())) {
        return Err(Error::field(spelling::excerpt(name), spelling::unknown("member", name, &MEMBERS)).into());
    }
    if body.get("messages").and_then(Json::as_array).is_none_or(Vec::is_empty) {
        return Err(Error::field("messages", "Must be a list of one or more messages.").into());
    }
    // Some providers refuse a member that they do not know, or an empty list of tools.
    let tools = body.shift_remove("tools").and_then(|tools| serde_json::from_value::<Vec<Json>>(tools).ok());
    let tools = tools.into_iter().flatten().map(|tool| json!({"type": "function", "function": tool["function"]}));
    body.extend(
        Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty()).map(|all| ("tools".into(), all.into())),
    );
    body.insert("model".into(), inference.model.as_str().into());
    Ok(json_response(&inference.complete(&body.into()).await?))
}

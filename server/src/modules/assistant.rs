//! Relays a conversation to the operator's OpenAI-compatible endpoint. It calls no tool: the page does that.

use std::time::Duration;

use serde_json::{Value as Json, json};
use url::Url;

use crate::{
    modules::net::read_json,
    schema::{Code, Error, Result, limits},
};

pub struct Inference {
    /// What comes before `/chat/completions`.
    pub url: Url,
    pub key: Option<String>,
    pub model: String,
    pub timeout: Duration,
    pub http: reqwest::Client,
}

impl Inference {
    pub async fn complete(&self, body: &Json) -> Result<Json> {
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
        let answer = read_json(response, limits::BODY_BYTES).await.map_err(failed)?;
        let answer = answer.filter(|answer| is_ok && answer["choices"][0]["message"].is_object());
        let answer = answer.ok_or_else(|| Error::new(Code::Upstream, format!("The model's provider {why}.")))?;
        Ok(json!({"choices": answer["choices"], "usage": answer["usage"]}))
    }
}

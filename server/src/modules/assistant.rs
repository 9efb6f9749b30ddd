//! Relays a conversation to the operator's OpenAI-compatible endpoint. It calls no tool: the page does that.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value as Json, json};
use url::Url;

use crate::{
    modules::{
        files::Chunks,
        net::{read_json, send},
    },
    schema::{Code, Error, Object, Result, limits},
};

/// How often a request that meets a rate limit is sent again, and the longest wait before that.
const RETRIES: u32 = 3;
const MOST_WAIT: Duration = Duration::from_secs(20);
/// Each token of a streamed answer comes in an event of some hundred bytes.
const STREAM_BYTES: usize = 16 * limits::BODY_BYTES;

pub struct Inference {
    /// What comes before `/chat/completions`, with any query.
    pub url: Url,
    pub key: Option<String>,
    pub model: String,
    /// Further members of each request. Null takes one out.
    pub options: Object,
    /// For an answer, or between two pieces of one.
    pub timeout: Duration,
    pub http: reqwest::Client,
}

pub enum Completion {
    Whole(Json),
    /// The provider's own events.
    Streamed(Chunks),
}

fn too_slow() -> Error {
    Error::new(Code::Timeout, "The model took too long to answer. Try again.")
}

fn unreachable(error: reqwest::Error) -> Error {
    Error::new(Code::Upstream, "The model's provider cannot be reached.").caused_by(error.without_url())
}

async fn within<T>(time: Duration, job: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
    tokio::time::timeout(time, job).await.map_err(|_| too_slow())?.map_err(unreachable)
}

impl Inference {
    async fn send(&self, body: &Object) -> Result<reqwest::Response> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/chat/completions", self.url.path().trim_end_matches('/')));
        // Azure names its version in the query, and takes the key in a header of its own.
        let is_azure = url.query_pairs().any(|(name, _)| name == "api-version");
        let request = self.http.post(url).json(body);
        let keyed = |request: reqwest::RequestBuilder, key| {
            if is_azure { request.header("api-key", key) } else { request.bearer_auth(key) }
        };
        within(self.timeout, send(self.key.iter().fold(request, keyed))).await
    }

    /// `is_operator` where the caller may be told the provider's reason for a refusal.
    pub async fn complete(&self, mut body: Object, is_operator: bool) -> Result<Completion> {
        let streams = body.get("stream") == Some(&Json::Bool(true));
        body.insert("model".into(), self.model.as_str().into());
        body.extend(streams.then(|| ("stream_options".into(), json!({"include_usage": true}))));
        body.extend(self.options.clone());
        body.retain(|_, value| !value.is_null());
        let mut attempt = 0;
        loop {
            let response = self.send(&body).await?;
            let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
            let (status, is_events) = (
                response.status().as_u16(),
                header("content-type").is_some_and(|it| it.starts_with("text/event-stream")),
            );
            let wait =
                header("retry-after").and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
            if status == 200 && streams && is_events {
                return Ok(Completion::Streamed(self.relayed(response)));
            }
            let answer = within(self.timeout, read_json(response, limits::BODY_BYTES)).await?.unwrap_or_default();
            let wait = wait.unwrap_or(Duration::from_secs(1 << attempt));
            if status == 200 && answer["choices"][0]["message"].is_object() {
                return Ok(Completion::Whole(json!({"choices": answer["choices"], "usage": answer["usage"]})));
            } else if status != 429
                || attempt == RETRIES
                || wait > MOST_WAIT
                || answer["error"]["code"] == "insufficient_quota"
            {
                return Err(self.refusal(status, &answer, is_operator));
            }
            attempt += 1;
            tokio::time::sleep(wait).await;
        }
    }

    fn relayed(&self, response: reqwest::Response) -> Chunks {
        let timeout = self.timeout;
        let pieces = stream::try_unfold((response, 0), move |(mut response, size)| async move {
            let piece = within(timeout, response.chunk()).await?;
            let size = size + piece.as_ref().map_or(0, |piece| piece.len());
            if size > STREAM_BYTES {
                return Err(Error::new(Code::Upstream, "The model's answer is too long."));
            }
            Ok(piece.map(|piece| (piece, (response, size))))
        });
        pieces.boxed()
    }

    fn refusal(&self, status: u16, answer: &Json, is_operator: bool) -> Error {
        let what = match status {
            200 => "gave an answer that is not a chat completion".to_owned(),
            401 | 403 => "refused this server's key".to_owned(),
            429 => "is over its rate limit or quota".to_owned(),
            status => format!("answered with status {status}"),
        };
        let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail"];
        let reason =
            places.into_iter().find_map(|place| answer.pointer(place)?.as_str()).unwrap_or("It gave no reason.");
        // Providers quote a key whole, or by its two ends.
        let in_query =
            self.url.query_pairs().filter(|(name, _)| name != "api-version").map(|(_, value)| value.into_owned());
        let secrets: Vec<String> =
            in_query.chain(self.key.clone()).chain(self.url.password().map(Into::into)).collect();
        let is_secret = |word: &str| {
            let ends = secrets
                .iter()
                .flat_map(|key| [Some(key.as_str()), key.get(..6), key.get(key.len().saturating_sub(4)..)]);
            ends.flatten().any(|end| !end.is_empty() && word.contains(end))
        };
        let words = reason.split_whitespace().map(|word| if is_secret(word) { "[the key]" } else { word });
        let reason: String = words.collect::<Vec<_>>().join(" ").chars().take(500).collect();
        let more = if is_operator { &reason } else { "The server's log has its reason." };
        Error::new(Code::Upstream, format!("The model's provider {what}. {more}"))
            .caused_by(format!("the model's provider {what}: {reason}"))
    }
}

//! Answers a plain call of `get_record` or `list_records` without rmcp, whose tasks and channels cost more than the
//! read does. The answer is the same. A request with anything else to it, in its headers or its body, goes on to rmcp.

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::{
    Code, Error, Result,
    engine::{Answer, Surface, Visitor},
    http::{Bearer, Problem, RequestId, Shared},
};

const TOOLS: [&str; 2] = ["get_record", "list_records"];
/// Those with structured results, and without a handshake's facts in each request.
const VERSIONS: [&str; 2] = ["2025-06-18", "2025-11-25"];
const VERSION_HEADER: &str = "mcp-protocol-version";
const MOST_BYTES: u64 = 4 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call<'a> {
    jsonrpc: &'a str,
    id: Json,
    method: &'a str,
    params: Params<'a>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params<'a> {
    name: &'a str,
    arguments: Map<String, Json>,
}

impl Call<'_> {
    fn is_plain(&self) -> bool {
        (self.jsonrpc, self.method) == ("2.0", "tools/call")
            && (self.id.is_i64() || self.id.is_string())
            && TOOLS.contains(&self.params.name)
    }
}

fn are_plain(headers: &HeaderMap, host: &str) -> bool {
    let is_one_of = |name: &str, values: &[&str]| {
        let mut given = headers.get_all(name).iter();
        given.next().is_some_and(|given| values.iter().any(|value| given == value)) && given.next().is_none()
    };
    is_one_of(VERSION_HEADER, &VERSIONS)
        && is_one_of("host", &[host])
        && is_one_of("content-type", &["application/json"])
        && is_one_of("accept", &["application/json, text/event-stream"])
        && headers.keys().all(|name| name == VERSION_HEADER || !name.as_str().starts_with("mcp-"))
}

fn reply(id: &Json, outcome: Result<Answer>, request_id: &str) -> Result<Response> {
    let text = match &outcome {
        Ok(answer) => answer.to_text()?,
        Err(error) => error.publish(request_id).to_string(),
    };
    let mut body = Vec::with_capacity(text.len() * 5 / 2 + 128);
    body.extend(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"#).as_bytes());
    serde_json::to_writer(&mut body, &text)?;
    let rest = match outcome {
        Ok(_) => [r#"}],"structuredContent":"#, &text, r#","isError":false}}"#],
        Err(_) => ["}]", "", r#","isError":true}}"#],
    };
    rest.iter().for_each(|part| body.extend(part.as_bytes()));
    Ok(([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response())
}

pub async fn answer(State(server): State<Shared>, request: Request, next: Next) -> Result<Response, Problem> {
    // Even where some records are public: a client offers to sign in only after a 401.
    let Some(Bearer(Some(_))) = request.extensions().get() else { return Err(crate::query::sign_in().into()) };
    let is_small = request.body().size_hint().exact().is_some_and(|size| size <= MOST_BYTES);
    if request.method() != Method::POST
        || !is_small
        || !are_plain(request.headers(), server.serving.public_url.authority())
    {
        return Ok(super::with_step_up(request, next).await);
    }
    let (mut head, body) = request.into_parts();
    let bytes = axum::body::to_bytes(body, usize::MAX).await;
    let bytes = bytes.map_err(|_| Error::new(Code::Malformed, "The body ended early."))?;
    let Some(call) = serde_json::from_slice(&bytes).ok().filter(Call::is_plain) else {
        return Ok(super::with_step_up(Request::from_parts(head, Body::from(bytes.clone())), next).await);
    };
    let visitor = Visitor { caller: head.extensions.remove().and_then(|Bearer(caller)| caller), surface: Surface::Mcp };
    let operation = server.engine.tool(&visitor, call.params.name)?;
    let outcome = server.engine.answer(&visitor, operation, call.params.arguments, true).await;
    Ok(reply(&call.id, outcome, head.extensions.get().map_or("", |RequestId(id)| id))?)
}

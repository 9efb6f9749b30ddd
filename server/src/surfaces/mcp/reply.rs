//! What a method answers, and its form in JSON-RPC.

use serde::Serialize;
use serde_json::{Value as Json, json, value::RawValue};

use super::message::RpcError;
use crate::{
    engine::Answer,
    schema::{Error, Result},
};

/// A result. The large ones are JSON text already, and go out without being parsed.
pub enum Reply<'a> {
    Complete(Json),
    /// A `resultType` of its own, and the other members.
    Other(&'static str, Json),
    /// A result, with the milliseconds for which a client may keep it.
    Lasting(Json, u64),
    Tools(Vec<&'a RawValue>),
    Called(Answer),
}

pub enum Failure {
    Protocol(RpcError),
    /// HTTP answers it: a call beyond the credential's scope, for which the client can sign in again.
    Http(Error),
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self::Protocol(error)
    }
}

/// How long a client may keep a listing, which changes with the caller's roles.
pub const LISTING_TTL_MS: u64 = 60_000;

pub fn tool_result(result: Json) -> Json {
    json!({"content": [{"type": "text", "text": result.to_string()}], "structuredContent": result, "isError": false})
}

/// Some clients show the model only the structured value on success, and throw on an error that has one. A model reads all
/// of the text, so what `detail` says is not said again.
pub fn tool_error(mut problem: Json) -> Json {
    let detail = problem["detail"].as_str().unwrap_or_default().to_owned();
    let faults = problem.get_mut("errors").and_then(Json::as_array_mut).into_iter().flatten();
    for fault in faults.filter_map(Json::as_object_mut) {
        fault.retain(|name, value| name != "message" || value.as_str().is_none_or(|message| !detail.contains(message)));
    }
    json!({"content": [{"type": "text", "text": problem.to_string()}], "isError": true})
}

fn put(body: &mut Vec<u8>, before: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
    body.extend(before.as_bytes());
    Ok(serde_json::to_writer(body, value)?)
}

impl Reply<'_> {
    pub fn into_body(self, id: &Json, is_stateless: bool) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        put(&mut body, r#"{"jsonrpc":"2.0","id":"#, id)?;
        let opening = if is_stateless { r#","result":{"resultType":"complete","# } else { r#","result":{"# };
        match self {
            Self::Lasting(mut result, ttl) if is_stateless => {
                (result["ttlMs"], result["cacheScope"]) = (ttl.into(), "private".into());
                return Self::Other("complete", result).into_body(id, true);
            }
            Self::Lasting(result, _) => put(&mut body, r#","result":"#, &result)?,
            Self::Complete(result) if !is_stateless => put(&mut body, r#","result":"#, &result)?,
            Self::Complete(result) => return Self::Other("complete", result).into_body(id, true),
            Self::Other(kind, mut result) => {
                result["resultType"] = kind.into();
                put(&mut body, r#","result":"#, &result)?;
            }
            Self::Tools(tools) => {
                body.extend(opening.as_bytes());
                if is_stateless {
                    body.extend(format!(r#""ttlMs":{LISTING_TTL_MS},"cacheScope":"private","#).as_bytes());
                }
                body.reserve(tools.iter().map(|tool| tool.get().len() + 1).sum::<usize>() + 16);
                put(&mut body, r#""tools":"#, &tools)?;
                body.push(b'}');
            }
            Self::Called(answer) => {
                let text = answer.to_text()?;
                body.reserve(text.len() * 5 / 2 + 128);
                body.extend(opening.as_bytes());
                put(&mut body, r#""content":[{"type":"text","text":"#, &text)?;
                for part in [r#"}],"structuredContent":"#, &text, r#","isError":false}"#] {
                    body.extend(part.as_bytes());
                }
            }
        }
        body.push(b'}');
        Ok(body)
    }
}

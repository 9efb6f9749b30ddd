//! Answers `tools/list`, `get_record` and `list_records` without rmcp, whose tasks and channels cost more than a read
//! does. The answer is the same. A request with anything unusual to it, in its headers or its body, goes on to rmcp.

use std::{collections::HashMap, ops::ControlFlow};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, header},
    response::{IntoResponse, Response},
};
use rmcp::model::{ProtocolVersion, RequestMetaObject, Tool};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::handler::LISTING_TTL_MS;
use crate::{
    Code, Error, Result,
    engine::{Answer, Surface, Visitor},
    http::{Bearer, RequestId, Shared},
};

const TOOLS: [&str; 2] = ["get_record", "list_records"];
/// Those with a handshake and with structured results.
const WITH_HANDSHAKE: [&str; 2] = ["2025-06-18", "2025-11-25"];
const STATELESS: ProtocolVersion = ProtocolVersion::V_2026_07_28;
const VERSION_HEADER: &str = "mcp-protocol-version";
const MOST_BYTES: u64 = 4 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message<'a> {
    jsonrpc: &'a str,
    id: Json,
    method: &'a str,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Params<'a> {
    name: Option<&'a str>,
    arguments: Option<Map<String, Json>>,
    #[serde(default, rename = "_meta")]
    meta: RequestMetaObject,
}

fn is_one_of(headers: &HeaderMap, name: &str, values: &[&str]) -> bool {
    let mut given = headers.get_all(name).iter();
    given.next().is_some_and(|given| values.iter().any(|value| given == value)) && given.next().is_none()
}

impl Message<'_> {
    fn is_plain(&self) -> bool {
        let Params { name, arguments, .. } = &self.params;
        let is_read = match name {
            Some(name) => self.method == "tools/call" && TOOLS.contains(name) && arguments.is_some(),
            None => self.method == "tools/list" && arguments.is_none(),
        };
        is_read && self.jsonrpc == "2.0" && (self.id.is_i64() || self.id.is_string())
    }

    /// Whether the headers and `_meta` say all that their protocol asks for, and agree.
    fn agrees_with(&self, headers: &HeaderMap) -> bool {
        let Params { name, meta, .. } = &self.params;
        let own_headers = headers.keys().filter(|name| name.as_str().starts_with("mcp-")).count();
        match meta.protocol_version() {
            None => own_headers == 1 && is_one_of(headers, VERSION_HEADER, &WITH_HANDSHAKE),
            Some(version) => {
                version == STATELESS
                    && meta.client_capabilities().is_some()
                    && own_headers == 2 + usize::from(name.is_some())
                    && is_one_of(headers, VERSION_HEADER, &[STATELESS.as_str()])
                    && is_one_of(headers, "mcp-method", &[self.method])
                    && name.is_none_or(|name| is_one_of(headers, "mcp-name", &[name]))
            }
        }
    }
}

pub struct Direct {
    server: Shared,
    /// Each tool's definition, as JSON text.
    tools: HashMap<&'static str, String>,
}

impl Direct {
    pub fn new(server: Shared, tools: &HashMap<&'static str, Tool>) -> Result<Self> {
        let tools = tools.iter().map(|(name, tool)| Ok((*name, serde_json::to_string(tool)?)));
        Ok(Self { server, tools: tools.collect::<Result<_>>()? })
    }

    /// The response, or else the request again.
    pub async fn answer(&self, request: Request) -> Result<ControlFlow<Response, Request>> {
        let (engine, headers) = (&self.server.engine, request.headers());
        let is_usual = request.method() == Method::POST
            && request.body().size_hint().exact().is_some_and(|size| size <= MOST_BYTES)
            && is_one_of(headers, "host", &[self.server.serving.public_url.authority()])
            && is_one_of(headers, "content-type", &["application/json"])
            && is_one_of(headers, "accept", &["application/json, text/event-stream"]);
        if !is_usual {
            return Ok(ControlFlow::Continue(request));
        }
        let (mut head, body) = request.into_parts();
        let bytes = axum::body::to_bytes(body, usize::MAX).await;
        let bytes = bytes.map_err(|_| Error::new(Code::Malformed, "The body ended early."))?;
        let message = serde_json::from_slice(&bytes).ok().filter(Message::is_plain);
        let Some(Message { id, params, .. }) = message.filter(|message| message.agrees_with(&head.headers)) else {
            return Ok(ControlFlow::Continue(Request::from_parts(head, Body::from(bytes.clone()))));
        };

        let caller = head.extensions.remove().and_then(|Bearer(caller)| caller);
        let visitor = Visitor { caller, surface: Surface::Mcp };
        let is_stateless = is_one_of(&head.headers, VERSION_HEADER, &[STATELESS.as_str()]);
        let kind = if is_stateless { r#""resultType":"complete","# } else { "" };
        let mut body = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{{kind}"#).into_bytes();
        match params.name.zip(params.arguments) {
            None => self.write_listing(&mut body, &visitor, is_stateless),
            Some((name, arguments)) => {
                let outcome = engine.answer(&visitor, engine.tool(&visitor, name)?, arguments, true).await;
                write_outcome(&mut body, outcome, head.extensions.get().map_or("", |RequestId(id)| id))?;
            }
        }
        body.extend(b"}}");
        let kind = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        Ok(ControlFlow::Break((kind, body).into_response()))
    }

    fn write_listing(&self, body: &mut Vec<u8>, visitor: &Visitor, is_stateless: bool) {
        if is_stateless {
            body.extend(format!(r#""ttlMs":{LISTING_TTL_MS},"cacheScope":"private","#).as_bytes());
        }
        let usable = visitor.view(self.server.engine.registry).operations();
        let tools: Vec<_> = usable.iter().filter_map(|operation| Some(&**self.tools.get(operation.name)?)).collect();
        append(body, &[r#""tools":["#, &tools.join(","), "]"]);
    }
}

fn append(body: &mut Vec<u8>, parts: &[&str]) {
    body.reserve(parts.iter().map(|part| part.len() + 1).sum());
    parts.iter().for_each(|part| body.extend(part.as_bytes()));
}

fn write_outcome(body: &mut Vec<u8>, outcome: Result<Answer>, request_id: &str) -> Result<()> {
    let text = match &outcome {
        Ok(answer) => answer.to_text()?,
        Err(error) => error.publish(request_id).to_string(),
    };
    body.reserve(text.len() * 5 / 2 + 128);
    body.extend(br#""content":[{"type":"text","text":"#);
    serde_json::to_writer(&mut *body, &text)?;
    match outcome {
        Ok(_) => append(body, &[r#"}],"structuredContent":"#, &text, r#","isError":false"#]),
        Err(_) => append(body, &[r#"}],"isError":true"#]),
    }
    Ok(())
}

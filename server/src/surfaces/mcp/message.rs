//! Reads a JSON-RPC message, and checks it against its headers as its version of the protocol asks.

use axum::http::{HeaderMap, StatusCode};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::{Value as Json, json};

use crate::schema::{Object, excerpt};

/// The first version without a handshake. Versions are dates, so they compare as text.
const STATELESS: &str = "2026-07-28";
/// The oldest first. All but the last have a handshake.
pub const VERSIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", STATELESS];

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

/// An error of the protocol. That of a tool is a result.
pub struct RpcError {
    pub status: StatusCode,
    pub error: Box<Json>,
}

impl RpcError {
    const PARSE: i32 = -32700;
    const INVALID_REQUEST: i32 = -32600;
    const NO_METHOD: i32 = -32601;
    const INVALID_PARAMS: i32 = -32602;
    const INTERNAL: i32 = -32603;
    const NO_RESOURCE: i32 = -32002;
    const HEADER_MISMATCH: i32 = -32020;
    const MISSING_CAPABILITY: i32 = -32021;
    const UNSUPPORTED_VERSION: i32 = -32022;

    fn new(status: StatusCode, code: i32, message: &str) -> Self {
        Self { status, error: json!({"code": code, "message": message}).into() }
    }

    fn bad_request(code: i32, message: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn invalid_params(message: &str) -> Self {
        Self::new(StatusCode::OK, Self::INVALID_PARAMS, message)
    }

    pub fn internal(message: &str) -> Self {
        Self::new(StatusCode::OK, Self::INTERNAL, message)
    }

    pub fn with_data(mut self, data: Json) -> Self {
        self.error["data"] = data;
        self
    }
}

pub struct Message {
    /// Null in a notification.
    pub id: Json,
    pub method: String,
    pub params: Object,
    /// What the client says in this request that it can do.
    pub capabilities: Json,
    /// Whether it is of the protocol without a handshake.
    pub is_stateless: bool,
}

/// A header that a proxy may route by, so that two of them are refused.
fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, RpcError> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(RpcError::bad_request(RpcError::HEADER_MISMATCH, &format!("Send the header {name} once, in ASCII."))),
    }
}

fn expect_header(headers: &HeaderMap, name: &str, in_body: &str) -> Result<(), RpcError> {
    let agrees = single(headers, name)?.is_some_and(|value| {
        let encoded = value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="));
        match encoded.filter(|_| name == "mcp-name") {
            Some(encoded) => STANDARD.decode(encoded).is_ok_and(|value| value == in_body.as_bytes()),
            None => value == in_body,
        }
    });
    agrees.then_some(()).ok_or_else(|| {
        let message = format!("The header {name} must say what the body does: {}.", excerpt(in_body));
        RpcError::bad_request(RpcError::HEADER_MISMATCH, &message)
    })
}

impl Message {
    /// An error comes with the message's id, where it has one.
    pub fn parse(body: &[u8]) -> Result<Self, (Json, RpcError)> {
        let mut message: Json = serde_json::from_slice(body).map_err(|error| {
            (Json::Null, RpcError::bad_request(RpcError::PARSE, &format!("The body is not valid JSON: {error}.")))
        })?;
        let mut take = |name| message.get_mut(name).map(Json::take);
        let (version, id, method, params) = (take("jsonrpc"), take("id"), take("method"), take("params"));
        let is_valid = id.as_ref().is_none_or(|id| id.is_i64() || id.is_string());
        let id = id.filter(|_| is_valid).unwrap_or_default();
        let (method, params) = match (is_valid && version.is_some_and(|version| version == "2.0"), method, params) {
            (true, Some(Json::String(method)), Some(Json::Object(params))) => (method, params),
            (true, Some(Json::String(method)), None | Some(Json::Null)) => (method, Object::new()),
            _ => {
                let message = "The body must be one JSON-RPC 2.0 request or notification.";
                return Err((id, RpcError::bad_request(RpcError::INVALID_REQUEST, message)));
            }
        };
        let capabilities = params.get("_meta").map(|meta| meta[CAPABILITIES_KEY].clone()).unwrap_or_default();
        Ok(Self { id, method, params, capabilities, is_stateless: false })
    }

    pub fn text(&self, name: &str) -> Result<&str, RpcError> {
        let value = self.params.get(name).and_then(Json::as_str);
        value.ok_or_else(|| RpcError::invalid_params(&format!("{} needs the text `{name}`.", self.method)))
    }

    /// Settles the version of the protocol.
    pub fn check(&mut self, headers: &HeaderMap) -> Result<(), RpcError> {
        let in_header = single(headers, "mcp-protocol-version")?;
        // A client may open a handshake with any version, and is then told of one that has it.
        if self.method == "initialize" && (in_header != Some(STATELESS) || self.params.contains_key("protocolVersion"))
        {
            let asked = self.text("protocolVersion")?;
            if in_header.is_some_and(|version| version != asked) {
                let message = "The header mcp-protocol-version must say what protocolVersion does.";
                return Err(RpcError::bad_request(RpcError::INVALID_REQUEST, message));
            }
            return single(headers, "mcp-method")?
                .map_or(Ok(()), |_| expect_header(headers, "mcp-method", &self.method));
        }

        let in_body = self.params.get("_meta").and_then(|meta| meta[VERSION_KEY].as_str());
        in_body.map_or(Ok(()), |version| expect_header(headers, "mcp-protocol-version", version))?;
        if let Some(version) = in_header.filter(|version| !VERSIONS.contains(version)) {
            let error = RpcError::bad_request(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version");
            return Err(error.with_data(json!({"requested": version, "supported": VERSIONS})));
        }
        self.is_stateless = in_header == Some(STATELESS);
        let needs_meta = !self.id.is_null() && (self.is_stateless || self.method == "server/discover");
        if needs_meta && (in_body.is_none() || !self.capabilities.is_object()) {
            let message = format!("`_meta` needs {VERSION_KEY} and {CAPABILITIES_KEY}.");
            return Err(RpcError::bad_request(RpcError::INVALID_PARAMS, &message));
        }
        if !self.is_stateless {
            return Ok(());
        }
        expect_header(headers, "mcp-method", &self.method)?;
        let name = match self.method.as_str() {
            "tools/call" | "prompts/get" => self.params.get("name"),
            "resources/read" => self.params.get("uri"),
            "tasks/get" | "tasks/update" | "tasks/cancel" => self.params.get("taskId"),
            _ => None,
        };
        name.and_then(Json::as_str).map_or(Ok(()), |name| expect_header(headers, "mcp-name", name))
    }

    /// Clients of the protocol with a handshake expect such errors with the status 200.
    fn refusal(&self, status: StatusCode, code: i32, message: &str) -> RpcError {
        RpcError::new(if self.is_stateless { status } else { StatusCode::OK }, code, message)
    }

    pub fn unknown_method(&self) -> RpcError {
        self.refusal(
            StatusCode::NOT_FOUND,
            RpcError::NO_METHOD,
            &format!("There is no method {}.", excerpt(&self.method)),
        )
    }

    pub fn no_resource(&self, uri: &str, why: &str) -> RpcError {
        let code = if self.is_stateless { RpcError::INVALID_PARAMS } else { RpcError::NO_RESOURCE };
        RpcError::new(StatusCode::OK, code, why).with_data(json!({"uri": uri}))
    }

    pub fn lacks(&self, capabilities: Json) -> RpcError {
        self.refusal(StatusCode::BAD_REQUEST, RpcError::MISSING_CAPABILITY, "Missing required client capability")
            .with_data(json!({"requiredCapabilities": capabilities}))
    }
}

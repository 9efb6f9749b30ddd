//! A service's own operations, through three tools: one that reads, one that writes, and one that destroys.

use onefold_macros::{input, operation};
use serde_json::{Map, Value as Json};

use super::{discovery::Catalog, request::Request};
use crate::{
    engine::{Controls, Cx},
    schema::{CoreTool, Error, Object, Operation, Result, Scope, excerpt, members_of, query_text, spelling},
};

#[input]
pub struct WhichOperation {
    /// As list_services names it.
    operation: String,
    /// As describe_api gives them.
    arguments: Option<Object>,
}

/// A call comes here only where its name is of no service.
fn of_no_service(cx: &Cx, WhichOperation { operation, .. }: WhichOperation) -> Result<Object> {
    let services: Vec<_> = cx.work.user()?.services.iter().map(String::as_str).collect();
    let why = spelling::unknown("service", operation.split('.').next().unwrap_or_default(), &services);
    Err(Error::field("operation", format!("Must be like service.operation. {why}")))
}

/// Call a service's operation that only reads, such as a report or its get_run_status.
#[operation(access = signed_in, read_only, route = "POST /api/v1/services/-/read")]
async fn read_operation(cx: &Cx, input: WhichOperation) -> Result<Object> {
    of_no_service(cx, input)
}

/// Call a service's operation that writes.
#[operation(access = signed_in, route = "POST /api/v1/services/-/call")]
async fn call_operation(cx: &Cx, input: WhichOperation) -> Result<Object> {
    of_no_service(cx, input)
}

/// Call a service's operation that destroys. Without confirm, says what would go.
#[operation(access = signed_in, destructive, route = "POST /api/v1/services/-/call-destructive")]
async fn call_destructive_operation(cx: &Cx, input: WhichOperation) -> Result<Object> {
    of_no_service(cx, input)
}

/// One operation in a service's document.
pub struct Offered {
    pub method: &'static str,
    /// With the names of its parameters in braces.
    pub path: String,
    /// The gateway's tool that may call it.
    pub tool: CoreTool,
    in_query: Vec<String>,
    has_body: bool,
    takes_confirm: bool,
}

impl Offered {
    /// `None` for one whose bodies are not JSON, or whose path could lead elsewhere.
    pub fn read(
        document: &Json,
        (method, path): (&'static str, &str),
        operation: &Json,
        parameters: &[&Json],
    ) -> Option<Self> {
        let is_json =
            |part: &Json| part["content"].as_object().is_none_or(|kinds| kinds.contains_key("application/json"));
        let is_plain = path.starts_with('/') && !path.contains(['?', '#', '\\', '%']) && !path.contains("/.");
        let answers = [&operation["requestBody"], &operation["responses"]["200"]];
        if !is_plain || !answers.into_iter().all(is_json) {
            return None;
        }
        let body = &operation["requestBody"]["content"]["application/json"]["schema"];
        let body = body["$ref"].as_str().and_then(|place| document.pointer(place.strip_prefix('#')?)).unwrap_or(body);
        let in_query = parameters.iter().filter(|each| each["in"] == "query").filter_map(|each| each["name"].as_str());
        let in_query: Vec<_> = in_query.map(excerpt).collect();
        let takes_confirm = body["properties"].get(Operation::CONFIRM).is_some()
            || in_query.iter().any(|name| name == Operation::CONFIRM);
        let tool = match method {
            _ if takes_confirm || method == "DELETE" => CoreTool::CallDestructiveOperation,
            _ if method == "GET" || operation["x-read-only"] == true => CoreTool::ReadOperation,
            _ => CoreTool::CallOperation,
        };
        Some(Self {
            method,
            path: path.into(),
            tool,
            in_query,
            has_body: !operation["requestBody"].is_null(),
            takes_confirm,
        })
    }
}

pub fn calls_operation(tool: Option<CoreTool>) -> bool {
    matches!(tool, Some(CoreTool::ReadOperation | CoreTool::CallOperation | CoreTool::CallDestructiveOperation))
}

impl Request {
    /// For a call of the operation `name` by one of the three tools.
    pub fn of_operation(
        catalog: &Catalog,
        tool: &Operation,
        name: &str,
        arguments: &Json,
        controls: &Controls,
    ) -> Result<Self> {
        let names: Vec<_> = catalog.operations.keys().map(String::as_str).collect();
        let offered = catalog
            .operations
            .get(name)
            .ok_or_else(|| Error::not_found(spelling::unknown("operation", name, &names)))?;
        let mut arguments = members_of(arguments["arguments"].clone());
        if tool.tool != Some(offered.tool) {
            return Err(Error::field("operation", format!("Call it with {}.", offered.tool)));
        } else if let Some(control) =
            Operation::CONTROLS.into_iter().chain(["_approval"]).find(|name| arguments.contains_key(*name))
        {
            return Err(Error::field(format!("arguments.{control}"), "Belongs beside arguments."));
        }
        let mut request = Self::new(offered.method, String::new(), Map::new());
        for segment in offered.path.split('/').skip(1) {
            let parameter = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            request.pattern.extend(["/", parameter.map_or(segment, |_| "{}")]);
            if let Some(name) = parameter {
                let value =
                    arguments.shift_remove(name).filter(|value| !value.is_null()).map(|value| query_text(&value));
                let value =
                    value.ok_or_else(|| Error::field(format!("arguments.{}", excerpt(name)), "Is required."))?;
                request.add_to_path(name, value)?;
            }
        }
        // The gateway has asked by the time that this is sent as more than a dry run.
        arguments.extend(offered.takes_confirm.then(|| (Operation::CONFIRM.into(), true.into())));
        let (query, body): (Object, Object) =
            arguments.into_iter().partition(|(name, _)| !offered.has_body || offered.in_query.contains(name));
        (request.query, request.body) = (query, offered.has_body.then(|| body.into()));
        request.scope = if tool.writes() { Scope::Delete } else { Scope::Read };
        request.with_controls(controls)
    }
}

//! The REST request that stands for a call of a generic tool.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value as Json};

use super::{discovery::Catalog, services::is_name};
use crate::{
    engine::Controls,
    schema::{CoreTool, Error, Object, Operation, Result, Scope, excerpt, members_of, value, with_cleared},
};

/// A longer query goes in a body, since servers and proxies limit a URL.
const QUERY_BYTES: usize = 4_000;

#[derive(Clone)]
pub struct Request {
    pub method: &'static str,
    /// With `{}` in place of the id.
    pub pattern: String,
    pub id: Option<String>,
    pub query: Map<String, Json>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<Json>,
    /// The most that its token may allow.
    pub scope: Scope,
}

impl Request {
    pub fn new(method: &'static str, pattern: String, query: Map<String, Json>) -> Self {
        Self { method, pattern, id: None, query, headers: Vec::new(), body: None, scope: Scope::Read }
    }

    pub fn of(operation: &Operation, entity: &str, mut arguments: Object, controls: &Controls) -> Result<Self> {
        if operation.tool == Some(CoreTool::GetAudit) {
            arguments.insert("entity".into(), entity.into());
            return Ok(Self::new("GET", "/api/v1/audit".into(), arguments));
        }
        let mut take = |name: &str| arguments.shift_remove(name);
        let text = |value: Json| value.as_str().map(str::to_owned);
        let (id, key, transition) =
            (take("id").and_then(text), controls.idempotency_key.clone(), take("transition").and_then(text));
        let (version, dry_run) = (take("version"), controls.dry_run.then_some(Json::Bool(true)));
        let (_, _, data, clear) = (take("entity"), take("text_offset"), take("data").map(members_of), take("clear"));
        let data = Some(with_cleared(data, clear.map(serde_json::from_value).transpose()?)?.into());
        // A URL's parser would take these for a step up, and `-` begins the routes of a whole entity.
        if id.as_deref().is_some_and(|id| ["", ".", "..", "-"].contains(&id)) {
            return Err(Error::field("id", "Cannot be sent to another service."));
        } else if let Some(name) = transition.as_ref().filter(|name| !is_name(name)) {
            return Err(Error::field("transition", format!("Unknown transition `{}`.", excerpt(name))));
        } else if key.as_ref().is_some_and(|key| !key.bytes().all(|b| b == b' ' || b.is_ascii_graphic())) {
            return Err(Error::field(Operation::IDEMPOTENCY_KEY, "Must be ASCII, to be sent to another service."));
        }
        let is_long = Json::from(arguments.clone()).to_string().len() > QUERY_BYTES / 3;
        let mut in_body = || Some(Json::from(std::mem::take(&mut arguments)));
        let (method, rest, body) = match (operation.tool, transition) {
            (Some(CoreTool::GetEntityMeta), _) => ("GET", "/-/meta".into(), None),
            (Some(CoreTool::ListRecords), _) if is_long => ("POST", "/-/query".into(), in_body()),
            (Some(CoreTool::ListRecords), _) => ("GET", String::new(), None),
            (Some(CoreTool::AggregateRecords), _) => ("POST", "/-/aggregate".into(), in_body()),
            (Some(CoreTool::GetRecord), _) => ("GET", "/{}".into(), None),
            (Some(CoreTool::CreateRecord), _) => ("POST", String::new(), data),
            (Some(CoreTool::UpdateRecord), Some(name)) => ("POST", format!("/{{}}/transitions/{name}"), data),
            (Some(CoreTool::UpdateRecord), None) => ("PATCH", "/{}".into(), data),
            (Some(CoreTool::DeleteRecord), _) => ("DELETE", "/{}".into(), None),
            (Some(CoreTool::RestoreRecord), _) => ("POST", "/{}/restore".into(), None),
            (Some(CoreTool::BulkDeleteRecords), _) => (
                "POST",
                "/-/bulk-delete".into(),
                in_body().map(|mut body| {
                    body[Operation::CONFIRM] = true.into();
                    body
                }),
            ),
            _ => {
                let other = operation.name;
                return Err(Error::invalid(format!(
                    "{other} cannot cross services. Connect to the service itself for it."
                )));
            }
        };
        arguments.extend(dry_run.map(|flag| (Operation::DRY_RUN.into(), flag)));
        let headers = [("if-match", version.map(|version| format!("\"{version}\""))), ("idempotency-key", key)];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Ok(Self {
            method,
            pattern: format!("/api/v1/entities/{entity}{rest}"),
            id,
            query: arguments,
            headers,
            body,
            // Only the service knows which of its writes need more than `write`.
            scope: if operation.writes() { Scope::Delete } else { Scope::Read },
        })
    }

    pub fn writes(&self) -> bool {
        self.method != "GET" && self.scope > Scope::Read && !self.query.contains_key(Operation::DRY_RUN)
    }

    /// What it needs that the service's document does not declare. A service might ignore an unknown `dry_run` or
    /// `filter`, so none is ever sent.
    pub fn missing_from(&self, catalog: &Catalog) -> Option<String> {
        let Some(declared) = catalog.parameters(self.method, &self.pattern) else {
            return Some(format!("{} {}", self.method, self.pattern.replace("{}", "{id}")));
        };
        let mut needed = self.query.keys().map(String::as_str).chain(self.headers.iter().map(|(name, _)| *name));
        needed.find(|name| !declared.contains(*name)).map(|name| format!("`{name}` there"))
    }

    pub fn declares(&self, catalog: &Catalog, parameter: &str) -> bool {
        catalog.parameters(self.method, &self.pattern).is_some_and(|declared| declared.contains(parameter))
    }

    /// The path and the query, from the service's URL on.
    pub fn target(&self) -> String {
        let id = utf8_percent_encode(
            self.id.as_deref().unwrap_or_default(),
            const { &NON_ALPHANUMERIC.remove(b'-').remove(b'_') },
        );
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.query.iter().map(|(name, value)| (name, value::query_text(value))));
        format!("{}?{}", self.pattern.replace("{}", &id.to_string()), query.finish()).trim_end_matches('?').to_owned()
    }
}

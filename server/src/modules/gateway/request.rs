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
    /// With `{}` in place of each parameter.
    pub pattern: String,
    pub in_path: Vec<String>,
    pub query: Map<String, Json>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<Json>,
    /// The most that its token may allow.
    pub scope: Scope,
}

impl Request {
    pub fn new(method: &'static str, pattern: String, query: Map<String, Json>) -> Self {
        Self { method, pattern, in_path: Vec::new(), query, headers: Vec::new(), body: None, scope: Scope::Read }
    }

    pub fn of(operation: &Operation, entity: &str, mut arguments: Object, controls: &Controls) -> Result<Self> {
        if operation.tool == Some(CoreTool::GetAudit) {
            arguments.insert("entity".into(), entity.into());
            return Ok(Self::new("GET", "/api/v1/audit".into(), arguments));
        } else if matches!(operation.tool, Some(CoreTool::CreateUploadLink | CoreTool::CreateDownloadLink)) {
            let naming = if arguments.contains_key("entity") { "entity" } else { "operation" };
            arguments.insert(naming.into(), entity.into());
            let (path, scope) =
                if operation.writes() { ("upload-links", Scope::Delete) } else { ("download-links", Scope::Read) };
            return Self {
                body: Some(arguments.into()),
                scope,
                ..Self::new("POST", format!("/api/v1/{path}"), Map::new())
            }
            .with_controls(controls);
        }
        let mut take = |name: &str| arguments.shift_remove(name);
        let text = |value: Json| value.as_str().map(str::to_owned);
        let (id, version, transition) = (take("id").and_then(text), take("version"), take("transition").and_then(text));
        let (_, _, data, clear) = (take("entity"), take("text_offset"), take("data").map(members_of), take("clear"));
        let data = Some(with_cleared(data, clear.map(serde_json::from_value).transpose()?)?.into());
        if let Some(name) = transition.as_ref().filter(|name| !is_name(name)) {
            return Err(Error::field("transition", format!("Unknown transition `{}`.", excerpt(name))));
        }
        let is_long = Json::from(arguments.clone()).to_string().len() > QUERY_BYTES / 3;
        let mut in_body = || Some(Json::from(std::mem::take(&mut arguments)));
        let (method, rest, body) = match (operation.tool, transition) {
            (Some(CoreTool::GetEntityMeta), _) => ("GET", "/-/meta".into(), None),
            (Some(CoreTool::ListRecords), _) if is_long => ("POST", "/-/query".into(), in_body()),
            (Some(CoreTool::ListRecords), _) => ("GET", String::new(), None),
            (Some(CoreTool::AggregateRecords), _) => ("POST", "/-/aggregate".into(), in_body()),
            (Some(CoreTool::ExportRecords), _) => ("POST", "/-/export-link".into(), in_body()),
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
        let mut request = Self {
            headers: version.map(|version| ("if-match", format!("\"{version}\""))).into_iter().collect(),
            body,
            // Only the service knows which of its writes need more than `write`.
            scope: if operation.writes() { Scope::Delete } else { Scope::Read },
            ..Self::new(method, format!("/api/v1/entities/{entity}{rest}"), arguments)
        };
        id.map_or(Ok(()), |id| request.add_to_path("id", id))?;
        request.with_controls(controls)
    }

    pub fn add_to_path(&mut self, name: &str, value: String) -> Result<()> {
        // A URL's parser would take these for a step up, and `-` begins the routes of a whole entity.
        if ["", ".", "..", "-"].contains(&value.as_str()) {
            return Err(Error::field(excerpt(name), "Cannot be sent to another service."));
        }
        self.in_path.push(value);
        Ok(())
    }

    pub fn with_controls(mut self, Controls { dry_run, idempotency_key: key, .. }: &Controls) -> Result<Self> {
        if key.as_ref().is_some_and(|key| !key.bytes().all(|b| b == b' ' || b.is_ascii_graphic())) {
            return Err(Error::field(Operation::IDEMPOTENCY_KEY, "Must be ASCII, to be sent to another service."));
        }
        self.query.extend(dry_run.then(|| (Operation::DRY_RUN.into(), true.into())));
        self.headers.extend(key.clone().map(|key| ("idempotency-key", key)));
        Ok(self)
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
        needed.find(|name| !declared.contains(&name.to_lowercase())).map(|name| format!("`{name}` there"))
    }

    pub fn declares(&self, catalog: &Catalog, parameter: &str) -> bool {
        catalog.parameters(self.method, &self.pattern).is_some_and(|declared| declared.contains(parameter))
    }

    /// The path and the query, from the service's URL on.
    pub fn target(&self) -> String {
        let path = self.in_path.iter().fold(self.pattern.clone(), |path, value| {
            path.replacen(
                "{}",
                &utf8_percent_encode(value, const { &NON_ALPHANUMERIC.remove(b'-').remove(b'_') }).to_string(),
                1,
            )
        });
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.query.iter().map(|(name, value)| (name, value::query_text(value))));
        format!("{}?{}", path, query.finish()).trim_end_matches('?').to_owned()
    }
}

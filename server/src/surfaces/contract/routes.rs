//! The REST routes, as one table that both the router and the OpenAPI document are made from.

use std::collections::HashMap;

use onefold_macros::enumeration;

use crate::schema::{CoreTool, Operation, Registry};

pub const ENTITY: &str = "/api/v1/entities/{entity}";

/// Paths that the runtime serves, or keeps for itself.
const KEPT: [&str; 23] = [
    "/links",
    "/api/v1/files",
    "/account",
    "/api/v1/entities",
    "/api/v1/operations",
    "/api/v1/system",
    "/api/v1/audit",
    "/api/v1/changes",
    "/api/v1/guides",
    "/api/v1/openapi.json",
    "/api/v1/runs",
    "/api/v1/events",
    "/api/v1/upload-links",
    "/api/v1/ai",
    "/mcp",
    "/docs",
    "/healthz",
    "/readyz",
    "/metrics",
    "/console",
    "/oauth",
    "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-authorization-server",
];

/// What a request's body is.
#[derive(Clone, Copy, PartialEq)]
pub enum Body {
    Empty,
    Arguments,
    /// The `data` argument.
    Data,
}

/// The routes that each entity has. The value is the last part of the operation id.
#[enumeration]
pub enum EntityRoute {
    Meta,
    List,
    Query,
    Aggregate,
    ExportLink,
    Create,
    Get,
    Update,
    Transition,
    Delete,
    Restore,
    BulkDelete,
}

#[derive(Clone)]
pub struct Route {
    pub method: &'static str,
    pub path: String,
    pub operation: &'static Operation,

    pub verb: Option<EntityRoute>,
    pub body: Body,
}

pub fn all(registry: &'static Registry) -> Vec<Route> {
    use Body::*;
    use EntityRoute::*;
    let per_entity = [
        ("GET", "/-/meta", CoreTool::GetEntityMeta, Meta, Empty),
        ("GET", "", CoreTool::ListRecords, List, Empty),
        ("POST", "/-/query", CoreTool::ListRecords, Query, Arguments),
        ("POST", "/-/aggregate", CoreTool::AggregateRecords, Aggregate, Arguments),
        ("POST", "/-/export-link", CoreTool::ExportRecords, ExportLink, Arguments),
        ("POST", "", CoreTool::CreateRecord, Create, Data),
        ("GET", "/{id}", CoreTool::GetRecord, Get, Empty),
        ("PATCH", "/{id}", CoreTool::UpdateRecord, Update, Data),
        ("POST", "/{id}/transitions/{transition}", CoreTool::UpdateRecord, Transition, Data),
        ("DELETE", "/{id}", CoreTool::DeleteRecord, Delete, Empty),
        ("POST", "/{id}/restore", CoreTool::RestoreRecord, Restore, Arguments),
        ("POST", "/-/bulk-delete", CoreTool::BulkDeleteRecords, BulkDelete, Arguments),
    ];
    let per_entity = per_entity.into_iter().filter_map(|(method, rest, tool, verb, body)| {
        Some(Route {
            method,
            path: format!("{ENTITY}{rest}"),
            operation: registry.operation(tool.as_str())?,
            verb: Some(verb),
            body,
        })
    });
    let mut routes: Vec<Route> = per_entity.collect();
    for operation in registry.operations.iter().filter(|operation| operation.automation.is_none()) {
        if !routes.iter().any(|route| route.operation.name == operation.name) {
            let (method, path) = operation.method_and_path();
            let body = if matches!(method, "GET" | "DELETE") { Empty } else { Arguments };
            routes.push(Route { method, path, operation, verb: None, body });
        }
    }
    routes
}

/// The declared routes that another route, or the runtime, already has.
pub fn clashes(registry: &'static Registry) -> Vec<String> {
    let mut mistakes = Vec::new();
    let mut taken: HashMap<String, Vec<Route>> = HashMap::new();
    for route in all(registry) {
        let pattern: Vec<_> =
            route.path.split('/').map(|segment| if segment.starts_with('{') { "{}" } else { segment }).collect();
        let earlier = taken.entry(pattern.join("/")).or_default();
        let is_kept = KEPT.iter().any(|kept| format!("{}/", route.path).starts_with(&format!("{kept}/")));
        let clash = earlier.iter().find(|other| other.method == route.method || other.path != route.path);
        let (name, path) = (route.operation.name, &route.path);
        match clash {
            Some(other) => mistakes.push(format!(
                "operation `{name}` has the route {path}, which clashes with that of `{}`",
                other.operation.name
            )),
            None if is_kept && route.operation.route.is_some() && !route.operation.builtin => {
                mistakes.push(format!("operation `{name}` has the route {path}, which the runtime keeps"))
            }
            None => {}
        }
        earlier.push(route);
    }
    mistakes
}

//! The REST routes, as one table that both the router and the OpenAPI document are made from.

use std::collections::HashMap;

use crate::registry::{Operation, Registry};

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
    None,
    Arguments,
    /// The `data` argument.
    Data,
}

#[derive(Clone)]
pub struct Route {
    pub method: &'static str,
    pub path: String,
    pub operation: &'static Operation,
    /// For a route of each entity: the last part of its operation id.
    pub verb: Option<&'static str>,
    pub body: Body,
}

pub fn all(registry: &'static Registry) -> Vec<Route> {
    let per_entity = [
        ("GET", "/-/meta", "get_entity_meta", "meta", Body::None),
        ("GET", "", "list_records", "list", Body::None),
        ("POST", "/-/query", "list_records", "query", Body::Arguments),
        ("POST", "/-/aggregate", "aggregate_records", "aggregate", Body::Arguments),
        ("POST", "/-/export-link", "export_records", "export_link", Body::Arguments),
        ("POST", "", "create_record", "create", Body::Data),
        ("GET", "/{id}", "get_record", "get", Body::None),
        ("PATCH", "/{id}", "update_record", "update", Body::Data),
        ("POST", "/{id}/transitions/{transition}", "update_record", "transition", Body::Data),
        ("DELETE", "/{id}", "delete_record", "delete", Body::None),
        ("POST", "/{id}/restore", "restore_record", "restore", Body::Arguments),
        ("POST", "/-/bulk-delete", "bulk_delete_records", "bulk_delete", Body::Arguments),
    ];
    let fixed = [
        ("GET", "/api/v1/entities", "list_entities"),
        ("GET", "/api/v1/audit", "get_audit"),
        ("GET", "/api/v1/services", "list_services"),
        ("POST", "/api/v1/changes", "apply_changes"),
        ("POST", "/api/v1/changes/undo", "undo_changes"),
        ("GET", "/api/v1/tenants", "list_tenants"),
        ("GET", "/api/v1/guides/{topic}", "get_guide"),
        ("GET", "/api/v1/describe", "describe_api"),
        ("POST", "/api/v1/upload-links", "create_upload_link"),
        ("POST", "/api/v1/download-links", "create_download_link"),
        ("GET", "/api/v1/runs", "list_runs"),
        ("GET", "/api/v1/runs/{run_id}", "get_run_status"),
        ("GET", "/api/v1/runs/{run_id}/result", "get_run_result"),
        ("GET", "/api/v1/runs/{run_id}/details", "get_run_details"),
        ("POST", "/api/v1/runs/{run_id}/cancel", "cancel_run"),
        ("GET", "/api/v1/runs/{run_id}/artifacts", "list_run_artifacts"),
        ("GET", "/api/v1/runs/{run_id}/artifacts/{artifact_id}", "download_run_artifact"),
    ];
    let per_entity = per_entity.into_iter().filter_map(|(method, rest, name, verb, body)| {
        Some(Route {
            method,
            path: format!("{ENTITY}{rest}"),
            operation: registry.operation(name)?,
            verb: Some(verb),
            body,
        })
    });
    let mut routes: Vec<Route> = per_entity.collect();
    for operation in &registry.operations {
        if !routes.iter().any(|route| route.operation.name == operation.name) {
            let builtin = fixed.iter().find(|(.., name)| operation.builtin && *name == operation.name);
            let (method, path) =
                builtin.map_or_else(|| operation.method_and_path(), |(method, path, _)| (*method, (*path).into()));
            let body = if matches!(method, "GET" | "DELETE") { Body::None } else { Body::Arguments };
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
            None if is_kept && route.operation.route.is_some() => {
                mistakes.push(format!("operation `{name}` has the route {path}, which the runtime keeps"))
            }
            None => {}
        }
        earlier.push(route);
    }
    mistakes
}

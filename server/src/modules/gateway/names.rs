//! Gives the entities in a service's answer the names that they have at the gateway.

use serde_json::{Map, Value as Json};

use crate::schema::CoreTool;

/// Each list in an answer whose items name an entity, with the member that does.
fn places(tool: Option<CoreTool>, is_dry_run: bool) -> &'static [(&'static str, &'static str)] {
    match tool {
        _ if is_dry_run => &[("changes", "entity")],
        Some(CoreTool::GetEntityMeta) => &[("fields", "references"), ("relations", "entity")],
        Some(CoreTool::GetAudit) => &[("entries", "entity")],
        _ => &[],
    }
}

pub fn qualify(service: &str, tool: Option<CoreTool>, is_dry_run: bool, answer: &mut Map<String, Json>) {
    // A model takes it for a page of the gateway's own console.
    answer.shift_remove("_web_url");
    if let Some(Json::Object(counts)) = answer.get_mut("counts").filter(|_| is_dry_run) {
        *counts =
            std::mem::take(counts).into_iter().map(|(name, count)| (format!("{service}.{name}"), count)).collect();
    }
    for (list, member) in places(tool, is_dry_run) {
        for item in answer.get_mut(*list).and_then(Json::as_array_mut).into_iter().flatten() {
            if let Some(Json::String(name)) = item.get_mut(member) {
                *name = format!("{service}.{name}");
            }
        }
    }
}

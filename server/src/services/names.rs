//! Gives the entities in a service's answer the names that they have at the gateway.

use serde_json::{Map, Value as Json};

/// Each list in an answer whose items name an entity, with the member that does.
fn places(operation: &str, is_dry_run: bool) -> &'static [(&'static str, &'static str)] {
    match operation {
        _ if is_dry_run => &[("changes", "entity")],
        "get_entity_meta" => &[("fields", "references"), ("relations", "entity")],
        "get_audit" => &[("entries", "entity")],
        _ => &[],
    }
}

pub fn qualify(service: &str, operation: &str, is_dry_run: bool, answer: &mut Map<String, Json>) {
    // A model takes it for a page of the gateway's own console.
    answer.shift_remove("_web_url");
    for (list, member) in places(operation, is_dry_run) {
        for item in answer.get_mut(*list).and_then(Json::as_array_mut).into_iter().flatten() {
            if let Some(Json::String(name)) = item.get_mut(member) {
                *name = format!("{service}.{name}");
            }
        }
    }
}

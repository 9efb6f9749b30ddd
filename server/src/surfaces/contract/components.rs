//! The schemas of the OpenAPI document. They are built as JSON, since utoipa's model of a schema drops keywords.

use serde_json::{Map, Value as Json, json};

use crate::{
    schema::{Action, CoreTool, Entity, members_of},
    sql::View,
};

pub const PROBLEM: &str = "onefold.problem";
pub const DRY_RUN: &str = "onefold.dry_run";

pub const IMPORTED: &str = "onefold.imported";

pub fn reference(name: &str) -> Json {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

/// Of writes, by entity and then by action.
fn counts() -> Json {
    json!({"type": "object", "additionalProperties": {"type": "object", "additionalProperties": {"type": "integer"}}})
}

fn object(properties: Json, required: &[&str]) -> Json {
    json!({"type": "object", "properties": properties, "required": required})
}

pub fn shared() -> Map<String, Json> {
    let (text, values) = (json!({"type": "string"}), json!({"type": ["object", "null"]}));
    let fault = object(
        json!({"field": text, "message": text, "row": {"type": "integer"}, "column": text}),
        &["field", "message"],
    );
    let problem = json!({
        "title": text, "status": {"type": "integer"}, "code": text, "detail": text, "errors": {"type": "array", "items": fault},
        "request_id": text, "hook": text, "proposal_id": text, "approval_url": text, "option": text, "more_errors": {"type": "integer"},
        "records": {"type": "array", "items": object(json!({"entity": text, "id": text}), &["entity", "id"])},
    });
    let change = object(
        json!({"entity": text, "id": text, "action": text, "before": values, "after": values}),
        &["entity", "id", "action"],
    );
    let mut dry_run = json!({"dry_run": {"type": "boolean", "const": true}, "counts": counts(), "changes": {"type": "array", "items": change}});
    let count = json!({"type": "integer"});
    let mut imported = json!({"created": count, "updated": count, "unchanged": count, "ignored": {"type": "array", "items": text}, "more_changes": count});
    members_of(dry_run.clone()).into_iter().for_each(|(name, schema)| imported[name] = schema);
    dry_run["result"] = json!({"description": "What an application's operation would answer."});
    Map::from_iter([
        (IMPORTED.into(), with_change_id(object(imported, &["created", "updated", "unchanged", "ignored"]))),
        (PROBLEM.into(), object(problem, &["status", "code", "detail", "errors"])),
        (DRY_RUN.into(), object(dry_run, &["dry_run", "changes"])),
    ])
}

/// The result of a built-in operation whose handler builds it as JSON.
pub fn untyped_result(tool: Option<CoreTool>) -> Option<Json> {
    let (text, maybe_text) = (json!({"type": "string"}), json!({"type": ["string", "null"]}));
    let (id, values) = (json!({"type": "string", "format": "uuid"}), json!({"type": ["object", "null"]}));
    match tool? {
        CoreTool::GetAudit => {
            let entry = json!({
                "change_id": id, "at": {"type": "string", "format": "date-time"}, "entity": text, "id": text,
                "action": {"type": "string", "enum": ["create", "update", "delete", "restore", "purge"]},
                "actor": maybe_text, "client": maybe_text, "surface": text, "operation": text, "before": values, "after": values,
                "tenant_id": id, "undone_by": id, "transition": text, "secrets": {"type": "array", "items": text}, "erased": {"type": "boolean"},
                "is_agent": {"type": "boolean"}, "proposal_id": id, "approved_by": {"type": "array", "items": text},
            });
            let entry = object(
                entry,
                &["change_id", "at", "entity", "id", "action", "actor", "client", "surface", "before", "after"],
            );
            let mut change = json!({"counts": counts()});
            for name in
                ["change_id", "at", "actor", "client", "surface", "operation", "is_agent", "proposal_id", "approved_by"]
            {
                change[name] = entry["properties"][name].clone();
            }
            let page = json!({
            "entries": {"type": "array", "items": entry}, "changes": {"type": "array", "items": object(change, &["change_id", "at", "counts"])},
            "next_cursor": maybe_text, "last_cursor": maybe_text,
            });
            Some(object(page, &["entries", "next_cursor"]))
        }
        CoreTool::AggregateRecords => Some(object(
            json!({"groups": {"type": "array", "items": {"type": "object"}}, "truncated": {"type": "boolean"}, "next_cursor": {"type": "string"}}),
            &["groups"],
        )),
        _ => None,
    }
}

pub fn with_change_id(mut schema: Json) -> Json {
    schema["properties"]["_change_id"] =
        json!({"type": "string", "format": "uuid", "description": "Names this change in the audit and for undo."});
    schema
}

/// A record as it is read: its key, and whichever fields and relations were asked for and may be seen.
pub fn record(view: &View<'_>, entity: &'static Entity, with_relations: bool) -> Json {
    let mut schema = Json::from(entity.record_schema(view.readable_fields(entity).into_iter()));
    schema["required"] = entity.key_fields().map(|field| field.name).collect();
    for field in view.computed_fields(entity).filter(|_| with_relations) {
        schema["properties"][field.name] = field.schema(false).into();
        schema["properties"][field.name]["x-computed"] = field.computed.clone().into();
    }
    for hop in view.steps(entity).into_iter().map(|step| step.hop).filter(|_| with_relations) {
        let target = reference(hop.target.name);
        schema["properties"][hop.name] = if hop.many {
            json!({"type": "array", "items": target})
        } else {
            json!({"anyOf": [target, {"type": "null"}]})
        };
        if hop.many {
            let about = "The expanded relations that have more records than are shown.";
            schema["properties"]["_more"] = json!({"type": "array", "items": {"type": "string"}, "description": about});
        }
    }
    schema
}

pub fn page(entity: &Entity) -> Json {
    let records = json!({"type": "array", "items": reference(entity.name)});
    object(
        json!({"records": records, "next_cursor": {"type": ["string", "null"]}, "total": {"type": "integer"}}),
        &["records", "next_cursor"],
    )
}

/// The body of a create or an update.
pub fn data(view: &View<'_>, entity: &'static Entity, action: Action) -> Json {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for field in entity.fields.iter().filter(|field| view.writes(entity, field, action)) {
        let mut schema = Json::from(field.schema(true));
        if action == Action::Update && field.kind.is_number() {
            let relative = |name: &str, operand: Json| json!({"type": "object", "properties": {name: operand}, "required": [name], "additionalProperties": false});
            schema = json!({"anyOf": [schema, relative("add", field.kind.schema().into()), relative("multiply", json!({"type": ["number", "string"]}))]});
        }
        if let Some(default) = field.fixed_default().filter(|_| action == Action::Create) {
            schema["default"] = default;
        }
        properties.insert(field.name.into(), schema.clone());
        match field.alias {
            Some(alias) => {
                schema["deprecated"] = true.into();
                properties.insert(alias.into(), schema);
            }
            None => required.extend((action == Action::Create && entity.requires(field)).then_some(field.name)),
        }
    }
    if let Some(version) = entity.version().filter(|_| action == Action::Update) {
        let about = "Refuse unless the record is at this version. So a record that was read can be sent back whole.";
        properties.insert(version.name.into(), json!({"type": "integer", "description": about}));
    }
    let mut schema = object(properties.into(), &required);
    schema["additionalProperties"] = false.into();
    schema
}

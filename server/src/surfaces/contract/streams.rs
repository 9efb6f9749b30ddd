//! The part of the OpenAPI document for the routes whose bodies are files or events, which no operation describes.

use serde_json::{Value as Json, json};

use super::{
    components::{IMPORTED, PROBLEM, reference},
    parameters::{Subscription, Upload},
    portable::portable,
    routes::ENTITY,
};
use crate::{
    modules::transfer::{Export, ImportOptions},
    schema::{Action, Entity, Kind, Scope, schema_of},
    sql::View,
};

fn in_query(schema: &Json, more: &[(&str, &str)]) -> Vec<Json> {
    let portable = portable(schema, true);
    let own =
        portable["properties"].as_object().into_iter().flatten().map(|(name, schema)| match schema["type"].as_str() {
            Some("object") => {
                json!({"name": name, "in": "query", "description": "As JSON.", "schema": {"type": "string"}})
            }
            Some("array") => json!({"name": name, "in": "query", "style": "form", "explode": false, "schema": schema}),
            _ => json!({"name": name, "in": "query", "schema": schema}),
        });
    own.chain(more.iter().map(|(name, kind)| json!({"name": name, "in": "query", "schema": {"type": kind}}))).collect()
}

fn bytes() -> Json {
    json!({"type": "string", "format": "binary"})
}

/// `result` is the status, the media type and the schema of the answer.
fn endpoint(id: &str, summary: &str, parameters: Vec<Json>, takes_file: bool, result: (&str, &str, Json)) -> Json {
    let answer = |about: &str, kind: &str, schema| json!({"description": about, "content": {kind: {"schema": schema}}});
    let problem = |about| answer(about, "application/problem+json", reference(PROBLEM));
    let mut endpoint = json!({
        "tags": [id.split_once('.').map_or("system", |(entity, _)| entity)], "summary": summary, "operationId": id, "parameters": parameters,
        "responses": {
            result.0: answer("The result.", result.1, result.2),
            "4XX": problem("The call was refused; `detail` says how to mend it."),
            "5XX": problem("The server failed, or is busy."),
        },
    });
    if takes_file {
        endpoint["requestBody"] =
            json!({"required": true, "content": {"application/octet-stream": {"schema": bytes()}}});
    }
    endpoint
}

fn add_for_entity(view: &View<'_>, entity: &'static Entity, paths: &mut Json) {
    let (name, root) = (entity.name, ENTITY.replace("{entity}", entity.name));
    let (any_file, controls) = (|| ("200", "*/*", bytes()), [("name", "string"), ("dry_run", "boolean")]);
    if view.may(entity, Action::Read) {
        let mut parameters = in_query(&schema_of::<Export>(), &[]);
        parameters.retain(|parameter| parameter["name"] != "entity");
        paths[format!("{root}/-/export")]["get"] =
            endpoint(&format!("{name}.export"), &format!("Export: {name}"), parameters, false, any_file());
    }
    if view.may(entity, Action::Create) && view.has_scope(Scope::Write) {
        let (parameters, result) =
            (in_query(&schema_of::<ImportOptions>(), &controls), ("200", "application/json", reference(IMPORTED)));
        paths[format!("{root}/-/import")]["post"] =
            endpoint(&format!("{name}.import"), &format!("Import: {name}"), parameters, true, result);
    }
    for field in view.readable_fields(entity).into_iter().filter(|field| matches!(field.kind, Kind::File)) {
        let id = json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}});
        let (item, about) =
            (&mut paths[format!("{root}/{{id}}/files/{}", field.name)], format!("{name}.{}", field.name));
        item["get"] = endpoint(
            &format!("{name}.download.{}", field.name),
            &format!("Download: {about}"),
            vec![id.clone()],
            false,
            any_file(),
        );
        if view.writes(entity, field, Action::Update) && view.has_scope(Scope::Write) {
            let (parameters, result) = (
                [vec![id], in_query(&Json::Null, &controls)].concat(),
                reference(&format!("{name}.written.or_dry_run")),
            );
            item["put"] = endpoint(
                &format!("{name}.upload.{}", field.name),
                &format!("Upload: {about}"),
                parameters,
                true,
                ("200", "application/json", result),
            );
        }
    }
}

pub fn add(view: &View<'_>, paths: &mut Json) {
    if view.caller.is_some() {
        let summary = "Follow changes of records and runs, as the server-sent events ready, change and run";
        let events = ("200", "text/event-stream", json!({"type": "string"}));
        paths["/api/v1/events"]["get"] =
            endpoint("follow_events", summary, in_query(&schema_of::<Subscription>(), &[]), false, events);
        let (summary, file) =
            ("Upload a file, and get its handle", ("201", "application/json", Kind::File.schema().into()));
        paths["/api/v1/files"]["post"] =
            endpoint("upload_file", summary, in_query(&schema_of::<Upload>(), &[]), true, file);
    }
    view.entities().for_each(|entity| add_for_entity(view, entity, paths));
}

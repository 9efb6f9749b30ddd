//! `describe_api`: finds its way in the OpenAPI document for a model, which cannot read the whole.

use serde_json::{Value as Json, json};

use super::arguments::Object;
use crate::{Cx, Error, Result, contract::openapi, input, operation, query::View, registry::Exposure, spelling};

/// Operations in one answer.
const LISTED: usize = 100;

#[input]
pub struct DescribeApi {
    /// Words to find in paths, ids and summaries.
    #[field(len = ..=200)]
    search: Option<String>,
    /// One operation to describe in full.
    operation_id: Option<String>,
}

/// Look up the REST API, for writing a program against it: find operations, or get one with its schemas.
#[operation(access = signed_in, read_only)]
async fn describe_api(cx: &Cx, input: DescribeApi) -> Result<Object> {
    let document = openapi::document(&View { depth: Exposure::RestOnly, ..cx.view() });
    let paths = document["paths"].as_object().into_iter().flatten();
    let operations = paths.flat_map(|(path, item)| {
        item.as_object().into_iter().flatten().map(move |(method, operation)| (method, path, operation))
    });
    let operations: Vec<_> = operations.collect();
    let heading = |(method, path, operation): &(&String, &String, &Json)| json!({"operation_id": operation["operationId"], "method": method.to_uppercase(), "path": path, "summary": operation["summary"]});

    if let Some(wanted) = &input.operation_id {
        let Some(found) = operations.iter().find(|(.., operation)| operation["operationId"] == **wanted) else {
            let ids: Vec<_> =
                operations.iter().filter_map(|(.., operation)| operation["operationId"].as_str()).collect();
            let hint = spelling::nearest(wanted, &ids).map(|id| format!(" Did you mean `{id}`?")).unwrap_or_default();
            return Err(Error::not_found(format!(
                "Unknown operation_id `{}`.{hint} Use search to find one.",
                spelling::excerpt(wanted)
            )));
        };
        let mut described = crate::object(heading(found));
        for part in ["description", "parameters", "requestBody", "responses"] {
            described.extend(found.2.get(part).map(|value| (part.to_owned(), inlined(value, &document, false))));
        }
        return Ok(described);
    }

    let words = input.search.unwrap_or_default().to_lowercase();
    let matching = operations.iter().map(heading).filter(|heading| {
        let text: String = heading
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(_, part)| Some(part.as_str()?.to_lowercase() + " "))
            .collect();
        words.split_whitespace().all(|word| text.contains(word))
    });
    let mut matching: Vec<_> = matching.collect();
    let total = matching.len();
    matching.truncate(LISTED);
    let mut result = crate::object(json!({"operations": matching, "total": total}));
    if cx.is_tool_call() && !(1..=LISTED).contains(&total) {
        let note = if total == 0 { "No operations match." } else { "Only the first are shown. Narrow the search." };
        result.insert("_note".into(), note.into());
    }
    Ok(result)
}

/// Replaces references by what they refer to. Inside a record, a related record is only named: they form circles.
fn inlined(value: &Json, document: &Json, in_record: bool) -> Json {
    match value {
        Json::Object(members) => match members.get("$ref").and_then(Json::as_str) {
            Some(target) => {
                let name = target.rsplit('/').next().unwrap_or_default();
                let is_record = !name.contains('.') || name.ends_with(".written");
                match document.pointer(target.trim_start_matches('#')) {
                    Some(schema) if !(in_record && is_record) => inlined(schema, document, in_record || is_record),
                    _ => json!({"type": "object", "description": format!("A {name} record.")}),
                }
            }
            None => Json::Object(
                members.iter().map(|(name, member)| (name.clone(), inlined(member, document, in_record))).collect(),
            ),
        },
        Json::Array(items) => items.iter().map(|item| inlined(item, document, in_record)).collect(),
        other => other.clone(),
    }
}

//! `describe_api`: finds its way in the OpenAPI document for a model, which cannot read the whole.

use onefold_macros::{input, operation};
use serde_json::{Value as Json, json};

use super::openapi;
use crate::{
    engine::Cx,
    modules::gateway::survey_services,
    schema::{Error, Exposure, Object, Result, limits, members_of, spelling},
    sql::View,
};

/// Operations in one answer.
const LISTED: usize = 100;

/// Bytes that references may add to one part of a description. Another service's may form circles of any kind.
const INLINED_BYTES: usize = 1 << 20;

struct Described<'a> {
    id: String,
    method: &'a String,
    path: String,
    operation: &'a Json,
    document: &'a Json,
}

#[input]
pub struct DescribeApi {
    /// Words to find in paths, ids and summaries.
    #[field(len = ..=200)]
    search: Option<String>,
    /// One operation to describe in full.
    operation_id: Option<String>,
}

/// Look up the REST API, to write a program against it.
#[operation(access = signed_in, read_only, route = "GET /api/v1/describe")]
async fn describe_api(Cx { work }: &Cx, input: DescribeApi) -> Result<Object> {
    let document = openapi::document(&View { depth: Exposure::RestOnly, ..work.view() });
    let remote = survey_services(work.engine(), work.caller(), false).await;
    let mut operations = Vec::new();
    for (path, item) in document["paths"].as_object().into_iter().flatten() {
        for (method, operation) in item.as_object().into_iter().flatten() {
            let id = operation["operationId"].as_str().unwrap_or_default().to_owned();
            operations.push(Described { id, method, path: path.clone(), operation, document: &document });
        }
    }
    for (found, (_, document)) in remote.iter().filter_map(|found| Some((found, found.outcome.as_ref().ok()?))) {
        operations.extend(found.operations().into_iter().map(|(method, path, id, operation)| Described {
            id,
            method,
            path,
            operation,
            document,
        }));
    }
    let heading = |Described { id, method, path, operation, .. }: &Described<'_>| json!({"operation_id": id, "method": method.to_uppercase(), "path": path, "summary": operation["summary"]});

    if let Some(wanted) = &input.operation_id {
        let Some(found) = operations.iter().find(|each| each.id == *wanted) else {
            let ids: Vec<_> = operations.iter().map(|each| each.id.as_str()).collect();
            let hint = spelling::nearest(wanted, &ids).map(|id| format!(" Did you mean `{id}`?")).unwrap_or_default();
            return Err(Error::not_found(format!(
                "Unknown operation_id `{}`.{hint} Use search to find one.",
                spelling::excerpt(wanted)
            )));
        };
        let mut described = members_of(heading(found));
        for part in ["description", "parameters", "requestBody", "responses"] {
            let mut inliner = Inliner { document: found.document, room: INLINED_BYTES };
            described
                .extend(found.operation.get(part).map(|value| (part.to_owned(), inliner.inlined(value, false, 0))));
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
    let mut result = members_of(json!({"operations": matching, "total": total}));
    if work.is_tool_call() && !(1..=LISTED).contains(&total) {
        let note = if total == 0 { "No operations match." } else { "Only the first are shown. Narrow the search." };
        result.insert("_note".into(), note.into());
    }
    Ok(result)
}

struct Inliner<'a> {
    document: &'a Json,
    room: usize,
}

impl Inliner<'_> {
    /// Replaces references by what they refer to. Inside a record, a related record is only named: they form circles.
    fn inlined(&mut self, value: &Json, in_record: bool, depth: usize) -> Json {
        match (value, value["$ref"].as_str()) {
            (_, Some(target)) => {
                let name = target.rsplit('/').next().unwrap_or_default();
                let is_record = !name.contains('.') || name.ends_with(".written");
                let follows = !(in_record && is_record) && depth < limits::JSON_DEPTH && self.room > 0;
                let Some(schema) = self.document.pointer(target.trim_start_matches('#')).filter(|_| follows) else {
                    return json!({"type": "object", "description": format!("A {name} record.")});
                };
                self.room = self.room.saturating_sub(schema.to_string().len());
                self.inlined(schema, in_record || is_record, depth + 1)
            }
            (Json::Object(members), _) => Json::Object(
                members
                    .iter()
                    .map(|(name, member)| (name.clone(), self.inlined(member, in_record, depth + 1)))
                    .collect(),
            ),
            (Json::Array(items), _) => items.iter().map(|item| self.inlined(item, in_record, depth + 1)).collect(),
            (other, _) => other.clone(),
        }
    }
}

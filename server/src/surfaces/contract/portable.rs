//! Brings a JSON Schema into the subset that every MCP client accepts, and checks that it is there.

use serde_json::{Map, Value as Json, json};

use crate::schema::{File, Operation, members_of};

const FORMATS: [&str; 5] = ["uuid", "date", "date-time", "email", "uri"];
const BRANCHES: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// In an input, optional means absent from `required`, so null is dropped. In an output it becomes a branch.
pub fn portable(schema: &Json, is_input: bool) -> Json {
    let Some(schema) = schema.as_object() else { return json!({}) };
    let each = |schemas: &[Json]| schemas.iter().map(|schema| portable(schema, is_input)).collect::<Vec<_>>();
    let mut kept = Map::new();
    for (keyword, value) in schema {
        let value = match (keyword.as_str(), value) {
            (keyword, _) if keyword.starts_with("x-") => continue,
            ("format", Json::String(format)) if !FORMATS.contains(&format.as_str()) => continue,
            ("default", Json::Null) | ("additionalProperties", Json::Bool(true)) | ("writeOnly", _) => continue,
            ("description", _) if value == "" => continue,
            // No model comes near the most names that a call takes.
            ("maxItems", _) if schema.contains_key("x-commas") => continue,
            ("properties", Json::Object(members)) => Json::Object(
                members.iter().map(|(name, member)| (name.clone(), member_schema(name, member, is_input))).collect(),
            ),
            ("items", _) | ("additionalProperties", Json::Object(_)) => portable(value, is_input),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Json::Array(schemas)) => each(schemas).into(),
            ("enum", Json::Array(values)) => values.iter().filter(|value| !value.is_null()).cloned().collect(),
            _ => value.clone(),
        };
        kept.insert(keyword.clone(), value);
    }

    if schema.contains_key(File::KEYWORD) {
        let own = schema.get("description").and_then(Json::as_str).unwrap_or_default();
        kept.insert(
            "description".into(),
            format!("{own} A file's handle, from create_upload_link.").trim_start().into(),
        );
    }
    if let Some(Json::Array(types)) = kept.get("type").cloned() {
        let description = kept.shift_remove("description");
        let branches = types.into_iter().map(|kind| match kind == "null" {
            true => json!({"type": "null"}),
            false => {
                portable(&Json::Object(kept.clone().into_iter().chain([("type".into(), kind)]).collect()), is_input)
            }
        });
        kept = Map::from_iter(
            [("anyOf".into(), branches.collect())]
                .into_iter()
                .chain(description.map(|text| ("description".into(), text))),
        );
    }
    if kept.get("type").is_some_and(|kind| kind == "array") {
        kept.entry("items").or_insert(json!({}));
    }
    if let Some(Json::Array(branches)) = kept.get_mut("anyOf").filter(|_| is_input) {
        branches.retain(|branch| branch["type"] != "null");
        if let [Json::Object(only)] = branches.as_mut_slice() {
            let mut merged = std::mem::take(only);
            kept.shift_remove("anyOf");
            merged.extend(kept);
            kept = merged;
        }
    }
    kept.into()
}

/// Says in words what an argument is the id of, unless its name does.
fn member_schema(name: &str, schema: &Json, is_input: bool) -> Json {
    let mut kept = members_of(portable(schema, is_input));
    let entity = [schema, &schema["items"]].into_iter().find_map(|schema| schema[Operation::REFERENCES].as_str());
    if let Some(entity) = entity.filter(|entity| !name.starts_with(&format!("{entity}_id"))) {
        kept.entry("description").or_insert(format!("Refers to {entity} by id.").into());
    }
    kept.into()
}

/// What in a tool's schema would make some client reject the whole listing.
pub fn lint(schema: &Json, is_input: bool) -> Vec<String> {
    let mut faults = Vec::new();
    if schema["type"] != "object" || BRANCHES.iter().any(|keyword| schema.get(keyword).is_some()) {
        faults.push("its root is not a plain object".to_owned());
    }
    if is_input && schema["additionalProperties"] != false {
        faults.push("its root allows unknown arguments".to_owned());
    }
    lint_part(schema, "", &mut faults);
    faults
}

fn lint_part(schema: &Json, path: &str, faults: &mut Vec<String>) {
    let wrong = [
        (!schema.is_object(), "is a boolean schema"),
        (["$ref", "$defs", "$schema"].iter().any(|keyword| schema.get(keyword).is_some()), "is not inlined"),
        (schema["type"].is_array(), "has a list of types"),
        (schema["type"] == "array" && schema.get("items").is_none(), "is an array without items"),
        (schema["format"].as_str().is_some_and(|format| !FORMATS.contains(&format)), "has an unknown format"),
    ];
    faults.extend(wrong.into_iter().filter(|(wrong, _)| *wrong).map(|(_, why)| format!("`{path}` {why}")));
    for (name, member) in schema["properties"].as_object().into_iter().flatten() {
        lint_part(member, format!("{path}.{name}").trim_start_matches('.'), faults);
    }
    let branches = BRANCHES.iter().chain(&["prefixItems"]).filter_map(|keyword| schema[keyword].as_array()).flatten();
    let others = schema.get("additionalProperties").filter(|others| others.is_object());
    branches.chain(schema.get("items")).chain(others).for_each(|part| lint_part(part, path, faults));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lint_finds_each_kind_of_fault_and_portable_mends_it() {
        let schema = json!({"type": "object", "additionalProperties": false, "properties": {
            "free": true,
            "count": {"type": ["integer", "null"], "format": "uint32", "description": "How many."},
            "list": {"type": "array"},
        }});
        let expected = [
            "`free` is a boolean schema",
            "`count` has a list of types",
            "`count` has an unknown format",
            "`list` is an array without items",
        ];
        assert_eq!(lint(&schema, true), expected);
        assert_eq!(
            lint(&json!({"anyOf": [{"$ref": "#"}]}), true),
            ["its root is not a plain object", "its root allows unknown arguments", "`` is not inlined"]
        );

        let (input, output) = (portable(&schema, true), portable(&schema, false));
        assert_eq!([lint(&input, true), lint(&output, false)].concat(), [""; 0]);
        assert_eq!(input["properties"]["count"], json!({"type": "integer", "description": "How many."}));
        assert_eq!(output["properties"]["count"]["anyOf"], json!([{"type": "integer"}, {"type": "null"}]));
    }
}

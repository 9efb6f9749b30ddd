//! Finds the parts of a value, or of its schema, that a schema keyword marks.

use serde_json::Value as Json;

pub struct Place<'s, 'v> {
    /// Such as `lines[2].photo`.
    pub path: String,
    pub schema: &'s Json,
    pub value: &'v mut Json,
}

fn with_branches(schema: &Json) -> Vec<&Json> {
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    [schema].into_iter().chain(branches.flat_map(with_branches)).collect()
}

/// The parts of `value` that are not null, and whose schema has `keyword`.
pub fn marked<'s, 'v>(schema: &'s Json, value: &'v mut Json, keyword: &str) -> Vec<Place<'s, 'v>> {
    let (mut found, mut open) = (Vec::new(), vec![(String::new(), vec![schema], value)]);
    while let Some((path, schemas, value)) = open.pop() {
        let schemas: Vec<_> = schemas.into_iter().flat_map(with_branches).collect();
        match (schemas.iter().find(|schema| schema.get(keyword).is_some()), value) {
            (_, Json::Null) => {}
            (Some(schema), value) => found.push(Place { path, schema, value }),
            (None, Json::Object(members)) => open.extend(members.iter_mut().map(|(name, member)| {
                let inner =
                    schemas.iter().filter_map(|each| each["properties"].get(name).or(each.get("additionalProperties")));
                (format!("{path}.{name}").trim_start_matches('.').to_owned(), inner.collect(), member)
            })),
            (None, Json::Array(items)) => open.extend(items.iter_mut().enumerate().map(|(at, item)| {
                let inner = schemas.iter().filter_map(|each| each["prefixItems"].get(at).or(each.get("items")));
                (format!("{path}[{at}]"), inner.collect(), item)
            })),
            _ => {}
        }
    }
    found
}

/// The parts of a schema that have `keyword`.
pub fn marked_schemas<'s>(schema: &'s Json, keyword: &str) -> Vec<&'s Json> {
    match schema {
        Json::Object(members) if members.contains_key(keyword) => vec![schema],
        Json::Object(members) => members.values().flat_map(|member| marked_schemas(member, keyword)).collect(),
        Json::Array(items) => items.iter().flat_map(|item| marked_schemas(item, keyword)).collect(),
        _ => Vec::new(),
    }
}

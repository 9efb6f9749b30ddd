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

fn of_member<'s>(schemas: &[&'s Json], name: &str) -> Vec<&'s Json> {
    let inner = schemas.iter().filter_map(|each| each["properties"].get(name).or(each.get("additionalProperties")));
    inner.filter(|schema| **schema != false).collect()
}

fn of_item<'s>(schemas: &[&'s Json], at: usize) -> Vec<&'s Json> {
    schemas.iter().filter_map(|each| each["prefixItems"].get(at).or(each.get("items"))).collect()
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
                (format!("{path}.{name}").trim_start_matches('.').to_owned(), of_member(&schemas, name), member)
            })),
            (None, Json::Array(items)) => open.extend(
                items.iter_mut().enumerate().map(|(at, item)| (format!("{path}[{at}]"), of_item(&schemas, at), item)),
            ),
            _ => {}
        }
    }
    found
}

/// Takes out of `value` the members whose schema has `keyword`.
pub fn remove_marked(schema: &Json, value: &mut Json, keyword: &str) {
    let mut open = vec![(vec![schema], value)];
    while let Some((schemas, value)) = open.pop() {
        let schemas: Vec<_> = schemas.into_iter().flat_map(with_branches).collect();
        match value {
            Json::Object(members) => {
                members.retain(|name, _| of_member(&schemas, name).iter().all(|schema| schema.get(keyword).is_none()));
                open.extend(members.iter_mut().map(|(name, member)| (of_member(&schemas, name), member)))
            }
            Json::Array(items) => {
                open.extend(items.iter_mut().enumerate().map(|(at, item)| (of_item(&schemas, at), item)))
            }
            _ => {}
        }
    }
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

pub fn holds_secret(schema: &Json) -> bool {
    !marked_schemas(schema, "writeOnly").is_empty()
}

/// Replaces each secret by a mask, and with it whatever may hold one: what the schema does not spell out, as where a
/// type contains itself.
pub fn mask_secrets(schema: &Json, value: &mut Json) {
    let mut open = if holds_secret(schema) { vec![(vec![schema], value)] } else { Vec::new() };
    while let Some((schemas, value)) = open.pop() {
        let schemas: Vec<_> = schemas.into_iter().flat_map(with_branches).collect();
        match value {
            Json::Null => {}
            _ if schemas.is_empty() || schemas.iter().any(|schema| schema.get("writeOnly").is_some()) => {
                *value = "[secret]".into()
            }
            Json::Object(members) => {
                open.extend(members.iter_mut().map(|(name, member)| (of_member(&schemas, name), member)))
            }
            Json::Array(items) => {
                open.extend(items.iter_mut().enumerate().map(|(at, item)| (of_item(&schemas, at), item)))
            }
            _ => {}
        }
    }
}

//! The structs of `Json<T>` fields: when one changes, what is stored must be made to fit it.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json};

use super::snapshot::{Schema, Table};
use crate::schema::Kind;

/// The keywords that decide whether a stored value can be read. One that breaks a constraint still can.
const STRUCTURAL: [&str; 6] = ["type", "format", "enum", "const", "required", "x-scale"];

/// The shape of a field, where it is JSON: `true` for any at all.
pub fn of(kind: &Kind) -> Option<Json> {
    let Kind::Json(schema) = kind else { return None };
    Some(schema.map_or(true.into(), |schema| structure(&schema())))
}

fn structure(schema: &Json) -> Json {
    let Some(keywords) = schema.as_object() else { return schema.clone() };
    let kept = keywords.iter().filter_map(|(keyword, value)| {
        let value = match (keyword.as_str(), value) {
            ("properties", Json::Object(members)) => {
                members.iter().map(|(name, member)| (name.clone(), structure(member))).collect()
            }
            ("anyOf" | "oneOf", Json::Array(branches)) => branches.iter().map(structure).collect(),
            ("items" | "additionalProperties", _) => structure(value),
            ("required" | "enum", Json::Array(names)) => {
                let mut names = names.clone();
                names.sort_by_key(Json::to_string);
                names.into()
            }
            ("format", _) if ["email", "uri"].iter().any(|checked| value == checked) => return None,
            ("minimum", _) if schema["format"].as_str().is_some_and(|format| format.starts_with("uint")) => 0.into(),
            _ => STRUCTURAL.contains(&keyword.as_str()).then(|| value.clone())?,
        };
        Some((keyword.clone(), value))
    });
    kept.collect::<Map<_, _>>().into()
}

fn branches(shape: &Json) -> impl Iterator<Item = &Json> {
    ["anyOf", "oneOf"].into_iter().filter_map(|keyword| shape[keyword].as_array()).flatten()
}

/// The dotted names of the members at any depth.
fn members(shape: &Json, path: &str) -> Vec<String> {
    let named = shape["properties"].as_object().into_iter().flatten().flat_map(|(name, member)| {
        [format!("{path}{name}")].into_iter().chain(members(member, &format!("{path}{name}.")))
    });
    let inner =
        branches(shape).chain(["items", "additionalProperties"].into_iter().filter_map(|keyword| shape.get(keyword)));
    named.chain(inner.flat_map(|inner| members(inner, path))).collect()
}

pub fn removed_members(old: &Json, new: &Json) -> Vec<String> {
    let kept = members(new, "");
    members(old, "").into_iter().filter(|name| *new != true && !kept.contains(name)).collect()
}

/// By `entity.field`, with the names of the last snapshot.
pub type Shapes = BTreeMap<String, Json>;

impl Schema {
    /// A snapshot from before shapes were kept has none, so `gen` keeps them beside it until the next migration.
    /// This gives the snapshot those, and gives back the ones to keep, which for a first time are the declared ones.
    pub fn complete_shapes(&mut self, mut kept: Shapes, declared: &Schema) -> Shapes {
        let mut lacking = Shapes::new();
        for Table { name: entity, columns, .. } in &mut self.tables {
            for column in columns.iter_mut().filter(|column| column.ty.name == "json" && column.shape.is_none()) {
                let name = format!("{entity}.{}", column.name);
                column.shape =
                    kept.remove(&name).or_else(|| declared.table(entity)?.column(&column.name)?.shape.clone());
                lacking.extend(column.shape.clone().map(|shape| (name, shape)));
            }
        }
        lacking
    }
}

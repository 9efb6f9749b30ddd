//! The structs of `Json<T>` fields: when one changes, what is stored must be made to fit it.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json};

use super::{Schema, ddl::quoted, snapshot::Table};
use crate::{
    Error, Result,
    error::Faults,
    store::Session,
    value::{Kind, Shape},
};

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

/// Takes the members with these dotted names out of a value.
fn remove(value: &mut Json, path: &str, names: &[String]) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| remove(item, path, names)),
        Json::Object(members) => members.retain(|name, member| {
            remove(member, &format!("{path}{name}."), names);
            !names.contains(&format!("{path}{name}"))
        }),
        _ => {}
    }
}

/// Carries out `-- fit: table.column without a, b.c`. Gives the ids of some records that cannot be made to fit.
pub async fn fit(db: &Session, schema: &Schema, directive: &str, most: usize) -> Result<Vec<String>> {
    let (place, removed) = directive.trim().split_once(" without ").unwrap_or((directive.trim(), ""));
    let removed: Vec<String> = removed.split(',').map(|name| name.trim().to_owned()).collect();
    let found = place
        .split_once('.')
        .and_then(|(table, column)| schema.table(table).map(|table| (table, table.column(column))));
    let Some((table, Some((column, shape)))) =
        found.map(|(table, column)| (table, column.and_then(|it| Some((it, it.shape.as_ref()?)))))
    else {
        return Err(Error::invalid("Write a fit as `-- fit: table.column`, for a `Json<T>` field."));
    };
    let (shape, (row, row_type), name) =
        (Shape::compile(shape).map_err(Error::invalid)?, db.dialect().row_id(), quoted(&column.name));
    let fitted = |stored: &str| {
        let (mut value, mut faults) = (serde_json::from_str(stored)?, Faults::default());
        remove(&mut value, "", &removed);
        let value = shape.conform(value, "", &mut faults);
        faults.finish().map(|()| value.to_string())
    };
    let (mut outdated, mut unfit) = (Vec::new(), Vec::new());
    let select = format!(
        "SELECT CAST({row} AS text), {}, {name} FROM {} WHERE {name} IS NOT NULL",
        table.id_as_text(db.dialect()),
        quoted(&table.name)
    );
    db.scan(db.statement(&select, Vec::new()), |found| {
        let (row, id, stored): (String, String, String) = found.try_get_many_by_index()?;
        match fitted(&stored) {
            Ok(value) => outdated.extend((value != stored).then_some(row)),
            Err(why) => {
                unfit.extend((unfit.len() < most).then(|| format!("{id} ({})", why.detail().trim_start_matches(": "))))
            }
        }
        Ok(())
    })
    .await?;
    let (table, this_row) = (quoted(&table.name), format!("{row} = CAST($1 AS {row_type})"));
    for row in outdated.into_iter().filter(|_| unfit.is_empty()) {
        let stored: Option<String> =
            db.one(&format!("SELECT {name} FROM {table} WHERE {this_row}"), vec![row.as_str().into()]).await?;
        let value = fitted(&stored.unwrap_or_default())?;
        db.run(&format!("UPDATE {table} SET {name} = $2 WHERE {this_row}"), vec![row.into(), value.into()]).await?;
    }
    Ok(unfit)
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

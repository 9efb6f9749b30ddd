//! Argument types that several built-in tools share.

use std::{borrow::Cow, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::{
    Error, Result,
    query::{Cond, View},
    registry::{Entity, Key},
};

pub type Object = Map<String, Json>;

/// A record's id. A number is accepted too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Id(pub String);

impl Id {
    pub fn key(&self, entity: &Entity) -> Result<Key> {
        entity.parse_id(&self.0).map_err(|why| Error::field("id", why))
    }
}

impl JsonSchema for Id {
    fn schema_name() -> Cow<'static, str> {
        "Id".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "x-id": true})
    }
}

/// A list of names. One string with commas is accepted too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names(Vec<String>);

impl Deref for Names {
    type Target = [String];
    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl JsonSchema for Names {
    fn schema_name() -> Cow<'static, str> {
        "Names".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "array", "items": {"type": "string"}, "maxItems": 200, "x-commas": true})
    }
}

pub fn filter(view: &View<'_>, entity: &'static Entity, filter: Option<Object>) -> Result<Cond> {
    view.filter(entity, filter.map(Json::Object).as_ref())
}

/// The live records that a filter selects for a write. A filter with no condition in it is taken for a mistake.
pub fn selecting(view: &View<'_>, entity: &'static Entity, given: Object) -> Result<Cond> {
    match filter(view, entity, Some(given))? {
        cond if cond.is(true) => Err(Error::field("filter", "Selects every record. Give at least one real condition.")),
        cond => Ok(cond.and(Cond::live(entity))),
    }
}

/// Refuses to go on where a selection is not the size that the caller said.
pub fn expect(expected: Option<i64>, found: usize) -> Result<()> {
    match expected.filter(|expected| usize::try_from(*expected) != Ok(found)) {
        Some(expected) => {
            Err(Error::conflict(format!("You expected {expected} records, but {found} match. Nothing has changed.")))
        }
        None => Ok(()),
    }
}

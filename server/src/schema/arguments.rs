//! Argument types that several built-in tools share.

use std::{borrow::Cow, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::{
    error::{Error, Result},
    spelling,
};
use crate::schema::{Entity, Key};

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

pub fn with_cleared(data: Option<Object>, clear: Option<Names>) -> Result<Object> {
    let mut data = data.unwrap_or_default();
    for name in clear.unwrap_or_default().iter() {
        if data.insert(name.clone(), Json::Null).is_some_and(|given| !given.is_null()) {
            return Err(Error::field(
                "clear",
                format!("`{}` also has a value in data; choose one.", spelling::excerpt(name)),
            ));
        }
    }
    Ok(data)
}

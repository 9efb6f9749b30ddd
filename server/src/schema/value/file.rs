//! The type of a field or an argument that holds a file.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;

use super::{Value, constraints::Limits, field_type::FieldType, kind::Kind};
use crate::schema::{Result, limits, members_of};

/// A stored file. Callers upload the bytes and then give the handle, which is its `id`.
///
/// [`Cx::read_file`](crate::Cx::read_file) gives the bytes, and [`Cx::store_file`](crate::Cx::store_file) makes a file.
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// use onefold::tokio::io::AsyncReadExt;
///
/// let file: File = cx.store_file("greeting.txt", "Hello".as_bytes()).await?;
/// let mut text = String::new();
/// cx.read_file(&file).await?.read_to_string(&mut text).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct File {
    /// The handle.
    pub id: Uuid,
    /// What its uploader called it, without any folder.
    pub name: String,
    /// In bytes.
    pub size: u64,
    /// Its media type, as its uploader gave it or its name suggests. The bytes are not checked against it.
    pub content_type: String,
}

impl File {
    /// The keyword that marks a handle in a schema.
    pub(crate) const KEYWORD: &str = "x-file";

    /// Reads a handle or a whole file. The engine looks the rest up, whatever a caller gave for it.
    pub(super) fn parse(given: &Json) -> Option<Self> {
        match given.as_str() {
            Some(handle) => Some(Self { id: handle.parse().ok()?, ..Self::default() }),
            None => Self::deserialize(given).ok(),
        }
    }

    pub(crate) fn of(value: &Value) -> Option<Self> {
        if let Value::Json(json) = value { Self::deserialize(&**json).ok() } else { None }
    }

    pub(crate) fn handle_schema() -> Map<String, Json> {
        members_of(json!({"type": "string", "format": "uuid", Self::KEYWORD: true}))
    }
}

/// The files that a field or an argument takes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileLimits {
    pub max_bytes: u64,
    /// Media types, each of which may end in `/*`. None means any.
    pub accept: Vec<String>,
}

impl FileLimits {
    pub fn of(limits: &Limits) -> Self {
        let accept = limits.accept.iter().flat_map(|list| list.split(',')).map(|each| each.trim().to_lowercase());
        Self { max_bytes: limits.max_bytes.unwrap_or(limits::FILE_BYTES), accept: accept.collect() }
    }

    pub fn check_size(&self, size: u64) -> Result<(), String> {
        if size <= self.max_bytes {
            Ok(())
        } else {
            Err(format!("The file is over the limit of {} bytes.", self.max_bytes))
        }
    }

    pub fn check_type(&self, content_type: &str) -> Result<(), String> {
        let covers = |pattern: &String| {
            pattern.strip_suffix('*').map_or(pattern == content_type, |family| content_type.starts_with(family))
        };
        if self.accept.is_empty() || self.accept.iter().any(covers) {
            return Ok(());
        }
        Err(format!("The file is of type {content_type}. Accepted: {}.", self.accept.join(", ")))
    }
}

#[diagnostic::do_not_recommend]
impl FieldType for File {
    fn kind() -> Kind {
        Kind::File
    }

    fn into_value(self) -> Value {
        Value::json(json!(self))
    }

    fn from_value(value: Value) -> Option<Self> {
        Self::of(&value)
    }
}

impl JsonSchema for File {
    fn schema_name() -> Cow<'static, str> {
        "File".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        if generator.contract().is_deserialize() { Self::handle_schema() } else { Kind::File.schema() }.into()
    }
}

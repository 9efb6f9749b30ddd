//! Field types that wrap another: JSON documents and secrets.

use std::{borrow::Cow, fmt, marker::PhantomData, ops};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, Serializer};

use super::kind::Kind;
use crate::schema::Result;

/// A field that holds a JSON document: any at all as `Json`, or one that fits an `#[input]` struct as `Json<T>`.
///
/// ```
/// # use onefold::prelude::*;
/// #[input]
/// pub struct Size {
///     #[field(range = 1..)]
///     pub width: i32,
/// }
///
/// /// A picture on a wall.
/// #[entity]
/// pub struct Picture {
///     #[field(key)]
///     pub id: i64,
///     pub size: Json<Size>,
///     pub anything: Option<Json>,
/// }
/// # fn main() {}
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "")]
pub struct Json<T = serde_json::Value>(pub T);

impl<T> From<T> for Json<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

impl<T> ops::Deref for Json<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> ops::DerefMut for Json<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// Text that callers write and never read back, such as an API key.
///
/// It is stored encrypted, and reaches no answer, log or audit entry. A handler reads it through
/// [`Cx::elevated`](crate::Cx::elevated). In an entity it must be a field of its own: inside a `Vec` or a [`Json`] it
/// does not compile. In an operation's input it may be anywhere.
///
/// ```
/// # use onefold::prelude::*;
/// /// A link to another service.
/// #[entity]
/// pub struct Connection {
///     #[field(key)]
///     pub id: i64,
///     pub api_key: Secret,
/// }
///
/// async fn api_key(cx: &Cx, id: i64) -> Result<Option<String>> {
///     Ok(cx.elevated().get::<Connection>(id).await?.api_key.map(|key| key.expose().to_owned()))
/// }
/// # fn main() {}
/// ```
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret(String, #[serde(skip)] NotInside);

/// It takes away `RefUnwindSafe`, which `Vec` and `Json` fields ask of what they hold. Only an auto trait such as that
/// is lost to every type that contains a secret, at any depth.
type NotInside = PhantomData<Box<dyn Send + Sync>>;

impl Secret {
    const MASK: &str = "[secret]";

    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text, PhantomData)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned(), PhantomData)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::MASK)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(Self::MASK)
    }
}

impl JsonSchema for Secret {
    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        Kind::Secret.schema().into()
    }
}

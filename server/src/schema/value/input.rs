//! The structs that callers send.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::schema::{Error, Result, spelling};

/// The arguments have been checked against the schema, so what fails here is what a schema cannot say.
pub fn decode<T: Input>(arguments: Json) -> Result<T> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        Error::field(spelling::excerpt(&error.path().to_string()), "Does not fit this operation's input schema.")
    })
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the input of an operation",
    label = "not an #[input] struct",
    note = "gather the arguments in a struct, and declare it with #[input]"
)]
pub trait Input: DeserializeOwned + JsonSchema {}

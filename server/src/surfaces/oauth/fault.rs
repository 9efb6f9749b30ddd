//! An error in the form that OAuth clients read.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{
    schema::{Code, Error, Result},
    surfaces::http::Problem,
};

pub enum Fault {
    /// The protocol's code, and a sentence.
    Refused(&'static str, String),
    Failed(Error),
}

pub fn refuse<T>(code: &'static str, description: impl Into<String>) -> Result<T, Fault> {
    Err(Fault::Refused(code, description.into()))
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error.code() {
            Code::Malformed | Code::Invalid => Fault::Refused("invalid_request", error.detail().to_owned()),
            _ => Fault::Failed(error),
        }
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        match self {
            Fault::Failed(error) => Problem(error).into_response(),
            Fault::Refused(code, description) => {
                let challenge =
                    (code == "invalid_client").then_some([(header::WWW_AUTHENTICATE, "Basic realm=\"oauth\"")]);
                let status = if challenge.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::BAD_REQUEST };
                (status, challenge, axum::Json(json!({"error": code, "error_description": description})))
                    .into_response()
            }
        }
    }
}

//! URL-encoded parameters, as OAuth and browsers send them.

use std::collections::HashMap;

use axum::extract::{FromRequest, Request};

use super::observe::Problem;
use crate::schema::{Code, Error, Result, excerpt};

/// Bytes in the body of a request that needs no sign-in.
pub const FORM_BYTES: usize = 64 * 1024;

pub struct Form(HashMap<String, String>);

impl Form {
    /// A parameter with no value counts as absent, and none may come twice (RFC 6749).
    pub fn parse(encoded: &[u8]) -> Result<Self> {
        let mut form = HashMap::new();
        for (name, value) in url::form_urlencoded::parse(encoded).filter(|(_, value)| !value.is_empty()) {
            if value.contains('\0') || form.insert(name.to_string(), value.into_owned()).is_some() {
                return Err(Error::invalid(format!(
                    "The parameter {} is given twice, or has a NUL in it.",
                    excerpt(&name)
                )));
            }
        }
        Ok(Self(form))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn need(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::invalid(format!("The parameter {name} is missing.")))
    }
}

impl<S: Sync> FromRequest<S> for Form {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let body = axum::body::to_bytes(request.into_body(), FORM_BYTES).await;
        Ok(Self::parse(
            &body.map_err(|_| {
                Error::new(Code::TooLarge, format!("The form is over the limit of {FORM_BYTES} bytes."))
            })?,
        )?)
    }
}

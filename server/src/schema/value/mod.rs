//! Field types: how a value is parsed, checked, compared and shown.

pub(super) mod arithmetic;
pub(super) mod constraints;
pub(super) mod decimal;
pub mod existing;
pub(super) mod field_type;
pub(super) mod file;
pub(super) mod input;
pub(super) mod kind;
pub mod moment;
pub(super) mod places;
pub(super) mod relative;
pub(super) mod shape;
pub(super) mod wrappers;
pub(super) mod zone;

use std::cmp::Ordering;

use chrono::{DateTime, NaiveDate, Utc};
use uuid::Uuid;

use super::{
    case, secrets,
    weight::{check_values, json_weight},
};
use crate::schema::collation;

/// One stored value. Its field's `Kind` gives it meaning: a decimal is an `Int` of its smallest units, and an
/// enum or a secret is `Text`.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Uuid(Uuid),
    Date(NaiveDate),
    Timestamp(DateTime<Utc>),
    /// Shared between the copies of a record, since it takes many times the memory of its text.
    Json(std::sync::Arc<serde_json::Value>),
}

impl Value {
    pub fn json(json: serde_json::Value) -> Self {
        Self::Json(json.into())
    }

    /// For a long value: its start, its length and its digest. Two that differ still do.
    pub fn abridged(&self) -> Option<Value> {
        let cut = |text: &str| {
            let start: String = text.chars().take(30).collect();
            (text.len() > 256)
                .then(|| format!("{start}… (cut: {} bytes, SHA-256 {})", text.len(), secrets::digest(text)))
        };
        match self {
            Value::Text(text) => cut(text).map(Value::Text),
            Value::Json(json) => cut(&json.to_string()).map(|cut| Value::json(cut.into())),
            _ => None,
        }
    }

    /// About how many bytes it takes.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Value::Text(text) => text.len(),
            Value::Json(json) => json_weight(json),
            _ => 8,
        }
    }

    pub fn is_null(&self) -> bool {
        *self == Value::Null
    }

    pub fn as_uuid(&self) -> Option<Uuid> {
        if let Value::Uuid(id) = self { Some(*id) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Value::Int(number) = self { Some(*number) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    /// The order that the databases use, or `None` where a value is missing or has no order.
    pub fn compare(&self, other: &Value) -> Option<Ordering> {
        match (self, other) {
            (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
            (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
            (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
            (Value::Text(a), Value::Text(b)) => Some(collation::compare(a, b)),
            (Value::Uuid(a), Value::Uuid(b)) => Some(a.cmp(b)),
            (Value::Date(a), Value::Date(b)) => Some(a.cmp(b)),
            (Value::Timestamp(a), Value::Timestamp(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    /// The form in which text that ignores case is compared.
    pub fn folded(&self) -> Value {
        self.as_text().map_or_else(|| self.clone(), |text| Value::Text(case::lower(text)))
    }
}

/// Decodes, once, an object or a list that a model sent as a string. Anything else comes back as it was.
pub fn unwrap_string(given: &serde_json::Value) -> std::borrow::Cow<'_, serde_json::Value> {
    let text = given.as_str().filter(|text| check_values(text.as_bytes()).is_ok());
    let decoded = text.and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    let decoded = decoded.filter(|json| json.is_object() || json.is_array());
    decoded.map_or(std::borrow::Cow::Borrowed(given), std::borrow::Cow::Owned)
}

/// An argument as it is written in a URL's query: a list joined by commas, and an object as JSON.
pub fn query_text(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::String(text) => text.clone(),
        serde_json::Value::Array(items) => items.iter().map(query_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// A calendar day, such as `2021-01-31`.
pub type Date = chrono::NaiveDate;

/// A moment, kept in UTC to the microsecond.
pub type Timestamp = chrono::DateTime<chrono::Utc>;

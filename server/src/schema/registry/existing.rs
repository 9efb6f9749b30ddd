//! What the start learns from the database about a table that Onefold did not make.

use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::schema::{Action, Entity, Field, Kind, Result, Value, moment};

/// How a column holds its values.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    Integer,
    Float,
    Exact,
    Bool,
    Text,
    /// Text that the database compares in a way of its own, such as `citext` or `char(n)`.
    LooseText,
    Uuid,
    Enum,
    Date,
    Moment {
        has_zone: bool,
    },
    /// A time of day or an interval: text that has an order of its own.
    Span,
    Bytes,
    Json,
    Array(Box<Form>),
    /// It is known only by its text.
    #[default]
    Other,
    /// No column, but a digest of these.
    Digest(Vec<String>),
}

#[derive(Debug, Default)]
pub struct ExistingColumn {
    pub form: Form,
    /// On PostgreSQL: its type without any length, so that a cast to it cuts nothing.
    pub cast: Option<String>,
    /// A number's most digits, and its places.
    pub precision: Option<(u16, u16)>,
    /// On SQLite: a stored value. New ones are spelled as it is.
    pub sample: Option<Value>,
    /// On SQLite: the collation by which its reference compares it.
    pub collation: Option<String>,
    /// Whether an insert leaves a null out, since the role may give it no value.
    pub skips_null: bool,
    pub is_key: bool,
    /// Whether no statement may give it a value.
    pub is_generated: bool,
    /// For a digest: the key that keeps callers from testing guesses at hidden values.
    pub digest_key: OnceLock<String>,
}

/// A rule of the database, by the name that its errors give.
#[derive(Clone, Debug, Deserialize)]
pub struct Constraint {
    pub name: String,
    pub columns: Vec<String>,
    pub definition: String,
}

/// Something that the database removes or changes along with a write, and that the audit does not see.
#[derive(Debug)]
pub struct Loss {
    pub action: Action,
    /// For an update: the columns whose change sets it off. Without any, each does.
    pub columns: Vec<String>,
    /// SQL about the row, which has its table's name.
    pub condition: String,
    /// Whether it is other rows that refer to this one.
    pub is_referrer: bool,
    pub what: String,
}

impl Loss {
    pub fn of(action: Action, condition: String, what: &str) -> Self {
        Self { action, columns: Vec::new(), condition, is_referrer: false, what: what.into() }
    }
}

#[derive(Debug)]
pub struct ExistingTable {
    pub schema: String,
    /// A view's rows cannot be locked, and a table's only by a role that may update it.
    pub may_lock: bool,
    pub has_identity: bool,
    /// The positions of the key's fields, as its index has them.
    pub key_order: Vec<usize>,
    pub constraints: Vec<Constraint>,
    pub losses: Vec<Loss>,
    pub has_triggers: bool,
    /// Its columns, and what its writes set off, as they were when the losses were worked out.
    pub outline: (String, String),
    /// Whether the owner has made the index for its search.
    pub has_search_index: bool,
}

impl Entity {
    /// Whether a write of one row may change others behind the runtime's back.
    pub fn has_triggers(&self) -> bool {
        self.mapping.existing.is_some_and(|table| table.has_triggers)
    }

    pub fn key_versions(&self, key: &str) {
        self.version().and_then(|field| field.column.existing).inspect(|column| _ = column.digest_key.set(key.into()));
    }
}

impl Field {
    pub const DIGEST: &str = "`version` is a digest of the row here, so no query can use it.";

    /// Whether it is the version of a row that has no such column.
    pub fn is_digest(&self) -> bool {
        self.column.existing.is_some_and(|column| matches!(column.form, Form::Digest(_)))
    }

    /// What a caller's value is read as. Other programs use all 64 bits of an integer.
    pub fn given_kind(&self) -> &Kind {
        if self.column.existing.is_some() && matches!(self.kind, Kind::I64) { &Kind::WideI64 } else { &self.kind }
    }

    /// Reads back a value that the runtime has shown or kept. What other programs have stored need not fit the kind.
    pub fn recall(&self, shown: &Json) -> Result<Value, String> {
        let Some(column) = self.column.existing else { return self.kind.parse(shown) };
        Ok(match (shown, &self.kind) {
            (Json::Null, Kind::Json(_)) if !self.nullable => Value::json(Json::Null),
            (Json::Null, _) => Value::Null,
            (Json::String(text), kind) if kind.is_timestamp() && column.cast.is_none() => {
                moment::read(text).map_or_else(|| Value::Text(text.clone()), |(time, _)| Value::Timestamp(time))
            }
            (Json::Array(_), _) | (_, Kind::Json(_)) => Value::json(shown.clone()),
            (Json::String(text), _) => self.given_kind().parse(shown).unwrap_or_else(|_| Value::Text(text.clone())),
            _ => self.given_kind().parse(shown)?,
        })
    }
}

impl ExistingColumn {
    /// The database would round a number that has too many places.
    pub fn check(&self, kind: &Kind, value: &Value) -> Result<(), String> {
        let Some((digits, places)) = self.precision.filter(|_| !value.is_null()) else { return Ok(()) };
        let text = kind.to_text(value);
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        if whole.trim_start_matches(['-', '0']).len() > usize::from(digits - places) {
            Err(format!("Must have at most {} digits before the point.", digits - places))
        } else if fraction.trim_end_matches('0').len() > places.into() {
            Err(format!("Must have at most {places} decimal places; round it first."))
        } else {
            Ok(())
        }
    }
}

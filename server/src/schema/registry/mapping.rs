//! Where and how an entity is stored.

use super::existing::{ExistingColumn, ExistingTable};
use crate::schema::Kind;

/// The form that a value has in its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Text,
    /// Text, under the secret key.
    Encrypted,
    Bool,
    Int16,
    Int32,
    /// Also a decimal, as a count of its smallest unit.
    Int64,
    Float,
    Uuid,
    Date,
    Timestamp,
    /// As text: `jsonb` would reorder keys and respell numbers, on one database only.
    Json,
    /// It is bound and read as text, and reckoned with as a number.
    Numeric,
    /// Whatever SQLite has stored, with bytes in Base64.
    Loose,
}

impl Codec {
    /// How Onefold stores a kind in a table of its own.
    pub fn of(kind: &Kind) -> Self {
        match kind {
            Kind::Text | Kind::Enum(_) => Self::Text,
            Kind::Secret => Self::Encrypted,
            Kind::Bool => Self::Bool,
            Kind::I16 => Self::Int16,
            Kind::I32 => Self::Int32,
            Kind::I64 | Kind::WideI64 | Kind::Decimal(_) => Self::Int64,
            Kind::F64 => Self::Float,
            Kind::Uuid => Self::Uuid,
            Kind::Date => Self::Date,
            Kind::Timestamp | Kind::LocalTimestamp => Self::Timestamp,
            Kind::Numeric => Self::Numeric,
            Kind::List(_) | Kind::Json(_) | Kind::File => Self::Json,
        }
    }
}

/// A field's column.
#[derive(Clone, Copy, Debug)]
pub struct StoredColumn {
    pub name: &'static str,
    /// In a table of others, it is the form in which expressions have the value.
    pub codec: Codec,
    /// Set at the start, where Onefold did not make the table.
    pub existing: Option<&'static ExistingColumn>,
}

/// An entity's table, and which of its fields the runtime keeps, by their positions.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    pub table: &'static str,
    /// Whether Onefold made the table, and so adds columns to it and migrates it.
    pub is_owned: bool,
    /// Where the declaration of a table of others names its schema.
    pub schema: Option<&'static str>,
    pub is_read_only: bool,
    /// Set at the start, where Onefold did not make the table.
    pub existing: Option<&'static ExistingTable>,
    pub version: Option<usize>,
    pub created_at: Option<usize>,
    pub updated_at: Option<usize>,
    pub deleted_at: Option<usize>,
}

impl Mapping {
    pub fn owned(table: &'static str) -> Self {
        Self { table, is_owned: true, ..Self::default() }
    }

    pub fn adopted(schema: Option<&'static str>, table: &'static str, is_read_only: bool) -> Self {
        Self { table, schema, is_read_only, ..Self::default() }
    }
}

//! Binds a value to a statement, and reads it from a row, in the form of its codec.

use std::fmt::Write;

use sea_orm::{ColIdx, DbErr, QueryResult, Value as Bound};

use crate::schema::{Codec, Result, Value, json_weight};

/// With room from the start, since a text that grows is copied.
fn text_of(json: &serde_json::Value) -> String {
    let mut text = String::with_capacity(json_weight(json));
    let _ = write!(text, "{json}");
    text
}

/// PostgreSQL wants the type of a null too.
pub fn bind(codec: Codec, value: &Value) -> Bound {
    match (codec, value) {
        (Codec::Int16, _) => Bound::SmallInt(value.as_int().and_then(|number| number.try_into().ok())),
        (Codec::Int32, _) => Bound::Int(value.as_int().and_then(|number| number.try_into().ok())),
        (_, Value::Bool(flag)) => (*flag).into(),
        (_, Value::Int(number)) => (*number).into(),
        (_, Value::Float(number)) => (*number).into(),
        (_, Value::Text(text)) => text.as_str().into(),
        (_, Value::Uuid(id)) => (*id).into(),
        (_, Value::Date(date)) => (*date).into(),
        (_, Value::Timestamp(time)) => (*time).into(),
        (_, Value::Json(json)) => text_of(json).into(),
        (Codec::Bool, Value::Null) => Bound::Bool(None),
        (Codec::Int64, Value::Null) => Bound::BigInt(None),
        (Codec::Float, Value::Null) => Bound::Double(None),
        (Codec::Uuid, Value::Null) => Bound::Uuid(None),
        (Codec::Date, Value::Null) => Bound::ChronoDate(None),
        (Codec::Timestamp, Value::Null) => Bound::ChronoDateTimeUtc(None),
        (Codec::Text | Codec::Encrypted | Codec::Json | Codec::Numeric | Codec::Loose, Value::Null) => {
            Bound::String(None)
        }
    }
}

pub fn read_value(row: &QueryResult, at: impl ColIdx, codec: Codec) -> Result<Value, DbErr> {
    let value = match codec {
        #[cfg(feature = "sqlite")]
        Codec::Numeric | Codec::Loose if let Some(row) = row.try_as_sqlite_row() => {
            Some(loose(row, at).map_err(|error| DbErr::Type(error.to_string()))?.read_as(codec))
        }
        Codec::Text | Codec::Encrypted | Codec::Numeric | Codec::Loose => {
            row.try_get_by::<Option<_>, _>(at)?.map(Value::Text)
        }
        Codec::Bool => row.try_get_by::<Option<_>, _>(at)?.map(Value::Bool),
        Codec::Int16 => row.try_get_by::<Option<i16>, _>(at)?.map(|number| Value::Int(number.into())),
        Codec::Int32 => row.try_get_by::<Option<i32>, _>(at)?.map(|number| Value::Int(number.into())),
        Codec::Int64 => row.try_get_by::<Option<_>, _>(at)?.map(Value::Int),
        Codec::Float => row.try_get_by::<Option<_>, _>(at)?.map(Value::Float),
        Codec::Uuid => row.try_get_by::<Option<_>, _>(at)?.map(Value::Uuid),
        Codec::Date => row.try_get_by::<Option<_>, _>(at)?.map(Value::Date),
        Codec::Timestamp => row.try_get_by::<Option<_>, _>(at)?.map(Value::Timestamp),
        Codec::Json => {
            let json = row.try_get_by::<Option<String>, _>(at)?.map(|text| serde_json::from_str(&text));
            json.transpose().map_err(|error| DbErr::Json(error.to_string()))?.map(Value::json)
        }
    };
    Ok(value.unwrap_or(Value::Null))
}

#[cfg(feature = "sqlite")]
fn loose(row: &sqlx::sqlite::SqliteRow, at: impl ColIdx) -> Result<Value, sqlx::Error> {
    use sqlx::{Row, TypeInfo, ValueRef};

    let at = at.as_sqlx_sqlite_index();
    let stored = row.try_get_raw(&at)?;
    Ok(match stored.type_info().name() {
        _ if stored.is_null() => Value::Null,
        "INTEGER" => Value::Int(row.try_get_unchecked(at)?),
        "REAL" => Value::Float(row.try_get_unchecked(at)?),
        class => Value::of_bytes(row.try_get_unchecked(at)?, class == "TEXT"),
    })
}

#[cfg(feature = "sqlite")]
impl Value {
    /// Other programs put text of any encoding into SQLite.
    pub fn of_bytes(bytes: &[u8], is_text: bool) -> Self {
        use base64::{Engine, engine::general_purpose::STANDARD};

        Self::Text(if is_text { String::from_utf8_lossy(bytes).into_owned() } else { STANDARD.encode(bytes) })
    }

    /// SQLite has an exact number of any size as an integer or a float, of which 15 digits count.
    pub fn read_as(self, codec: Codec) -> Self {
        match (codec, self) {
            (Codec::Numeric, Self::Int(number)) => Self::Text(number.to_string()),
            (Codec::Numeric, Self::Float(number)) => {
                Self::Text(format!("{number:.14e}").parse().unwrap_or(number).to_string())
            }
            (_, value) => value,
        }
    }
}

/// One row of an answer, from any driver.
pub trait Columns {
    fn value(&self, at: usize, codec: Codec) -> Result<Value>;
}

impl Columns for QueryResult {
    fn value(&self, at: usize, codec: Codec) -> Result<Value> {
        Ok(read_value(self, at, codec)?)
    }
}

//! How each kind of value is bound to a statement and read from a row.

use sea_orm::{ColIdx, DbErr, QueryResult, Value as Bound};

use crate::value::{Kind, Value};

/// The value as a parameter. PostgreSQL wants the type of a null too.
pub fn bind(kind: &Kind, value: &Value) -> Bound {
    match (kind, value) {
        (Kind::I32, _) => Bound::Int(value.as_int().and_then(|number| number.try_into().ok())),
        (_, Value::Bool(flag)) => (*flag).into(),
        (_, Value::Int(number)) => (*number).into(),
        (_, Value::Float(number)) => (*number).into(),
        (_, Value::Text(text)) => text.as_str().into(),
        (_, Value::Uuid(id)) => (*id).into(),
        (_, Value::Date(date)) => (*date).into(),
        (_, Value::Timestamp(time)) => (*time).into(),
        // JSON is stored as text: `jsonb` would reorder keys and respell numbers on one database only.
        (_, Value::Json(json)) => json.to_string().into(),
        (Kind::Bool, Value::Null) => Bound::Bool(None),
        (Kind::I64 | Kind::WideI64 | Kind::Decimal(_), Value::Null) => Bound::BigInt(None),
        (Kind::F64, Value::Null) => Bound::Double(None),
        (Kind::Uuid, Value::Null) => Bound::Uuid(None),
        (Kind::Date, Value::Null) => Bound::ChronoDate(None),
        (Kind::Timestamp, Value::Null) => Bound::ChronoDateTimeUtc(None),
        (Kind::Text | Kind::Secret | Kind::Enum(_) | Kind::List(_) | Kind::Json(_) | Kind::File, Value::Null) => {
            Bound::String(None)
        }
    }
}

pub fn read(row: &QueryResult, at: impl ColIdx, kind: &Kind) -> Result<Value, DbErr> {
    let value = match kind {
        Kind::Text | Kind::Secret | Kind::Enum(_) => row.try_get_by::<Option<_>, _>(at)?.map(Value::Text),
        Kind::Bool => row.try_get_by::<Option<_>, _>(at)?.map(Value::Bool),
        Kind::I32 => row.try_get_by::<Option<i32>, _>(at)?.map(|number| Value::Int(number.into())),
        Kind::I64 | Kind::WideI64 | Kind::Decimal(_) => row.try_get_by::<Option<_>, _>(at)?.map(Value::Int),
        Kind::F64 => row.try_get_by::<Option<_>, _>(at)?.map(Value::Float),
        Kind::Uuid => row.try_get_by::<Option<_>, _>(at)?.map(Value::Uuid),
        Kind::Date => row.try_get_by::<Option<_>, _>(at)?.map(Value::Date),
        Kind::Timestamp => row.try_get_by::<Option<_>, _>(at)?.map(Value::Timestamp),
        Kind::List(_) | Kind::Json(_) | Kind::File => {
            let json = row.try_get_by::<Option<String>, _>(at)?.map(|text| serde_json::from_str(&text));
            json.transpose().map_err(|error| DbErr::Json(error.to_string()))?.map(Value::Json)
        }
    };
    Ok(value.unwrap_or(Value::Null))
}

//! The kinds of field, and each one's form on the wire.

use chrono::{DateTime, Datelike, NaiveDate, SecondsFormat, SubsecRound, Utc};
use serde_json::{Map, Value as Json, json};

use super::{Value, decimal::Scaled, field_type::FieldType, file::File, moment, unwrap_string};
use crate::schema::{Result, limits, spelling};

/// The largest whole number that every JSON parser keeps exactly.
pub const SAFE_INTEGER: i64 = (1 << 53) - 1;

/// What a field holds.
#[derive(Clone, Debug)]
pub enum Kind {
    Text,
    /// Text that is written and never read back.
    Secret,
    Bool,
    I16,
    I32,
    I64,
    /// An `i64` of the full range, which travels as a string.
    WideI64,
    F64,
    Decimal(u8),
    /// An exact number of any size, held as its digits.
    Numeric,
    Uuid,
    Date,
    Timestamp,
    /// A time in no zone, held as if it were in UTC.
    LocalTimestamp,
    Enum(&'static [&'static str]),
    List(Box<Kind>),
    /// Free JSON, or JSON that fits the schema which the function gives.
    Json(Option<fn() -> Json>),
    /// A [`File`](crate::File), held as JSON.
    File,
}

impl Kind {
    /// The name that `get_entity_meta` and the schema snapshots use.
    pub fn name(&self) -> &'static str {
        match self {
            Kind::Text => "text",
            Kind::Secret => "secret",
            Kind::Bool => "bool",
            Kind::I16 => "i16",
            Kind::I32 => "i32",
            Kind::I64 | Kind::WideI64 => "i64",
            Kind::F64 => "f64",
            Kind::Decimal(_) => "decimal",
            Kind::Numeric => "numeric",
            Kind::Uuid => "uuid",
            Kind::Date => "date",
            Kind::Timestamp => "timestamp",
            Kind::LocalTimestamp => "local_timestamp",
            Kind::Enum(_) => "enum",
            Kind::List(_) => "list",
            Kind::Json(_) => "json",
            Kind::File => "file",
        }
    }

    /// The decimal places of an exact number, or `None` for anything else.
    pub fn scale(&self) -> Option<u8> {
        match self {
            Kind::I16 | Kind::I32 | Kind::I64 | Kind::WideI64 => Some(0),
            Kind::Decimal(scale) => Some(*scale),
            _ => None,
        }
    }

    pub fn is_number(&self) -> bool {
        self.scale().is_some() || matches!(self, Kind::F64 | Kind::Numeric)
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Kind::Timestamp | Kind::LocalTimestamp)
    }

    /// A value to stand where the database has yet to give one.
    pub fn stand_in(&self) -> Value {
        match self {
            Kind::Bool => Value::Bool(false),
            Kind::F64 => Value::Float(0.0),
            Kind::Uuid => Value::Uuid(uuid::Uuid::nil()),
            Kind::Date => Value::Date(NaiveDate::default()),
            Kind::Timestamp | Kind::LocalTimestamp => Value::Timestamp(DateTime::UNIX_EPOCH),
            Kind::Enum(values) => Value::Text(values.first().copied().unwrap_or_default().into()),
            Kind::List(_) => Value::json(json!([])),
            Kind::Json(_) | Kind::File => Value::json(json!({})),
            Kind::Text | Kind::Secret => Value::Text(String::new()),
            Kind::Numeric => Value::Text("0".into()),
            Kind::I16 | Kind::I32 | Kind::I64 | Kind::WideI64 | Kind::Decimal(_) => Value::Int(0),
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Kind::I16 | Kind::I32 | Kind::I64 | Kind::WideI64)
    }

    /// Whether values can be compared, sorted and grouped.
    pub fn is_scalar(&self) -> bool {
        !matches!(self, Kind::List(_) | Kind::Json(_) | Kind::Secret | Kind::File)
    }

    /// Whether the stored values of two fields can be compared with each other.
    pub fn is_like(&self, other: &Kind) -> bool {
        match (self, other) {
            (Kind::Enum(a), Kind::Enum(b)) => a == b,
            _ if self.is_integer() => other.is_integer(),
            _ => self.is_scalar() && self.name() == other.name() && self.scale() == other.scale(),
        }
    }

    /// The sentence for a value of the wrong form.
    pub fn expectation(&self) -> String {
        match self {
            Kind::Text | Kind::Secret => "Must be text.".into(),
            Kind::Bool => "Must be true or false.".into(),
            Kind::I16 => format!("Must be a whole number from {} to {}.", i16::MIN, i16::MAX),
            Kind::I32 => format!("Must be a whole number from {} to {}.", i32::MIN, i32::MAX),
            Kind::I64 => format!("Must be a whole number within ±{SAFE_INTEGER}."),
            Kind::WideI64 => "Must be a whole number that fits 64 bits, written as a string.".into(),
            Kind::F64 => "Must be a finite number.".into(),
            Kind::Decimal(scale) => {
                format!("Must be a decimal such as \"{}\".", Scaled { units: 1234, scale: *scale })
            }
            Kind::Numeric => "Must be a number such as \"12.34\".".into(),
            Kind::LocalTimestamp => "Must be a time without a zone, such as 2021-01-31T09:30:00.".into(),
            Kind::Uuid => "Must be a UUID.".into(),
            Kind::Date => "Must be a date such as 2021-01-31.".into(),
            Kind::Timestamp => "Must be a time with its zone, such as 2021-01-31T09:30:00Z.".into(),
            Kind::Enum(values) => format!("Must be one of: {}.", values.join(", ")),
            Kind::List(_) => "Must be a list.".into(),
            Kind::Json(_) => "Must be JSON.".into(),
            Kind::File => "Must be the handle of an uploaded file. create_upload_link gives one.".into(),
        }
    }

    /// Reads a caller's value. A number, boolean or list that arrives as a string is decoded once; text is never
    /// reinterpreted.
    pub fn parse(&self, given: &Json) -> Result<Value, String> {
        let text = given.as_str();
        let value = match self {
            _ if given.is_null() => Some(Value::Null),
            Kind::Text | Kind::Secret => text.map(plain_text).transpose()?.map(|text| Value::Text(text.to_owned())),
            Kind::Bool => given.as_bool().or_else(|| text?.to_ascii_lowercase().parse().ok()).map(Value::Bool),
            Kind::I16 => whole(given).filter(|n| i16::try_from(*n).is_ok()).map(Value::Int),
            Kind::I32 => whole(given).filter(|n| i32::try_from(*n).is_ok()).map(Value::Int),
            Kind::I64 => whole(given).filter(|n| (-SAFE_INTEGER..=SAFE_INTEGER).contains(n)).map(Value::Int),
            Kind::WideI64 => whole(given).map(Value::Int),
            // Adding zero turns -0.0, which SQLite does not keep, into 0.0.
            Kind::F64 => {
                let number = given.as_f64().or_else(|| text?.parse().ok());
                number.filter(|n| n.is_finite()).map(|n| Value::Float(n + 0.0))
            }
            Kind::Decimal(scale) => exact(given)?.map(|n| n.exactly(*scale)).transpose()?.map(Value::Int),
            Kind::Uuid => text.and_then(|text| text.parse().ok()).map(Value::Uuid),
            Kind::Date => text.and_then(date).map(Value::Date),
            Kind::Numeric => match text {
                Some(text) => digits(text),
                None => exact(given)?.map(|number| number.to_string()),
            }
            .map(Value::Text),
            Kind::LocalTimestamp => {
                let read =
                    text.and_then(|text| moment::read(text.trim_end_matches('Z'))).filter(|(_, has_zone)| !has_zone);
                read.map(|(time, _)| Value::Timestamp(time.trunc_subsecs(6)))
            }
            Kind::Timestamp => text.and_then(timestamp).map(Value::Timestamp),
            Kind::Enum(values) => match text {
                Some(text) if !values.contains(&text) => return Err(spelling::unknown("value", text, values)),
                _ => text.map(|text| Value::Text(text.to_owned())),
            },
            Kind::List(item) => unwrap_string(given).as_array().map(|items| item.parse_each(items)).transpose()?,
            Kind::File => File::parse(given).map(FieldType::into_value),
            Kind::Json(_) => Some(Value::json(plain_json(given, 0).map(|()| given.clone())?)),
        };
        value.ok_or_else(|| self.expectation())
    }

    /// As [`Kind::parse`], without a copy of what may be long.
    pub fn take(&self, given: Json) -> Result<Value, String> {
        match (self, given) {
            (Kind::Text, Json::String(text)) => plain_text(&text).map(drop).map(|()| Value::Text(text)),
            (Kind::Json(_), given) if !given.is_null() => plain_json(&given, 0).map(|()| Value::json(given)),
            (_, given) => self.parse(&given),
        }
    }

    /// As [`Kind::parse`], where null is not a value.
    pub fn parse_present(&self, given: &Json) -> Result<Value, String> {
        if given.is_null() { Err(self.expectation()) } else { self.parse(given) }
    }

    fn parse_each(&self, items: &[Json]) -> Result<Value, String> {
        let parsed = items.iter().enumerate().map(|(at, item)| {
            self.parse_present(item).map(|value| self.to_json(&value)).map_err(|why| format!("Item {at}: {why}"))
        });
        parsed.collect::<Result<_, _>>().map(Value::json)
    }

    /// The value as callers see it.
    pub fn to_json(&self, value: &Value) -> Json {
        match (self, value) {
            (Kind::Decimal(scale), Value::Int(units)) => {
                Scaled { units: (*units).into(), scale: *scale }.to_string().into()
            }
            (Kind::WideI64, Value::Int(number)) => number.to_string().into(),
            // JSON would not keep it exactly.
            (_, Value::Int(number)) if number.unsigned_abs() > SAFE_INTEGER.unsigned_abs() => number.to_string().into(),
            (Kind::LocalTimestamp, Value::Timestamp(time)) => time.format("%FT%T%.f").to_string().into(),
            (_, Value::Null) => Json::Null,
            (_, Value::Bool(flag)) => (*flag).into(),
            (_, Value::Int(number)) => (*number).into(),
            (_, Value::Float(number)) if number.is_finite() => (*number).into(),
            (_, Value::Float(number)) => number.to_string().into(),
            (_, Value::Text(text)) => text.as_str().into(),
            (_, Value::Uuid(id)) => id.to_string().into(),
            (_, Value::Date(date)) => date.to_string().into(),
            (_, Value::Timestamp(time)) => time.to_rfc3339_opts(SecondsFormat::AutoSi, true).into(),
            (_, Value::Json(json)) => Json::clone(json),
        }
    }

    /// The same as [`Kind::to_json`], to be written without a copy of what may be long.
    pub fn shown<'a>(&self, value: &'a Value) -> impl serde::Serialize + use<'a> {
        #[derive(serde::Serialize)]
        #[serde(untagged)]
        enum Shown<'a> {
            Text(&'a str),
            Json(&'a Json),
            Int(i64),
            Bool(bool),
            Other(Json),
        }
        match value {
            Value::Text(text) => Shown::Text(text),
            Value::Json(json) => Shown::Json(json),
            Value::Int(number)
                if matches!(self, Kind::I16 | Kind::I32 | Kind::I64)
                    && number.unsigned_abs() <= SAFE_INTEGER.unsigned_abs() =>
            {
                Shown::Int(*number)
            }
            Value::Bool(flag) => Shown::Bool(*flag),
            _ => Shown::Other(self.to_json(value)),
        }
    }

    /// The value as it is written in an id or a sentence.
    pub fn to_text(&self, value: &Value) -> String {
        match self.to_json(value) {
            Json::String(text) => text,
            other => other.to_string(),
        }
    }

    /// The JSON Schema of a value that is not null.
    pub fn schema(&self) -> Map<String, Json> {
        let schema = match self {
            Kind::Text => json!({"type": "string"}),
            Kind::Secret => json!({"type": "string", "writeOnly": true}),
            Kind::Bool => json!({"type": "boolean"}),
            Kind::I16 => json!({"type": "integer", "format": "int16"}),
            Kind::I32 => json!({"type": "integer", "format": "int32"}),
            Kind::I64 => json!({"type": "integer", "format": "int64"}),
            Kind::WideI64 => json!({"type": "string", "pattern": "^-?[0-9]{1,19}$"}),
            Kind::F64 => json!({"type": "number"}),
            Kind::Decimal(scale) => {
                let fraction = if *scale == 0 { String::new() } else { format!("(\\.[0-9]{{1,{scale}}})?") };
                json!({"type": "string", "pattern": format!("^-?[0-9]+{fraction}$"), "x-scale": scale})
            }
            Kind::Numeric => json!({"type": "string", "format": "decimal"}),
            Kind::LocalTimestamp => json!({"type": "string", "format": "date-time-local"}),
            Kind::Uuid => json!({"type": "string", "format": "uuid"}),
            Kind::Date => json!({"type": "string", "format": "date"}),
            Kind::Timestamp => json!({"type": "string", "format": "date-time"}),
            Kind::Enum(values) => json!({"type": "string", "enum": values}),
            Kind::List(item) => json!({"type": "array", "items": item.schema()}),
            Kind::File => {
                let text = json!({"type": "string"});
                let members =
                    json!({"id": Kind::Uuid.schema(), "name": text, "size": {"type": "integer"}, "content_type": text});
                json!({"type": "object", "properties": members, "required": ["id", "name", "size", "content_type"]})
            }
            Kind::Json(schema) => schema.map_or_else(Json::default, |schema| schema()),
        };
        if let Json::Object(schema) = schema { schema } else { Map::new() }
    }
}

/// PostgreSQL cannot store NUL, so neither database is given one.
fn plain_text(text: &str) -> Result<&str, String> {
    if text.contains('\0') { Err("Must not contain the NUL character (U+0000).".into()) } else { Ok(text) }
}

fn plain_json(json: &Json, depth: usize) -> Result<(), String> {
    match json {
        _ if depth > limits::JSON_DEPTH => Err(format!("Must nest at most {} levels deep.", limits::JSON_DEPTH)),
        Json::String(text) => plain_text(text).map(drop),
        Json::Array(items) => items.iter().try_for_each(|item| plain_json(item, depth + 1)),
        Json::Object(members) => {
            members.iter().try_for_each(|(name, item)| plain_text(name).and_then(|_| plain_json(item, depth + 1)))
        }
        _ => Ok(()),
    }
}

fn whole(given: &Json) -> Option<i64> {
    given.as_i64().or_else(|| i64::try_from(exact(given).ok()?.filter(|number| number.scale == 0)?.units).ok())
}

/// A number as written. A JSON number has passed through a float, which keeps fifteen digits for certain.
pub fn exact(given: &Json) -> Result<Option<Scaled>, String> {
    let float = given.as_f64().filter(|_| given.is_f64());
    let number = match given {
        Json::String(text) => Scaled::parse(text),
        Json::Number(number) => Scaled::parse(&float.map_or_else(|| number.to_string(), |float| float.to_string())),
        _ => None,
    };
    match number {
        Some(number) if float.is_some() && number.units.abs() >= 10_i128.pow(15) => {
            Err("Has more digits than a JSON number keeps exactly; send it as a string.".into())
        }
        _ => Ok(number),
    }
}

/// Plain decimal notation of any length.
fn digits(text: &str) -> Option<String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (is_digits(whole.strip_prefix('-').unwrap_or(whole)) && is_digits(fraction)).then(|| text.to_owned())
}

/// Years have four digits, so that dates stored as text sort as dates.
fn date(text: &str) -> Option<NaiveDate> {
    let (day, time) = text.split_at_checked(10)?;
    let date: NaiveDate = day.parse().ok()?;
    // Programs whose language has no type for a day send its midnight.
    let midnight = time
        .strip_prefix("T00:00:00")
        .map(|rest| rest.strip_prefix('.').map_or(rest, |rest| rest.trim_start_matches('0')));
    let is_day = time.is_empty()
        || midnight.is_some_and(|zone| {
            zone.is_empty() || (zone.starts_with(['Z', '+', '-', ' ']) && timestamp(text).is_some())
        });
    ((1..=9999).contains(&date.year()) && date.to_string() == day && is_day).then_some(date)
}

/// Times are cut to the microsecond, which is what PostgreSQL keeps. A leap second counts as the next one.
fn timestamp(text: &str) -> Option<DateTime<Utc>> {
    // In a URL a plus that is not encoded arrives as a space.
    let with_plus = || text.rsplit_once(' ').map(|(time, zone)| format!("{time}+{zone}"));
    // ISO 8601 lets the seconds and the zone's colon be left out.
    let zoned = |text: &str| moment::read(text).filter(|(_, has_zone)| *has_zone).map(|(time, _)| time);
    let time = DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc());
    let micros = time
        .or_else(|| zoned(text))
        .or_else(|| zoned(&with_plus().filter(|_| text.contains('T'))?))?
        .trunc_subsecs(6)
        .timestamp_micros();
    DateTime::from_timestamp_micros(micros).filter(|time| (1..=9999).contains(&time.year()))
}

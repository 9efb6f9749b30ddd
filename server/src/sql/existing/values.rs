//! Reads the values of a column of others, and spells new ones for it.
//!
//! A value that does not fit its field's kind, such as the date `infinity`, is kept as text, and written back as it was.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::{DateTime, NaiveTime, Timelike};
use regex::Regex;
use sea_orm::Value as Bound;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use crate::schema::{ExistingColumn, Form, Kind, Scaled, Timestamp, Value, moment};

/// A larger count of time since 1970 is in milliseconds.
pub const MOST_SECONDS: i64 = 100_000_000_000;

static JSON_TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("it is valid"));

/// Whether reading a document would round one of its numbers.
fn has_long_number(document: &str) -> bool {
    let digits = |number: &str| {
        let digits: String =
            number.chars().take_while(|c| !['e', 'E'].contains(c)).filter(char::is_ascii_digit).collect();
        digits.trim_matches('0').to_owned()
    };
    let numbers = JSON_TOKEN.find_iter(document).map(|token| token.as_str()).filter(|token| !token.starts_with('"'));
    numbers.filter(|number| number.len() > 15 || number.contains(['e', 'E'])).any(|number| {
        !number.parse::<serde_json::Number>().is_ok_and(|read| digits(&read.to_string()) == digits(number))
    })
}

fn from_text(form: &Form, kind: &Kind, text: &str) -> Option<Value> {
    match (form, kind) {
        (Form::Bytes, _) => Some(Value::Text(text.replace('\n', ""))),
        (Form::Bool, _) => match text.to_lowercase().as_str() {
            "true" | "t" | "1" => Some(Value::Bool(true)),
            "false" | "f" | "0" => Some(Value::Bool(false)),
            _ => None,
        },
        (Form::Moment { .. }, _) => moment::read(text).map(|(time, _)| Value::Timestamp(time)),
        (Form::Date, _) => moment::read(text)
            .filter(|(time, _)| time.time() == NaiveTime::MIN)
            .map(|(time, _)| Value::Date(time.date_naive())),
        (Form::Json, _) => {
            let read = (!has_long_number(text)).then(|| serde_json::from_str(text).ok());
            Some(Value::json(read.flatten().unwrap_or_else(|| text.into())))
        }
        (Form::Array(form), Kind::List(kind)) => Some(Value::json(items(form, kind, serde_json::from_str(text).ok()?))),
        (_, Kind::I64) => Kind::WideI64.parse(&text.into()).ok(),
        (_, Kind::Text | Kind::Secret) => None,
        _ => kind.parse(&text.into()).ok(),
    }
}

/// An array may have nulls, and further arrays.
fn items(form: &Form, kind: &Kind, texts: Json) -> Json {
    match texts {
        Json::Array(texts) => texts.into_iter().map(|text| items(form, kind, text)).collect(),
        Json::String(text) => from_text(form, kind, &text).map_or(text.into(), |value| kind.to_json(&value)),
        other => other,
    }
}

fn array_literal(items: &Json) -> String {
    match items {
        Json::Array(items) => format!("{{{}}}", items.iter().map(array_literal).collect::<Vec<_>>().join(",")),
        Json::String(text) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        other => other.to_string(),
    }
}

impl ExistingColumn {
    /// Takes PostgreSQL's text for a value, or what SQLite has stored.
    pub fn decode(&self, kind: &Kind, stored: Value) -> Value {
        let text = match (stored, &self.form, kind) {
            (Value::Text(row), Form::Digest(_), _) => {
                let hash = Sha256::new_with_prefix(self.digest_key.get().map_or("", String::as_str)).chain_update(row);
                // It must fit a number of JSON.
                return Value::Int((hash.finalize().first_chunk().copied().map_or(0, u64::from_be_bytes) >> 12) as i64);
            }
            (Value::Int(count), Form::Moment { .. }, _) => {
                let ticks =
                    self.ticks().unwrap_or(if count.unsigned_abs() > MOST_SECONDS.unsigned_abs() { 1_000 } else { 1 });
                let micros = i64::try_from(i128::from(count) * 1_000_000 / i128::from(ticks)).ok();
                micros.and_then(DateTime::from_timestamp_micros).map_or(count.to_string(), |time| time.to_rfc3339())
            }
            // Sums of floats are a little off.
            (Value::Float(number), _, Kind::Decimal(places)) => {
                let near = format!("{number:.*}", usize::from(*places));
                if near.parse().is_ok_and(|near: f64| (near - number).abs() <= number.abs() * 1e-13) {
                    near
                } else {
                    number.to_string()
                }
            }
            (Value::Int(number), ..) => number.to_string(),
            (Value::Float(number), ..) => number.to_string(),
            (Value::Text(text), ..) => text,
            (other, ..) => return other,
        };
        from_text(&self.form, kind, &text).unwrap_or(Value::Text(text))
    }

    /// On PostgreSQL, anything but a whole number or bytes is bound as text, for a cast to the column's type.
    pub fn encode(&self, kind: &Kind, value: &Value) -> Bound {
        let sample = self.sample.as_ref().and_then(Value::as_text);
        let text = match (value, &self.form) {
            (Value::Null, Form::Integer) => return Bound::BigInt(None),
            (Value::Null, Form::Bytes) => return Bound::Bytes(None),
            (Value::Null, _) => return Bound::String(None),
            (Value::Int(number), Form::Integer) => return (*number).into(),
            (Value::Text(text), Form::Bytes) => {
                return STANDARD.decode(text).unwrap_or_else(|_| text.clone().into()).into();
            }
            (Value::Json(items), Form::Array(_)) => array_literal(items),
            (Value::Json(json), _)
                if let Json::String(text) = &**json
                    && self.is_verbatim(text) =>
            {
                text.clone()
            }
            (Value::Json(document), _) => document.to_string(),
            _ if self.cast.is_some() => kind.to_text(value),
            (Value::Bool(flag), _) => match sample.map(str::len) {
                Some(1) if sample.is_some_and(|sample| sample.parse::<u8>().is_err()) => {
                    flag.to_string()[..1].to_owned()
                }
                Some(2..) => flag.to_string(),
                _ => return i64::from(*flag).into(),
            },
            (Value::Timestamp(time), _) => return self.spelled_time(*time),
            (Value::Float(number), _) => return (*number).into(),
            (_, Form::Exact) => {
                let text = kind.to_text(value);
                let whole = Scaled::parse(&text)
                    .filter(|number| number.scale == 0)
                    .and_then(|number| i64::try_from(number.units).ok());
                return whole
                    .map(Bound::from)
                    .or(text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Bound::from))
                    .unwrap_or(text.into());
            }
            _ => kind.to_text(value),
        };
        text.into()
    }

    /// Whether a text stands for itself: a document that would lose digits, or on SQLite one that is empty or broken.
    fn is_verbatim(&self, text: &str) -> bool {
        let is_valid = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        (text.is_empty() || text.starts_with(['{', '[']))
            && if is_valid { has_long_number(text) } else { self.cast.is_none() }
    }

    /// How many of a column's counts of time make a second, if it has counts too large to be seconds.
    pub(super) fn ticks(&self) -> Option<i64> {
        let count = self.sample.as_ref()?.as_int()?.saturating_abs();
        [1_000_000_000, 1_000_000, 1_000].into_iter().find(|ticks| count / (ticks / 1_000) > MOST_SECONDS)
    }

    /// As the program that has filled a column of SQLite spells its times.
    fn spelled_time(&self, time: Timestamp) -> Bound {
        let sample = match &self.sample {
            Some(Value::Int(_)) => {
                let count = i128::from(time.timestamp_micros()) * i128::from(self.ticks().unwrap_or(1));
                return i64::try_from(count.div_euclid(1_000_000))
                    .map_or_else(|_| time.to_rfc3339().into(), Bound::from);
            }
            Some(Value::Text(sample)) if moment::read(sample).is_some() => sample.as_str(),
            _ => "2000-01-01 00:00:00",
        };
        if sample.len() == 10 && time.time() == NaiveTime::MIN {
            return time.date_naive().to_string().into();
        }
        let places = sample
            .get(20..)
            .filter(|_| sample.contains('.'))
            .map_or(0, |rest| rest.bytes().take_while(u8::is_ascii_digit).count());
        let fraction = format!(".{:0<places$}", format!("{:09}", time.nanosecond()).trim_end_matches('0'));
        let zone = match moment::read(sample) {
            _ if sample.ends_with('Z') => "Z",
            Some((_, true)) => "+00:00",
            _ => "",
        };
        let seconds = time.format(if sample.contains('T') { "%FT%T" } else { "%F %T" });
        format!("{seconds}{}{zone}", fraction.trim_end_matches('.')).into()
    }
}

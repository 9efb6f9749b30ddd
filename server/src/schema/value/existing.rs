//! The field types that only an entity with a `table` can have.
//!
//! ```
//! use onefold::{existing::*, prelude::*};
//!
//! /// A shift at work.
//! #[entity(table = "Shifts")]
//! pub struct Shift {
//!     #[field(key, column = "ShiftID", default = database)]
//!     pub id: i32,
//!     pub planned_at: LocalTimestamp,
//!     pub starts: Time,
//!     pub lasts: Interval,
//!     pub rate: Numeric,
//!     pub signature: Option<Bytes>,
//! }
//! # fn main() {}
//! ```

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{Value, constraints::Format, field_type::FieldType, kind::Kind};

/// A date with a time of day, in no zone. It travels as `2021-01-31T09:30:00`.
pub type LocalTimestamp = chrono::NaiveDateTime;

/// A time of day. It travels as `09:30:00`.
pub type Time = chrono::NaiveTime;

/// A length of time, as PostgreSQL spells it: `1 day 02:00:00`. It may also be written as `P1DT2H`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval(pub String);

/// An exact number of any size, as its digits. Queries compare and add it up as a number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numeric(pub String);

/// Bytes, which travel in Base64.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bytes(pub Vec<u8>);

macro_rules! as_text {
    ($($type:ty: $kind:ident, $format:expr, $write:expr, $read:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl FieldType for $type {
            const FORMAT: Option<Format> = $format;

            fn kind() -> Kind {
                Kind::$kind
            }
            fn into_value(self) -> Value {
                let write: fn(Self) -> String = $write;
                Value::Text(write(self))
            }
            fn from_value(value: Value) -> Option<Self> {
                String::from_value(value).and_then($read)
            }
        }
    )*};
}

as_text! {
    Time: Text, Some(Format::Time), |time| time.to_string(), |text| text.parse().ok();
    Interval: Text, None, |interval| interval.0, |text| Some(Self(text));
    Numeric: Numeric, None, |number| number.0, |text| Some(Self(text));
    Bytes: Text, Some(Format::Base64), |bytes| STANDARD.encode(bytes.0), |text| STANDARD.decode(text).ok().map(Self);
}

#[diagnostic::do_not_recommend]
impl FieldType for LocalTimestamp {
    fn kind() -> Kind {
        Kind::LocalTimestamp
    }
    fn into_value(self) -> Value {
        Value::Timestamp(self.and_utc())
    }
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Timestamp(time) = value { Some(time.naive_utc()) } else { None }
    }
}

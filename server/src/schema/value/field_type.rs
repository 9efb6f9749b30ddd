//! The Rust types that a field can have.

use std::panic::RefUnwindSafe;

use chrono::{DateTime, NaiveDate, Utc};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{
    Value,
    constraints::Format,
    decimal::Decimal,
    kind::Kind,
    shape::schema_of,
    wrappers::{Json, Secret},
};

/// A Rust type that an entity's field can have.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the type of an entity's field",
    label = "not a field type",
    note = "use String, bool, i16, i32, i64, f64, Decimal<SCALE>, Uuid, Date, Timestamp, an #[enumeration], \
            a Vec of those, Secret, Json, Json<T> or File, or an Option of one",
    note = "a Secret cannot be inside a Vec or a Json; give it a field of its own"
)]
pub trait FieldType: Sized {
    /// For an enum: each former value, with the present one.
    const RENAMED_VALUES: &'static [(&'static str, &'static str)] = &[];
    /// For a type that is held as text: the form of that.
    const FORMAT: Option<Format> = None;

    fn kind() -> Kind;
    fn into_value(self) -> Value;
    fn from_value(value: Value) -> Option<Self>;

    /// The value as a caller would send it.
    fn into_wire(self) -> serde_json::Value {
        Self::kind().to_json(&self.into_value())
    }
}

macro_rules! plain_field_types {
    ($($type:ty => $kind:ident as $variant:ident),*) => {$(
        #[diagnostic::do_not_recommend]
        impl FieldType for $type {
            fn kind() -> Kind {
                Kind::$kind
            }
            fn into_value(self) -> Value {
                Value::$variant(self.into())
            }
            fn from_value(value: Value) -> Option<Self> {
                if let Value::$variant(inner) = value { inner.try_into().ok() } else { None }
            }
        }
    )*};
}

plain_field_types! {
    String => Text as Text, bool => Bool as Bool, i16 => I16 as Int, i32 => I32 as Int, i64 => I64 as Int, f64 => F64 as Float,
    Uuid => Uuid as Uuid, NaiveDate => Date as Date, DateTime<Utc> => Timestamp as Timestamp
}

#[diagnostic::do_not_recommend]
impl<T: FieldType> FieldType for Option<T> {
    fn kind() -> Kind {
        T::kind()
    }
    fn into_value(self) -> Value {
        self.map_or(Value::Null, T::into_value)
    }
    fn from_value(value: Value) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }
}

#[diagnostic::do_not_recommend]
impl<const SCALE: u8> FieldType for Decimal<SCALE> {
    fn kind() -> Kind {
        const { assert!(SCALE <= 18, "a Decimal has at most 18 places") };
        Kind::Decimal(SCALE)
    }
    fn into_value(self) -> Value {
        Value::Int(self.units())
    }
    fn from_value(value: Value) -> Option<Self> {
        value.as_int().map(Self::from_units)
    }
}

#[diagnostic::do_not_recommend]
impl FieldType for Secret {
    fn kind() -> Kind {
        Kind::Secret
    }
    fn into_value(self) -> Value {
        Value::Text(self.expose().to_owned())
    }
    fn from_value(value: Value) -> Option<Self> {
        String::from_value(value).map(Self::from)
    }
}

#[diagnostic::do_not_recommend]
impl<T: FieldType + RefUnwindSafe> FieldType for Vec<T> {
    const RENAMED_VALUES: &'static [(&'static str, &'static str)] = T::RENAMED_VALUES;

    fn kind() -> Kind {
        Kind::List(Box::new(T::kind()))
    }
    fn into_value(self) -> Value {
        Value::json(self.into_iter().map(T::into_wire).collect())
    }
    fn from_value(value: Value) -> Option<Self> {
        let Value::Json(list) = value else { return None };
        let serde_json::Value::Array(items) = std::sync::Arc::unwrap_or_clone(list) else { return None };
        items.iter().map(|item| T::from_value(T::kind().parse(item).ok()?)).collect()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + JsonSchema + RefUnwindSafe> FieldType for Json<T> {
    fn kind() -> Kind {
        let is_free = T::schema_id() == serde_json::Value::schema_id();
        Kind::Json((!is_free).then_some(schema_of::<T>))
    }
    fn into_value(self) -> Value {
        serde_json::to_value(self.0).ok().filter(|json| !json.is_null()).map_or(Value::Null, Value::json)
    }
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Json(json) = value { T::deserialize(&*json).ok().map(Self) } else { None }
    }
}

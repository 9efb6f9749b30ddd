//! What generated code needs. None of it is promised to stay.

use std::{borrow::Cow, time::Duration};

pub use futures_util::future::BoxFuture;
pub use include_dir;
pub use inventory;
pub use schemars;
use schemars::{JsonSchema, Schema};
use sea_orm::{ColIdx, DbErr, QueryResult, TryGetError, sea_query::ValueTypeErr};
pub use serde;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

use crate::{
    engine::{self, Answer, Cx, Handler, from_record, into_record},
    modules::runs::Run,
    schema::{Callback, Codec, Decimal, File, Object, Record, Result, Secret, Shape, schema_of},
    sql::{bind, read_value},
    store::Keyring,
};
pub use crate::{
    engine::{Cells, Data, Hidden, Reply, classes, raw_hooks as hooks},
    modules::runs::triggering_write,
    schema::{
        Action, ApprovalRule, Automation, Declaration, Effect, Entity, Exposure, Field, FieldType, Format, Input, Key,
        Kind, Limits, Mapping, OnDelete, OnWrite, Op, Operand, Operation, Reach, Reference, Role, Rule, Rules,
        Schedule, Source, Test, Transition, Trigger, Value, WideReference, decimal_literal, decode, words::Language,
    },
};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the result of an operation",
    label = "not a type that callers can be sent",
    note = "return an entity, a struct declared with #[output], a field type, a Vec of those, or ()"
)]
pub trait Output: Serialize + JsonSchema {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> Output for T {}

#[diagnostic::on_unimplemented(
    message = "a reference to `{E}` must have the type of its key, not `{Self}`",
    label = "not the type of the key"
)]
pub trait KeyOf<E> {}

#[diagnostic::do_not_recommend]
impl<E: engine::Entity<Key = K>, K> KeyOf<E> for K {}

pub fn field<T: FieldType>(name: &'static str) -> Field {
    let limits = Limits { format: T::FORMAT, ..Limits::default() };
    Field { renamed_values: T::RENAMED_VALUES, limits, ..Field::new(name, T::kind()) }
}

pub fn in_column(name: &'static str, mut field: Field) -> Field {
    field.column.name = name;
    field
}

pub fn target<E: engine::Entity, K: KeyOf<E>>() -> &'static str {
    E::__NAME
}

/// Marks an argument, or each item of a list, as the id of a record.
pub fn refer(entity: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        let marked = match schema.get_mut("items").and_then(Json::as_object_mut) {
            Some(items) => items,
            None => schema.ensure_object(),
        };
        marked.insert(Operation::REFERENCES.into(), entity.into());
    }
}

/// `<[(); field_type::<T>()] as Checked<T>>::Type` is `T`. Where that is no field type the compiler says so once, and
/// is silent at each use.
pub trait Checked<T> {
    type Type;
}

impl<T> Checked<T> for [(); 0] {
    type Type = T;
}

pub const fn field_type<T: FieldType>() -> usize {
    0
}

pub fn check<E: engine::Entity>(record: Record, check: fn(&E) -> Result<()>) -> Result<()> {
    check(&from_record(record)?)
}

pub fn now() -> Json {
    chrono::Utc::now().into_wire()
}

pub fn today() -> Json {
    chrono::Utc::now().date_naive().into_wire()
}

pub fn input_schema<T: Input>() -> Json {
    schema_of::<T>()
}

pub fn output_schema<T: Output>() -> Json {
    Shape::output_schema::<T>()
}

/// A result that is JSON already is moved, since a page takes long to copy.
pub fn encode<T: Output + 'static>(mut result: T) -> Result<Reply> {
    let any: &mut dyn std::any::Any = &mut result;
    if let Some(answer) = any.downcast_mut::<Answer>() {
        return Ok(Reply::Answer(std::mem::take(answer)));
    }
    match any.downcast_mut::<Object>() {
        Some(members) => Ok(Reply::Value(std::mem::take(members).into())),
        None => Ok(Reply::Value(serde_json::to_value(result)?)),
    }
}

pub fn operation(name: &'static str, handle: Handler<Cx>) -> Operation {
    Operation::new(name, Callback::new(handle))
}

pub fn background(name: &'static str, handle: Handler<Run>, retries: u8) -> Operation {
    Operation {
        timeout: Duration::from_secs(3_600),
        retries: Some(retries),
        ..Operation::new(name, Callback::new(handle))
    }
}

pub fn constrain(limits: Limits) -> impl FnMut(&mut Schema) {
    move |schema| limits.annotate(schema.ensure_object())
}

/// Runs when the schema is built, so a default of the wrong type stops `gen` and the start.
pub fn literal_default<T: DeserializeOwned>(literal: Json) -> T {
    T::deserialize(&literal).unwrap_or_else(|error| panic!("the default {literal} does not fit its field: {error}"))
}

pub fn record_json<E: engine::Entity>(record: E) -> serde_json::Map<String, Json> {
    into_record(record, E::__descriptor()).to_json()
}

pub fn record_schema<E: engine::Entity>() -> Schema {
    let entity = E::__descriptor();
    entity.record_schema(entity.fields.iter()).into()
}

pub fn enum_schema<T: FieldType>(description: &'static str) -> Schema {
    let mut schema = T::kind().schema();
    schema.extend((!description.is_empty()).then(|| ("description".to_owned(), description.into())));
    schema.into()
}

pub fn type_id_of<T>() -> Cow<'static, str> {
    std::any::type_name::<T>().into()
}

pub fn to_column<T: FieldType>(value: Option<T>) -> sea_orm::Value {
    match (T::kind(), value.into_value()) {
        // SeaORM's conversion cannot fail, and must not store the text as it is.
        (Kind::Secret, Value::Text(text)) => Keyring::lent()
            .and_then(|keyring| keyring.encrypt(&text))
            .unwrap_or_else(|error| panic!("{error:?}"))
            .into(),
        (kind, value) => bind(Codec::of(&kind), &value),
    }
}

fn decrypted(stored: &str) -> Result<Value> {
    Keyring::lent()?.decrypt(stored).map(Value::Text)
}

pub fn from_column<T: FieldType>(bound: sea_orm::Value) -> Result<T, ValueTypeErr> {
    let value = match (bound, T::kind()) {
        (sea_orm::Value::BigInt(Some(units)), _) => Value::Int(units),
        (sea_orm::Value::String(Some(text)), Kind::Json(_) | Kind::File) => {
            Value::json(serde_json::from_str(&text).map_err(|_| ValueTypeErr)?)
        }
        (sea_orm::Value::String(Some(text)), Kind::Secret) => decrypted(&text).map_err(|_| ValueTypeErr)?,
        (sea_orm::Value::String(Some(text)), _) => Value::Text(text),
        _ => return Err(ValueTypeErr),
    };
    T::from_value(value).ok_or(ValueTypeErr)
}

pub fn read_column<T: FieldType>(row: &QueryResult, at: impl ColIdx) -> Result<T, TryGetError> {
    let value = match (T::kind(), read_value(row, at, Codec::of(&T::kind())).map_err(TryGetError::DbErr)?) {
        (Kind::Secret, Value::Text(text)) => {
            decrypted(&text).map_err(|error| TryGetError::DbErr(DbErr::Type(format!("{error:?}"))))?
        }
        (_, value) => value,
    };
    match value {
        Value::Null => Err(TryGetError::Null(format!("{at:?}"))),
        value => T::from_value(value)
            .ok_or_else(|| TryGetError::DbErr(DbErr::Type(format!("{at:?} does not fit its declared type")))),
    }
}

/// Lets a field type stand in a SeaORM model, stored exactly as the engine stores it.
#[doc(hidden)]
#[macro_export]
macro_rules! __column_type {
    ([$($generics:tt)*] $type:ty, $column:ident, $array:ident) => {
        const _: () = {
            use $crate::{__private as rt, sea_orm::{self as orm, sea_query}};

            impl<$($generics)*> ::core::convert::From<$type> for orm::Value {
                fn from(value: $type) -> Self {
                    rt::to_column(Some(value))
                }
            }
            impl<$($generics)*> sea_query::Nullable for $type {
                fn null() -> orm::Value {
                    rt::to_column::<Self>(None)
                }
            }
            impl<$($generics)*> sea_query::ValueType for $type {
                fn try_from(value: orm::Value) -> ::core::result::Result<Self, sea_query::ValueTypeErr> {
                    rt::from_column(value)
                }
                fn type_name() -> ::std::string::String {
                    rt::type_id_of::<Self>().into()
                }
                fn array_type() -> sea_query::ArrayType {
                    sea_query::ArrayType::$array
                }
                fn column_type() -> sea_query::ColumnType {
                    sea_query::ColumnType::$column
                }
            }
            impl<$($generics)*> orm::TryGetable for $type {
                fn try_get_by<I: orm::ColIdx>(row: &orm::QueryResult, at: I) -> ::core::result::Result<Self, orm::TryGetError> {
                    rt::read_column(row, at)
                }
            }
            impl<$($generics)*> orm::TryFromU64 for $type {
                fn try_from_u64(_: u64) -> ::core::result::Result<Self, orm::DbErr> {
                    Err(orm::DbErr::ConvertFromU64(stringify!($type)))
                }
            }
        };
    };
}

__column_type!([const SCALE: u8] Decimal<SCALE>, BigInteger, BigInt);
__column_type!([] Secret, Text, String);
__column_type!([] File, Text, String);
__column_type!([T: Serialize + DeserializeOwned + JsonSchema + std::panic::RefUnwindSafe] crate::schema::Json<T>, Text, String);

/// The impls that every entity's struct gets.
#[doc(hidden)]
#[macro_export]
macro_rules! __record {
    ($type:ident) => {
        impl $crate::__private::serde::Serialize for $type {
            fn serialize<S: $crate::__private::serde::Serializer>(
                &self,
                to: S,
            ) -> ::core::result::Result<S::Ok, S::Error> {
                $crate::__private::serde::Serialize::serialize(&$crate::__private::record_json(self.clone()), to)
            }
        }
        impl $crate::__private::schemars::JsonSchema for $type {
            fn schema_name() -> ::std::borrow::Cow<'static, str> {
                $crate::__private::type_id_of::<Self>()
            }
            fn json_schema(
                _: &mut $crate::__private::schemars::SchemaGenerator,
            ) -> $crate::__private::schemars::Schema {
                $crate::__private::record_schema::<Self>()
            }
        }
        $crate::__private::inventory::submit!($crate::__private::Declaration::Entity(
            module_path!(),
            <$type as $crate::Entity>::__descriptor
        ));
    };
}

/// The impls that every enumeration gets.
#[doc(hidden)]
#[macro_export]
macro_rules! __enumeration {
    ($type:ident, $description:literal, [$($variant:ident = $value:literal),*], [$($rename:expr),*]) => {
        impl $type {
            /// The value as callers see it.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $value,)*
                }
            }
        }
        const _: () = {
            use $crate::__private::{self as rt, schemars, serde};

            impl rt::classes::Classed for $type {
                type Class = Self;
            }

            impl rt::FieldType for $type {
                const RENAMED_VALUES: &'static [(&'static str, &'static str)] = &[$($rename),*];

                fn kind() -> rt::Kind {
                    rt::Kind::Enum(&[$($value),*])
                }
                fn into_value(self) -> rt::Value {
                    rt::Value::Text(self.as_str().into())
                }
                fn from_value(value: rt::Value) -> ::core::option::Option<Self> {
                    [$(Self::$variant),*].into_iter().find(|variant| value.as_text() == Some(variant.as_str()))
                }
            }
            impl ::core::fmt::Display for $type {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    f.write_str(self.as_str())
                }
            }
            impl serde::Serialize for $type {
                fn serialize<S: serde::Serializer>(&self, to: S) -> ::core::result::Result<S::Ok, S::Error> {
                    to.serialize_str(self.as_str())
                }
            }
            impl<'de> serde::Deserialize<'de> for $type {
                fn deserialize<D: serde::Deserializer<'de>>(from: D) -> ::core::result::Result<Self, D::Error> {
                    let text = <::std::string::String as serde::Deserialize>::deserialize(from)?;
                    <Self as rt::FieldType>::from_value(rt::Value::Text(text))
                        .ok_or_else(|| serde::de::Error::custom(<Self as rt::FieldType>::kind().expectation()))
                }
            }
            impl schemars::JsonSchema for $type {
                fn schema_name() -> ::std::borrow::Cow<'static, str> {
                    rt::type_id_of::<Self>()
                }
                fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                    rt::enum_schema::<Self>($description)
                }
            }
        };
        $crate::__column_type!([] $type, Text, String);
    };
}

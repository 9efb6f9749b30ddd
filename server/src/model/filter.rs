//! Typed filters and sort keys. They build what a caller would send, so they mean exactly the same.

use std::{marker::PhantomData, ops};

use serde_json::{Value as Json, json};

use crate::value::FieldType;

/// A field of `E` that holds `T`, such as `Track::UNIT_PRICE`.
pub struct Column<E, T> {
    name: &'static str,
    types: PhantomData<fn() -> (E, T)>,
}

/// A condition on records of `E`. Join conditions with [`Filter::and`], [`Filter::or`] and `!`.
pub struct Filter<E> {
    pub(crate) json: Json,
    entity: PhantomData<fn() -> E>,
}

/// A sort key for records of `E`.
pub struct Sort<E> {
    pub(crate) term: String,
    entity: PhantomData<fn() -> E>,
}

impl<E, T> Column<E, T> {
    #[doc(hidden)]
    pub const fn named(name: &'static str) -> Self {
        Self { name, types: PhantomData }
    }

    fn test(self, operator: &str, operand: Json) -> Filter<E> {
        Filter::from_json(json!({self.name: {operator: operand}}))
    }

    /// The field has no value.
    pub fn is_null(self) -> Filter<E> {
        self.test("is_null", true.into())
    }

    /// Sorts upwards, with nulls last.
    pub fn asc(self) -> Sort<E> {
        Sort { term: self.name.to_owned(), entity: PhantomData }
    }

    /// Sorts downwards, with nulls last.
    pub fn desc(self) -> Sort<E> {
        Sort { term: format!("-{}", self.name), entity: PhantomData }
    }
}

macro_rules! operators {
    ($type:ty: $($(#[$doc:meta])* $operator:ident,)*) => {$(
        $(#[$doc])*
        pub fn $operator(self, value: impl Into<$type>) -> Filter<E> {
            self.test(stringify!($operator), value.into().into_wire())
        }
    )*};
}

impl<E, T: FieldType> Column<E, T> {
    operators! { T:
        /// The field equals the value.
        eq,
        /// The field differs from the value, or is null.
        ne,
        /// The field is below the value.
        lt,
        /// The field is at most the value.
        lte,
        /// The field is above the value.
        gt,
        /// The field is at least the value.
        gte,
    }

    /// The field equals one of the values, of which there may be 1,000.
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<T>>) -> Filter<E> {
        self.test("in", values.into_iter().map(|value| value.into().into_wire()).collect())
    }
}

impl<E> Column<E, String> {
    operators! { String:
        /// The text has this in it, in any case.
        contains,
        /// The text starts with this, in any case.
        starts_with,
        /// The text ends with this, in any case.
        ends_with,
    }
}

impl<E> Filter<E> {
    /// Passes every record.
    pub fn all() -> Self {
        Self::from_json(json!({}))
    }

    /// A filter in the callers' query language, for conditions across relations. It is checked when it runs.
    pub fn from_json(json: Json) -> Self {
        Self { json, entity: PhantomData }
    }

    /// Both hold.
    pub fn and(self, other: Self) -> Self {
        self.join("and", other)
    }

    /// At least one holds.
    pub fn or(self, other: Self) -> Self {
        self.join("or", other)
    }

    /// A chain stays one list, since filters have a limit on their depth.
    fn join(mut self, word: &str, other: Self) -> Self {
        let only =
            self.json.as_object_mut().filter(|members| members.len() == 1).and_then(|members| members.get_mut(word));
        match only {
            Some(Json::Array(parts)) => parts.push(other.json),
            _ => self.json = json!({word: [self.json, other.json]}),
        }
        self
    }
}

impl<E> ops::Not for Filter<E> {
    type Output = Self;
    fn not(self) -> Self {
        Self::from_json(json!({"not": self.json}))
    }
}

impl<E> Clone for Filter<E> {
    fn clone(&self) -> Self {
        Self::from_json(self.json.clone())
    }
}

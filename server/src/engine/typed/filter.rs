//! Typed filters and sort keys. They mean exactly what a caller's do.

use std::{marker::PhantomData, ops};

use serde_json::Value as Json;

use crate::{
    schema::{FieldType, Op},
    sql::{ColumnTree, FieldTest, FilterTree, Match},
};

/// A field of `E` that holds `T`, such as `Track::UNIT_PRICE`.
///
/// Each field has one, a computed one too, under its name in capitals. It makes [filters](Filter) and [sort keys](Sort).
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let named = cx.find(User::NAME.starts_with("A")).sort(User::NAME.asc()).await?;
/// # Ok(()) }
/// ```
pub struct Column<E, T> {
    pub(crate) tree: ColumnTree,
    types: PhantomData<fn() -> (E, T)>,
}

/// A condition on records of `E`. Join conditions with [`Filter::and`], [`Filter::or`] and `!`.
///
/// A [`Column`] or a [`Relation`](crate::Relation) makes one. [`Filter::from_json`] takes the query language.
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let active = User::EMAIL.ends_with("@example.com").and(!User::DISABLED.eq(true));
/// let found = cx.find(active.or(Filter::from_json(json!({"name": "Ada"})))).await?;
/// # Ok(()) }
/// ```
pub struct Filter<E> {
    pub(crate) tree: FilterTree,
    entity: PhantomData<fn() -> E>,
}

/// A sort key for records of `E`.
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let users = cx.find(Filter::all()).sort(User::CREATED_AT.desc()).sort(User::EMAIL.asc()).await?;
/// # Ok(()) }
/// ```
pub struct Sort<E> {
    pub(crate) column: ColumnTree,
    pub(crate) descending: bool,
    entity: PhantomData<fn() -> E>,
}

impl<E, T> Column<E, T> {
    #[doc(hidden)]
    pub const fn named(name: &'static str) -> Self {
        Self::of(ColumnTree::Named(name))
    }

    pub(super) const fn of(tree: ColumnTree) -> Self {
        Self { tree, types: PhantomData }
    }

    fn test(self, test: FieldTest) -> Filter<E> {
        Filter::of(FilterTree::Field(self.tree, test))
    }

    /// The field has no value.
    pub fn is_null(self) -> Filter<E> {
        self.test(FieldTest::IsNull)
    }

    /// Sorts upwards, with nulls last.
    pub fn asc(self) -> Sort<E> {
        Sort { column: self.tree, descending: false, entity: PhantomData }
    }

    /// Sorts downwards, with nulls last.
    pub fn desc(self) -> Sort<E> {
        Sort { column: self.tree, descending: true, entity: PhantomData }
    }
}

/// What a column of `T` is compared with: a value, or another column. `How` only keeps the ways apart.
#[diagnostic::on_unimplemented(
    message = "a column of `{T}` cannot be compared with `{Self}`",
    label = "neither such a value, nor such a column of the same entity",
    note = "write a decimal with the column's places, as in dec!(18.00)"
)]
pub trait Operand<E, T, How> {
    fn compared(self, column: ColumnTree, op: Op) -> FilterTree;
}

#[diagnostic::do_not_recommend]
impl<E, T: FieldType, V: Into<T>> Operand<E, T, [(); 0]> for V {
    fn compared(self, column: ColumnTree, op: Op) -> FilterTree {
        FilterTree::Field(column, FieldTest::Compare(op, self.into().into_value()))
    }
}

#[diagnostic::do_not_recommend]
impl<E, T> Operand<E, T, [(); 1]> for Column<E, T> {
    fn compared(self, column: ColumnTree, op: Op) -> FilterTree {
        FilterTree::Fields(column, op, self.tree)
    }
}

/// A bare number is an `i32`.
#[diagnostic::do_not_recommend]
impl<E> Operand<E, i16, [(); 2]> for i32 {
    fn compared(self, column: ColumnTree, op: Op) -> FilterTree {
        FilterTree::Field(column, FieldTest::Compare(op, self.into_value()))
    }
}

macro_rules! comparisons {
    ($($name:ident = $op:ident, $relation:literal;)*) => {$(
        #[doc = concat!("The field ", $relation, " a value, or another column.")]
        pub fn $name<How>(self, other: impl Operand<E, T, How>) -> Filter<E> {
            Filter::of(other.compared(self.tree, Op::$op))
        }
    )*};
}

impl<E, T: FieldType> Column<E, T> {
    comparisons! {
        eq = Eq, "equals";
        ne = Ne, "is null, or differs from";
        lt = Lt, "is below";
        lte = Lte, "is at most";
        gt = Gt, "is above";
        gte = Gte, "is at least";
    }

    /// The field equals one of the values, of which there may be 1,000.
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<T>>) -> Filter<E> {
        self.test(FieldTest::In(values.into_iter().map(|value| value.into().into_value()).collect()))
    }
}

impl<E> Column<E, String> {
    /// The text has this in it, in any case.
    pub fn contains(self, text: impl Into<String>) -> Filter<E> {
        self.test(FieldTest::Text(Match::Anywhere, text.into().into_value()))
    }

    /// The text starts with this, in any case.
    pub fn starts_with(self, text: impl Into<String>) -> Filter<E> {
        self.test(FieldTest::Text(Match::Start, text.into().into_value()))
    }

    /// The text ends with this, in any case.
    pub fn ends_with(self, text: impl Into<String>) -> Filter<E> {
        self.test(FieldTest::Text(Match::End, text.into().into_value()))
    }
}

impl<E> Filter<E> {
    /// Passes every record.
    pub fn all() -> Self {
        Self::of(FilterTree::All(Vec::new()))
    }

    /// A filter in the callers' query language. It is checked when it runs.
    pub fn from_json(json: Json) -> Self {
        Self::of(FilterTree::Json(json))
    }

    /// Both hold.
    pub fn and(self, other: Self) -> Self {
        Self::of(FilterTree::All(match self.tree {
            FilterTree::All(parts) => parts.into_iter().chain([other.tree]).collect(),
            tree => vec![tree, other.tree],
        }))
    }

    /// At least one holds.
    pub fn or(self, other: Self) -> Self {
        Self::of(FilterTree::Any(match self.tree {
            FilterTree::Any(parts) => parts.into_iter().chain([other.tree]).collect(),
            tree => vec![tree, other.tree],
        }))
    }

    pub(super) fn of(tree: FilterTree) -> Self {
        Self { tree, entity: PhantomData }
    }
}

impl<E> ops::Not for Filter<E> {
    type Output = Self;
    fn not(self) -> Self {
        Self::of(FilterTree::Not(self.tree.into()))
    }
}

impl<E> Clone for Filter<E> {
    fn clone(&self) -> Self {
        Self::of(self.tree.clone())
    }
}

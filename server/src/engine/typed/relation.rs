//! Typed relations, through which filters and sort keys reach other records.

use std::marker::PhantomData;

use super::{
    entity::Entity,
    filter::{Column, Filter},
};
use crate::sql::{ColumnTree, FilterTree, Function, Link};

/// The way from a record of `E` to the record of `R` that it refers to, such as `Invoice::CUSTOMER`.
///
/// Each reference has one, under its relation's name in capitals.
///
/// ```
/// # use onefold::{Membership, Tenant, prelude::*};
/// # async fn example(cx: &Cx) -> Result<()> {
/// let of_ada = cx.find(Membership::USER.has(User::NAME.eq("Ada"))).await?;
/// let by_email = cx.find(Filter::all()).sort(Membership::USER.field(User::EMAIL).asc()).await?;
/// # Ok(()) }
/// ```
pub struct Relation<E, R> {
    name: &'static str,
    types: PhantomData<fn() -> (E, R)>,
}

/// The records of `R` that refer to a record of `E`. [`Relation::inverse`] gives them.
///
/// ```
/// # use onefold::{Membership, prelude::*};
/// # async fn example(cx: &Cx) -> Result<()> {
/// let memberships = || Membership::USER.inverse();
/// let busy: Vec<User> = cx.find(memberships().count().gt(3)).await?;
/// let owners = cx.find(memberships().filter(Membership::ROLE.eq("owner")).exists()).await?;
/// # Ok(()) }
/// ```
pub struct Related<E, R> {
    link: Link,
    filter: Filter<R>,
    entity: PhantomData<fn() -> E>,
}

impl<E, R> Relation<E, R> {
    #[doc(hidden)]
    pub const fn named(name: &'static str) -> Self {
        Self { name, types: PhantomData }
    }

    /// The related record is there, and passes the filter.
    pub fn has(self, filter: Filter<R>) -> Filter<E> {
        Filter::of(FilterTree::Some(Link::Forth(self.name), filter.tree.into()))
    }

    /// A value of the related record.
    pub fn field<T>(self, column: Column<R, T>) -> Column<E, T> {
        Column::of(ColumnTree::Beyond(Link::Forth(self.name), column.tree.into()))
    }

    /// The same relation, from its far end.
    pub fn inverse(self) -> Related<R, E>
    where
        E: Entity,
    {
        Related { link: Link::Back(E::__NAME, self.name), filter: Filter::all(), entity: PhantomData }
    }
}

impl<E, R> Related<E, R> {
    /// Only those that pass the filter.
    pub fn filter(self, filter: Filter<R>) -> Self {
        Self { filter: self.filter.and(filter), ..self }
    }

    /// There is at least one.
    pub fn exists(self) -> Filter<E> {
        Filter::of(FilterTree::Some(self.link, self.filter.tree.into()))
    }

    /// How many there are.
    pub fn count(self) -> Column<E, i64> {
        self.measure(Function::Count, None)
    }

    /// The sum of their values, which is 0 where there are none.
    pub fn sum<T>(self, column: Column<R, T>) -> Column<E, T> {
        self.measure(Function::Sum, Some(column.tree))
    }

    /// The average of their values.
    pub fn avg<T>(self, column: Column<R, T>) -> Column<E, f64> {
        self.measure(Function::Avg, Some(column.tree))
    }

    /// The least of their values.
    pub fn min<T>(self, column: Column<R, T>) -> Column<E, T> {
        self.measure(Function::Min, Some(column.tree))
    }

    /// The greatest of their values.
    pub fn max<T>(self, column: Column<R, T>) -> Column<E, T> {
        self.measure(Function::Max, Some(column.tree))
    }

    fn measure<T>(self, function: Function, of: Option<ColumnTree>) -> Column<E, T> {
        Column::of(ColumnTree::Over(self.link, function, of.map(Box::new), self.filter.tree.into()))
    }
}

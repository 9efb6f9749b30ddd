//! Typed statements on the runtime's own tables. Each feature declares its tables with [`table!`].

use std::marker::PhantomData;

use sea_orm::{
    QueryResult, Statement, TryGetable, Value as Bound,
    sea_query::{
        DeleteStatement, Expr, ExprTrait, InsertStatement, OnConflict, Order, Query, SelectStatement, UpdateStatement,
    },
};

use super::dialect::Dialect;
use crate::{schema::Result, sql::Sql};

/// Declares a table's columns, as constants of a type: `FileRow::size`. The migrations make the table.
macro_rules! table {
    ($(#[$doc:meta])* $row:ident = $table:expr, { $($column:ident: $type:ty $(| $null:ident)?),* $(,)? }) => {
        $(#[$doc])*
        pub struct $row;

        #[allow(non_upper_case_globals)]
        impl $row {
            pub const TABLE: $crate::sql::Table = $table;
            $(pub const $column: $crate::sql::Col<$crate::sql::table!(@read $type $(| $null)?), $type> =
                Self::TABLE.column(stringify!($column));)*
        }
    };
    (@read $type:ty) => { $type };
    (@read $type:ty | null) => { Option<$type> };
}
pub(crate) use table;

#[derive(Clone, Copy)]
pub struct Table {
    pub name: &'static str,
    /// Whether a write to it can change who a token stands for.
    pub decides_access: bool,
}

/// A column that is read and written as `T`, and compared with `V`, which is `T` without its null.
pub struct Col<T, V = T> {
    table: Table,
    pub name: &'static str,
    types: PhantomData<fn() -> (T, V)>,
}

/// A column with its new value.
#[derive(Clone)]
pub struct Assignment {
    pub column: &'static str,
    pub value: Expr,
}

impl Table {
    pub const fn new(name: &'static str) -> Self {
        Self { name, decides_access: false }
    }

    pub const fn of_access(name: &'static str) -> Self {
        Self { name, decides_access: true }
    }

    pub const fn column<T, V>(self, name: &'static str) -> Col<T, V> {
        Col { table: self, name, types: PhantomData }
    }

    pub fn count(self, conds: impl IntoIterator<Item = Expr>) -> Lookup<Col<i64>> {
        Lookup(
            Query::select().expr(Expr::cust("count(*)")).from(self.name).and_where(all_of(conds)).take(),
            PhantomData,
        )
    }

    pub fn insert(self, values: impl IntoIterator<Item = Assignment>) -> Mutation {
        let (columns, values): (Vec<_>, Vec<_>) = values.into_iter().map(|each| (each.column, each.value)).unzip();
        Mutation(
            self,
            Writing::Insert(Query::insert().into_table(self.name).columns(columns).values_panic(values).take()),
        )
    }

    pub fn update(
        self,
        values: impl IntoIterator<Item = Assignment>,
        conds: impl IntoIterator<Item = Expr>,
    ) -> Mutation {
        let values = values.into_iter().map(|each| (each.column, each.value));
        Mutation(self, Writing::Update(Query::update().table(self.name).values(values).and_where(all_of(conds)).take()))
    }

    pub fn delete(self, conds: impl IntoIterator<Item = Expr>) -> Mutation {
        Mutation(self, Writing::Delete(Query::delete().from_table(self.name).and_where(all_of(conds)).take()))
    }
}

fn all_of(conds: impl IntoIterator<Item = Expr>) -> Expr {
    Sql::all(conds.into_iter().collect())
}

macro_rules! comparisons {
    ($($name:ident),*) => {$(
        pub fn $name(&self, value: impl Into<V>) -> Expr {
            self.expr().$name(Expr::val(value.into()))
        }
    )*};
}

impl<T: Into<Bound>, V: Into<Bound>> Col<T, V> {
    comparisons!(eq, ne, lt, lte, gt, gte);

    pub fn expr(&self) -> Expr {
        Expr::col((self.table.name, self.name))
    }

    /// With the value in the statement's text, as a partial index needs it.
    pub fn is(&self, value: impl Into<V>) -> Expr {
        self.expr().eq(Expr::Constant(value.into().into()))
    }

    pub fn is_in(&self, values: impl IntoIterator<Item = impl Into<V>>) -> Expr {
        self.expr().is_in(values.into_iter().map(|value| Expr::val(value.into())))
    }

    pub fn is_among<U>(&self, found: Lookup<Col<U, V>>) -> Expr {
        self.expr().in_subquery(found.0)
    }

    pub fn equals<U: Into<Bound>>(&self, other: Col<U, V>) -> Expr {
        self.expr().eq(other.expr())
    }

    pub fn set(&self, value: impl Into<T>) -> Assignment {
        self.set_to(Expr::val(value.into()))
    }

    pub fn set_to(&self, value: impl Into<Expr>) -> Assignment {
        Assignment { column: self.name, value: value.into() }
    }

    /// The column as a left join gives it.
    pub fn or_null(&self) -> Col<Option<V>, V> {
        self.table.column(self.name)
    }

    /// Its value in a row, by its name.
    pub fn of(&self, row: &QueryResult) -> Result<T>
    where
        T: TryGetable,
    {
        Ok(row.try_get_by(self.name)?)
    }
}

impl<V: Into<Bound>> Col<Option<V>, V>
where
    Option<V>: Into<Bound>,
{
    pub fn is_null(&self) -> Expr {
        self.expr().is_null()
    }

    pub fn is_set(&self) -> Expr {
        self.expr().is_not_null()
    }
}

impl Col<bool> {
    pub fn is_false(&self) -> Expr {
        self.expr().not()
    }
}

impl Col<i64> {
    pub fn add(&self, more: i64) -> Assignment {
        self.set_to(self.expr().add(more))
    }
}

/// A column, or a tuple of columns.
pub trait Projection {
    type Row: Send;

    fn columns(&self) -> Vec<(&'static str, &'static str)>;

    fn read(row: &QueryResult, at: usize) -> Result<Self::Row>;
}

impl<T: TryGetable + Send, V> Projection for Col<T, V> {
    type Row = T;

    fn columns(&self) -> Vec<(&'static str, &'static str)> {
        vec![(self.table.name, self.name)]
    }

    fn read(row: &QueryResult, at: usize) -> Result<T> {
        Ok(row.try_get_by_index(at)?)
    }
}

macro_rules! projections {
    ($first:ident) => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: Projection, $($rest: Projection),*> Projection for ($first, $($rest),*) {
            type Row = ($first::Row, $($rest::Row),*);

            fn columns(&self) -> Vec<(&'static str, &'static str)> {
                let ($first, $($rest),*) = self;
                [$first.columns(), $($rest.columns()),*].concat()
            }

            fn read(row: &QueryResult, mut at: usize) -> Result<Self::Row> {
                Ok(($first::read(row, at)?, $({ at += 1; $rest::read(row, at)? }),*))
            }
        }
        projections!($($rest)*);
    };
}
projections!(A B C D E F G H I J K L);

/// A `SELECT` that gives rows of `P`.
pub struct Lookup<P>(pub SelectStatement, PhantomData<fn() -> P>);

/// From the table of the first column.
pub fn lookup<P: Projection>(projection: P, conds: impl IntoIterator<Item = Expr>) -> Lookup<P> {
    let columns = projection.columns();
    Lookup(Query::select().from(columns[0].0).columns(columns).and_where(all_of(conds)).take(), PhantomData)
}

impl<P> Lookup<P> {
    pub fn join(mut self, table: Table, on: Expr) -> Self {
        self.0.inner_join(table.name, on);
        self
    }

    pub fn left_join(mut self, table: Table, on: Expr) -> Self {
        self.0.left_join(table.name, on);
        self
    }

    pub fn ascending<T, V>(self, by: Col<T, V>) -> Self {
        self.ordered(by, Order::Asc)
    }

    pub fn descending<T, V>(self, by: Col<T, V>) -> Self {
        self.ordered(by, Order::Desc)
    }

    fn ordered<T, V>(mut self, by: Col<T, V>, order: Order) -> Self {
        self.0.order_by((by.table.name, by.name), order);
        self
    }

    pub fn limit(mut self, most: usize) -> Self {
        self.0.limit(most as u64);
        self
    }

    pub fn finds_none(self) -> Expr {
        Expr::exists(self.0).not()
    }
}

/// An `INSERT`, an `UPDATE` or a `DELETE`.
pub struct Mutation(pub Table, Writing);

enum Writing {
    Insert(InsertStatement),
    Update(UpdateStatement),
    Delete(DeleteStatement),
}

impl Mutation {
    fn on_conflict(mut self, conflict: &OnConflict) -> Self {
        if let Writing::Insert(insert) = &mut self.1 {
            insert.on_conflict(conflict.clone());
        }
        self
    }

    /// For an insert whose row may be there.
    pub fn or_ignore(self) -> Self {
        self.on_conflict(OnConflict::new().do_nothing())
    }

    /// For an insert: updates the row that has the same `key` instead, if it passes `conds`.
    pub fn or_update(
        self,
        key: impl Projection,
        values: impl IntoIterator<Item = Assignment>,
        conds: impl IntoIterator<Item = Expr>,
    ) -> Self {
        let mut conflict = OnConflict::columns(key.columns().into_iter().map(|(_, name)| name));
        self.on_conflict(
            conflict.values(values.into_iter().map(|each| (each.column, each.value))).action_and_where(all_of(conds)),
        )
    }

    pub fn returning(mut self, projection: &impl Projection) -> Self {
        let columns = Query::returning().columns(projection.columns().into_iter().map(|(_, name)| name));
        match &mut self.1 {
            Writing::Insert(insert) => _ = insert.returning(columns),
            Writing::Update(update) => _ = update.returning(columns),
            Writing::Delete(delete) => _ = delete.returning(columns),
        }
        self
    }

    pub fn built(&self, dialect: Dialect) -> Statement {
        match &self.1 {
            Writing::Insert(insert) => dialect.build(insert),
            Writing::Update(update) => dialect.build(update),
            Writing::Delete(delete) => dialect.build(delete),
        }
    }
}

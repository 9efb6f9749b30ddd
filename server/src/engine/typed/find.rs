//! A typed query.

use std::future::IntoFuture;

use futures_util::future::BoxFuture;

use super::{
    cx::{entity_of, for_code},
    entity::{Entity, from_record},
    filter::{Column, Filter, Sort},
};
use crate::{
    engine::{Work, count_records, fetch_rows, hold_read},
    schema::{Error, FieldType, Result, Value, too_large},
    sql::{ColumnTree, Cond, Order, Row, Select},
};

/// A query that [`Cx::find`](crate::Cx::find) started.
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let disabled = || cx.find(User::DISABLED.eq(true));
/// let ten: Vec<User> = disabled().sort(User::EMAIL.asc()).limit(10).await?;
/// let (first, count) = (disabled().first().await?, disabled().count().await?);
/// # Ok(()) }
/// ```
#[must_use = "a query does nothing until it is awaited"]
pub struct Find<'a, E> {
    work: &'a Work,
    filter: Filter<E>,
    sort: Vec<Sort<E>>,
    limit: Option<usize>,
}

impl<'a, E: Entity> Find<'a, E> {
    pub(crate) fn new(work: &'a Work, filter: Filter<E>) -> Self {
        Self { work, filter, sort: Vec::new(), limit: None }
    }

    /// Adds a sort key.
    pub fn sort(mut self, key: Sort<E>) -> Self {
        self.sort.push(key);
        self
    }

    /// Keeps the first records only.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// The first record, if there is one.
    pub async fn first(self) -> Result<Option<E>> {
        Ok(self.limit(1).await?.pop())
    }

    /// The number of records that pass the filter.
    pub async fn count(self) -> Result<i64> {
        for_code(self.work, async { count_records(self.work, &self.select(None).await?).await }).await
    }

    /// The records, each with one more value: a computed field, or one of related records.
    pub async fn with<T: FieldType>(self, column: Column<E, T>) -> Result<Vec<(E, Option<T>)>> {
        let rows = self.rows(Some(column.tree)).await?.into_iter().map(|mut row| {
            let value = Option::from_value(row.term_values.pop().unwrap_or(Value::Null)).ok_or_else(too_large)?;
            Ok((from_record(row.record)?, value))
        });
        rows.collect()
    }

    async fn rows(&self, column: Option<ColumnTree>) -> Result<Vec<Row>> {
        for_code(self.work, async { fetch_rows(self.work, &self.select(column).await?).await }).await
    }

    async fn select(&self, column: Option<ColumnTree>) -> Result<Select> {
        let (view, entity) = (self.work.view(), entity_of::<E>(self.work)?);
        let cond = view.typed_filter(entity, &self.filter.tree)?.and(Cond::live(entity));
        let mut select = Select::visible(&view, entity, |_| true, cond.clone());
        select.terms.extend(column.map(|column| view.typed_column(entity, &column)).transpose()?);
        let keys = self.sort.iter().map(|key| match view.typed_column(entity, &key.column)? {
            term if term.kind.is_scalar() => Ok((term, key.descending)),
            _ => Err(Error::field("sort", "A list, JSON or a file has no order.")),
        });
        (select.order, select.limit) = (Some(Order::by(entity, keys.collect::<Result<_>>()?)), self.limit);
        hold_read(self.work, &select, &cond).await.map(|()| select)
    }
}

impl<'a, E: Entity> IntoFuture for Find<'a, E> {
    type Output = Result<Vec<E>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.rows(None).await?.into_iter().map(|row| from_record(row.record)).collect() })
    }
}

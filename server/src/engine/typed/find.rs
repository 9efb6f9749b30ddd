//! A typed query.

use std::future::IntoFuture;

use futures_util::future::BoxFuture;

use super::{
    cx::entity_of,
    entity::{Entity, from_record},
    filter::{Filter, Sort},
};
use crate::{
    engine::{Work, count_records, fetch_records},
    schema::Result,
    sql::{Cond, Select},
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
    sort: Vec<(&'static str, bool)>,
    limit: Option<usize>,
}

impl<'a, E: Entity> Find<'a, E> {
    pub(crate) fn new(work: &'a Work, filter: Filter<E>) -> Self {
        Self { work, filter, sort: Vec::new(), limit: None }
    }

    /// Adds a sort key.
    pub fn sort(mut self, key: Sort<E>) -> Self {
        self.sort.push((key.field, key.descending));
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
        count_records(self.work, &self.select()?).await
    }

    fn select(&self) -> Result<Select> {
        let (view, entity) = (self.work.view(), entity_of::<E>(self.work)?);
        let cond = view.typed_filter(entity, &self.filter.tree)?.and(Cond::live(entity));
        let mut select = Select::visible(&view, entity, |_| true, cond);
        (select.order, select.limit) = (Some(view.order_by(entity, &self.sort)?), self.limit);
        Ok(select)
    }
}

impl<'a, E: Entity> IntoFuture for Find<'a, E> {
    type Output = Result<Vec<E>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { fetch_records(self.work, &self.select()?).await?.into_iter().map(from_record).collect() })
    }
}

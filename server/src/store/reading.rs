//! Runs the statements that give rows. Each row passes the [`meter`].

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::{Stream, TryStreamExt};
use onefold_macros::boxed;
use sea_orm::{DbErr, QueryResult, Statement, StreamTrait, Value};
use tracing::Instrument;

use super::{
    Backend,
    budget::COPIES,
    meter::{self, Meter, Rows},
    session::Session,
};
#[cfg(feature = "postgres")]
use super::{
    postgres::{Postgres, is_closed},
    session::Purpose,
};
use crate::{
    schema::{Error, Result, limits},
    sql::{Columns, Cost, Dialect},
};

/// Rows that PostgreSQL's cursor gives at a time.
const FETCHED: usize = 1_000;

pub type Each<'a> = &'a mut (dyn FnMut(QueryResult) -> Result<()> + Send);

pub type Convert<'a, T> = &'a (dyn Fn(&dyn Columns) -> Result<T> + Sync);

pub fn locked<T>(list: &Mutex<T>) -> MutexGuard<'_, T> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn values(statement: &Statement) -> impl Iterator<Item = &Value> {
    statement.values.iter().flat_map(|values| &values.0)
}

impl Session {
    /// Counts copies that are made of rows against the budget, until the session ends.
    pub fn hold(&self, weight: usize) -> Result<()> {
        meter::add(&self.charge, weight)
    }

    /// As [`Session::hold`], for all that a call holds at once.
    pub fn hold_in_all(&self, weight: usize) -> Result<()> {
        self.charge.raise_to(COPIES * weight.min(limits::READ_BYTES))
    }

    fn meter(&self, rows: Rows) -> Meter<'_> {
        // A migration has neither a time limit nor one of size.
        Meter::new(&self.charge, if self.store.statement_timeout == Duration::MAX { Rows::Scanned } else { rows })
    }

    async fn drain<S: Stream<Item = Result<QueryResult, DbErr>>>(
        &self,
        opening: impl Future<Output = Result<S, DbErr>>,
        mut meter: Meter<'_>,
        extend_deadline: &(dyn Fn() + Sync),
        each: Each<'_>,
    ) -> Result<()> {
        let mut stream = std::pin::pin!(opening.await?);
        while let Some(row) = self.in_time(1, async { Ok(stream.try_next().await?) }).await? {
            meter.count(meter::weight(&row))?;
            each(row)?;
            if meter.rows == Rows::Scanned {
                extend_deadline();
                tokio::task::consume_budget().await;
            }
        }
        Ok(())
    }

    #[boxed]
    async fn read(&self, statement: Statement, cost: Cost, rows: Rows, each: Each<'_>) -> Result<()> {
        self.catch_up_for(&statement).await?;
        let span = self.span(&statement.sql);
        self.stream(statement, cost, rows, each).instrument(span).await
    }

    /// A read outside a transaction. Behind a pooler it needs one all the same, for its time limit.
    #[cfg(feature = "postgres")]
    #[boxed]
    async fn stream_alone(
        &self,
        postgres: &Postgres,
        statement: Statement,
        cost: Cost,
        rows: Rows,
        each: Each<'_>,
    ) -> Result<()> {
        let mut alone = self.store.reader();
        if postgres.has_pooler() {
            let purpose = if cost == Cost::Slight { Purpose::BriefRead } else { Purpose::Read };
            alone = self.store.begin(purpose, Default::default()).await?;
            alone.drain(alone.transaction()?.stream_raw(statement), self.meter(rows), &|| (), each).await?;
            return alone.commit().await;
        }
        let mut may_repeat = true;
        loop {
            let pools = alone.pools.insert(postgres.pools()).clone();
            let each = &mut |row| {
                may_repeat = false;
                each(row)
            };
            match alone.drain(pools.readers.stream_raw(statement.clone()), self.meter(rows), &|| (), each).await {
                Err(error) if is_closed(&error) && std::mem::take(&mut may_repeat) => {}
                outcome => return outcome,
            }
        }
    }

    #[cfg(feature = "postgres")]
    async fn read_openly(
        &self,
        postgres: &Postgres,
        statement: &Statement,
        cost: Cost,
        each: Each<'_>,
    ) -> Option<Result<()>> {
        let pools = (!postgres.has_pooler()).then(|| postgres.pools())?;
        let read =
            pools.open.read(statement, cost, (&pools, self.store.statement_timeout), self.meter(Rows::Kept), each);
        read.instrument(self.unlogged_span(&statement.sql)).await.inspect(|_| tracing::trace!(sql = statement.sql))
    }

    async fn stream(&self, statement: Statement, cost: Cost, rows: Rows, each: Each<'_>) -> Result<()> {
        if statement.values.as_ref().is_some_and(|values| values.0.len() > limits::BOUND_VALUES) {
            return Err(Error::invalid(
                "With your access rules added, this query is too large. Use fewer conditions on relations.",
            ));
        }
        match (&self.transaction, &self.store.backend) {
            #[cfg(feature = "postgres")]
            (Some(transaction), Backend::Postgres(_)) => {
                self.drain(transaction.stream_raw(statement), self.meter(rows), &|| (), each).await
            }
            #[cfg(feature = "postgres")]
            (None, Backend::Postgres(postgres)) => self.stream_alone(postgres, statement, cost, rows, each).await,
            #[cfg(feature = "sqlite")]
            (Some(transaction), Backend::Sqlite(_)) => {
                let (lease, limit) = (
                    self.lease.as_ref().ok_or_else(|| Error::internal("a transaction has no connection"))?,
                    self.store.statement_timeout,
                );
                lease
                    .within(
                        limit,
                        self.drain(transaction.stream_raw(statement), self.meter(rows), &|| lease.allow(limit), each),
                    )
                    .await
            }
            #[cfg(feature = "sqlite")]
            (None, Backend::Sqlite(file)) => {
                let pool = if cost == Cost::Slight { &file.brief_readers } else { &file.readers };
                let (lease, limit) = (pool.lease().await?, self.store.statement_timeout);
                let opening = lease.connection().stream_raw(statement);
                lease.within(limit, self.drain(opening, self.meter(rows), &|| lease.allow(limit), each)).await?;
                lease.settle();
                Ok(())
            }
        }
    }

    async fn collect<T: Send>(
        &self,
        statement: Statement,
        cost: Cost,
        convert: impl Fn(QueryResult) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.read(statement, cost, Rows::Kept, &mut |row| convert(row).map(|row| all.push(row))).await.map(|()| all)
    }

    /// Gives all the rows, under the limits of time and size.
    pub async fn query(&self, statement: Statement) -> Result<Vec<QueryResult>> {
        self.collect(statement, Cost::Unknown, Ok).await
    }

    /// Hands over one row at a time, however many there are. `each` must keep little of them.
    pub async fn scan(
        &self,
        statement: Statement,
        mut each: impl FnMut(QueryResult) -> Result<()> + Send,
    ) -> Result<()> {
        self.read(statement, Cost::Unknown, Rows::Scanned, &mut each).await
    }

    /// As [`Session::scan`], in a transaction, for a whole table: the time limit is for each part of it.
    pub async fn scan_slowly(
        &self,
        mut statement: Statement,
        mut each: impl FnMut(QueryResult) -> Result<()> + Send,
    ) -> Result<()> {
        if self.dialect() == Dialect::Sqlite {
            return self.scan(statement, each).await;
        }
        // A name of its own, since sqlx remembers a statement's columns by its text.
        let cursor = format!("scan_{}", uuid::Uuid::new_v4().simple());
        statement.sql = format!("DECLARE {cursor} NO SCROLL CURSOR FOR {}", statement.sql);
        self.execute(statement).await?;
        let mut count = FETCHED;
        while std::mem::take(&mut count) == FETCHED {
            let fetch = self.statement(&format!("FETCH {FETCHED} FROM {cursor}"), Vec::new());
            self.scan(fetch, |row| each(row).map(|()| count += 1)).await?;
        }
        Ok(())
    }

    /// As [`Session::query`], for records. It takes the short way where it can.
    pub async fn read_records<T: Send>(
        &self,
        statement: Statement,
        cost: Cost,
        convert: Convert<'_, T>,
    ) -> Result<Vec<T>> {
        let is_small = statement.values.as_ref().is_none_or(|values| values.0.len() <= limits::PAGE);
        let quickly = match (&self.store.backend, self.transaction.is_none() && is_small) {
            #[cfg(feature = "sqlite")]
            (Backend::Sqlite(file), true) => {
                let read = self.unlogged_span(&statement.sql).in_scope(|| file.inline.read(&statement, convert));
                read.inspect(|_| tracing::trace!(sql = statement.sql))
                    .map(|(rows, weight)| self.hold(weight).map(|()| rows))
            }
            #[cfg(feature = "postgres")]
            (Backend::Postgres(postgres), true) => {
                let mut all = Vec::new();
                let each = &mut |row| convert(&row).map(|row| all.push(row));
                self.read_openly(postgres, &statement, cost, each).await.map(|read| read.map(|()| all))
            }
            _ => None,
        };
        if let Some(outcome) = quickly {
            return outcome;
        }
        Box::pin(self.collect(statement, cost, |row| convert(&row))).await
    }

    /// As [`Session::query`], for a statement of slight cost.
    #[boxed]
    pub(super) async fn query_briefly(&self, statement: Statement) -> Result<Vec<QueryResult>> {
        #[cfg(feature = "postgres")]
        if let (None, Backend::Postgres(postgres)) = (&self.transaction, &self.store.backend) {
            let mut all = Vec::new();
            let each = &mut |row| {
                all.push(row);
                Ok(())
            };
            if let Some(read) = self.read_openly(postgres, &statement, Cost::Slight, each).await {
                return read.map(|()| all);
            }
        }
        self.collect(statement, Cost::Slight, Ok).await
    }

    /// For SQL on the catalog, or in a migration.
    pub async fn fetch(&self, sql: &str, values: Vec<Value>) -> Result<Vec<QueryResult>> {
        self.query_briefly(self.statement(sql, values)).await
    }

    /// The first row of [`Session::fetch`], as a value or a tuple.
    pub async fn one<T: sea_orm::TryGetableMany>(&self, sql: &str, values: Vec<Value>) -> Result<Option<T>> {
        Ok(self.fetch(sql, values).await?.first().map(QueryResult::try_get_many_by_index).transpose()?)
    }
}

//! Runs statements, each by itself or all in one transaction.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{Stream, StreamExt, TryStreamExt};
use sea_orm::{
    AccessMode, ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbErr, IsolationLevel, QueryResult,
    SqliteTransactionMode, Statement, StatementBuilder, StreamTrait, TransactionOptions, TransactionTrait, Value,
    sea_query::{Expr, ExprTrait, InsertStatement, Query},
};

use super::{
    Backend, Cost, Dialect, Store,
    postgres::Pools,
    quick::Convert,
    sqlite::{File, Lanes, Lease},
};
use crate::{Error, Result, limits};

/// The advisory lock under which replicas take turns to migrate.
const MIGRATION_LOCK: i64 = 0x4F4D << 48;

pub struct Session {
    store: Store,
    /// Dropped before the lease, so that a rollback is queued before the next writer's turn.
    transaction: Option<DatabaseTransaction>,
    lease: Option<Lease>,
    touches_identity: AtomicBool,
}

/// The tables that decide who a token stands for.
const IDENTITY: [&str; 4] = ["onefold_user", "onefold_membership", "onefold_credentials", "onefold_keys"];

impl Store {
    /// A session in which each statement reads by itself.
    pub fn reader(&self) -> Session {
        Session { store: self.clone(), transaction: None, lease: None, touches_identity: false.into() }
    }

    /// A transaction that reads one state of the database.
    pub async fn snapshot(&self) -> Result<Session> {
        let options = match self.dialect() {
            Dialect::Sqlite => TransactionOptions::default(),
            Dialect::Postgres => TransactionOptions {
                isolation_level: Some(IsolationLevel::RepeatableRead),
                access_mode: Some(AccessMode::ReadOnly),
                sqlite_transaction_mode: None,
            },
        };
        self.begin(|file| &file.readers, |pools| &pools.readers, options).await
    }

    /// A transaction that writes. On SQLite it holds the write lock from its start, since a deferred transaction
    /// fails instead of waiting when it has to upgrade.
    pub async fn writer(&self) -> Result<Session> {
        self.begin(|file| &file.writer, |pools| &pools.writers, Self::immediate()).await
    }

    /// For a short write with a deadline. On PostgreSQL it does not queue behind the others.
    pub async fn urgent_writer(&self) -> Result<Session> {
        self.begin(|file| &file.writer, |pools| &pools.urgent_writer, Self::immediate()).await
    }

    /// A transaction that changes the schema, while no other process does, and without a time limit.
    pub async fn migrator(&self) -> Result<Session> {
        let unhurried = Store { statement_timeout: Duration::MAX, ..self.clone() };
        let session = unhurried.begin(|file| &file.migrator, |pools| &pools.writers, Self::immediate()).await?;
        if self.dialect() == Dialect::Postgres {
            session
                .script(&format!("SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"))
                .await?;
        }
        Ok(session)
    }

    /// Runs one write of the runtime's own, in a transaction by itself.
    pub async fn write(&self, sql: &str, values: Vec<Value>) -> Result<u64> {
        let db = self.writer().await?;
        let touched = db.run(sql, values).await?;
        db.commit().await.map(|()| touched)
    }

    fn immediate() -> TransactionOptions {
        TransactionOptions { sqlite_transaction_mode: Some(SqliteTransactionMode::Immediate), ..Default::default() }
    }

    async fn begin(
        &self,
        lanes: fn(&File) -> &Arc<Lanes>,
        pool: fn(&Pools) -> &DatabaseConnection,
        options: TransactionOptions,
    ) -> Result<Session> {
        let (transaction, lease) = match &self.backend {
            Backend::Postgres(pools) => (pool(pools).begin_with_options(options).await?, None),
            Backend::Sqlite(file) => {
                let lease = lanes(file).lease().await?;
                (lease.connection().begin_with_options(options).await?, Some(lease))
            }
        };
        Ok(Session { store: self.clone(), transaction: Some(transaction), lease, touches_identity: false.into() })
    }
}

async fn rows<S: Stream<Item = Result<QueryResult, DbErr>>, T>(
    opening: impl Future<Output = Result<S, DbErr>>,
    mut convert: impl FnMut(QueryResult) -> Result<T>,
) -> Result<Vec<T>> {
    opening.await?.map(|row| convert(row?)).try_collect().await
}

impl Session {
    pub fn dialect(&self) -> Dialect {
        self.store.dialect()
    }

    pub fn transaction(&self) -> Result<&DatabaseTransaction> {
        self.transaction.as_ref().ok_or_else(|| Error::internal("this call has no transaction"))
    }

    pub fn build(&self, statement: &impl StatementBuilder) -> Statement {
        self.dialect().backend().build(statement)
    }

    /// The runtime's own fixed SQL. Both databases take `$1` for a value.
    pub fn statement(&self, sql: &str, values: Vec<Value>) -> Statement {
        Statement::from_sql_and_values(self.dialect().backend(), sql, values)
    }

    /// Runs a statement that gives rows, under the time limit.
    pub async fn query(&self, statement: Statement) -> Result<Vec<QueryResult>> {
        self.query_map(statement, Ok).await
    }

    /// As [`Session::query`], converting each row as it arrives. An error stops the reading.
    pub async fn query_map<T: Send>(
        &self,
        statement: Statement,
        convert: impl FnMut(QueryResult) -> Result<T> + Send,
    ) -> Result<Vec<T>> {
        self.query_at(Cost::Unknown, statement, convert).await
    }

    async fn query_at<T: Send>(
        &self,
        cost: Cost,
        statement: Statement,
        convert: impl FnMut(QueryResult) -> Result<T> + Send,
    ) -> Result<Vec<T>> {
        tracing::trace!(sql = statement.sql);
        if statement.values.as_ref().is_some_and(|values| values.0.len() > limits::BOUND_VALUES) {
            return Err(Error::invalid(
                "With your access rules added, this query is too large. Use fewer conditions on relations.",
            ));
        }
        let limit = self.store.statement_timeout;
        match (&self.transaction, &self.lease, &self.store.backend) {
            (Some(transaction), Some(lease), _) => {
                lease.within(limit, rows(transaction.stream_raw(statement), convert)).await
            }
            (Some(transaction), None, _) => rows(transaction.stream_raw(statement), convert).await,
            (None, _, Backend::Postgres(pools)) => rows(pools.readers.stream_raw(statement), convert).await,
            (None, _, Backend::Sqlite(file)) => {
                let lease = if cost == Cost::Slight { &file.brief_readers } else { &file.readers }.lease().await?;
                let rows = lease.within(limit, rows(lease.connection().stream_raw(statement), convert)).await?;
                lease.settle();
                Ok(rows)
            }
        }
    }

    /// As [`Session::query_map`], for records. It takes the short way where it can.
    pub async fn read_records<T: Send>(
        &self,
        statement: Statement,
        cost: Cost,
        convert: Convert<'_, T>,
    ) -> Result<Vec<T>> {
        let is_small = statement.values.as_ref().is_none_or(|values| values.0.len() <= limits::PAGE);
        let quickly = match (&self.store.backend, self.transaction.is_none() && is_small) {
            (Backend::Sqlite(file), true) => file.inline.read(&statement, convert).map(Ok),
            (Backend::Postgres(pools), true) => {
                let mut weight = 0;
                pools.kept.read(&statement, cost, |row| convert(&row, &mut weight)).await
            }
            _ => None,
        };
        if let Some(outcome) = quickly {
            tracing::trace!(sql = statement.sql);
            return outcome;
        }
        let mut weight = 0;
        Box::pin(self.query_at(cost, statement, |row| convert(&row, &mut weight))).await
    }

    fn note_write(&self, statement: &Statement) {
        tracing::trace!(sql = statement.sql);
        if IDENTITY.iter().any(|table| statement.sql.contains(table)) {
            self.touches_identity.store(true, Ordering::Relaxed);
        }
    }

    /// Runs a write, and gives the number of rows that it touched.
    pub async fn execute(&self, statement: Statement) -> Result<u64> {
        self.note_write(&statement);
        Ok(self.transaction()?.execute_raw(statement).await?.rows_affected())
    }

    /// Inserts one row whose integer key the database makes. Gives the key, or `None` where nothing was inserted.
    pub async fn insert_counted(&self, mut insert: InsertStatement, key: &'static str) -> Result<Option<i64>> {
        // On SQLite the key is the rowid, and `RETURNING` would cost a temporary table and a wake-up more.
        if self.dialect() == Dialect::Postgres {
            insert.returning(Query::returning().expr(Expr::col(key).cast_as("bigint")));
        }
        let (statement, transaction) = (self.build(&insert), self.transaction()?);
        self.note_write(&statement);
        Ok(match self.dialect() {
            Dialect::Postgres => {
                transaction.query_all_raw(statement).await?.first().map(|row| row.try_get_by_index(0)).transpose()?
            }
            Dialect::Sqlite => {
                let done = transaction.execute_raw(statement).await?;
                (done.rows_affected() > 0).then(|| done.last_insert_id() as i64)
            }
        })
    }

    /// As [`Session::query`], for the runtime's own fixed SQL.
    pub async fn fetch(&self, sql: &str, values: Vec<Value>) -> Result<Vec<QueryResult>> {
        let statement = self.statement(sql, values);
        if let (None, Backend::Postgres(pools)) = (&self.transaction, &self.store.backend)
            && let Some(outcome) = Box::pin(pools.kept.read(&statement, Cost::Slight, Ok)).await
        {
            tracing::trace!(sql);
            return outcome;
        }
        self.query_at(Cost::Slight, statement, Ok).await
    }

    /// The first row of [`Session::fetch`], as a value or a tuple.
    pub async fn one<T: sea_orm::TryGetableMany>(&self, sql: &str, values: Vec<Value>) -> Result<Option<T>> {
        Ok(self.fetch(sql, values).await?.first().map(QueryResult::try_get_many_by_index).transpose()?)
    }

    /// As [`Session::execute`], for the runtime's own fixed SQL.
    pub async fn run(&self, sql: &str, values: Vec<Value>) -> Result<u64> {
        self.execute(self.statement(sql, values)).await
    }

    /// Runs several statements that take no values.
    pub async fn script(&self, sql: &str) -> Result<()> {
        Ok(self.transaction()?.execute_unprepared(sql).await.map(drop)?)
    }

    pub async fn has_table(&self, name: &str) -> Result<bool> {
        let sql = match self.dialect() {
            Dialect::Sqlite => "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = $1",
            Dialect::Postgres => "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1",
        };
        Ok(!self.fetch(sql, vec![name.into()]).await?.is_empty())
    }

    /// A table with a row that refers to nothing, in a migrator's transaction, where SQLite does not check.
    pub async fn table_with_dangling_reference(&self) -> Result<Option<String>> {
        if self.dialect() == Dialect::Postgres {
            return Ok(None);
        }
        self.one("SELECT \"table\" FROM pragma_foreign_key_check LIMIT 1", Vec::new()).await
    }

    pub async fn commit(self) -> Result<()> {
        self.end(true).await
    }

    /// A failure to roll back loses nothing: the connection is closed, which also ends the transaction.
    pub async fn rollback(self) {
        drop(self.end(false).await);
    }

    async fn end(self, commit: bool) -> Result<()> {
        let outcome = match self.transaction {
            Some(transaction) if commit => transaction.commit().await,
            Some(transaction) => transaction.rollback().await,
            None => Ok(()),
        };
        // Before the next writer's turn, which must see it.
        if commit && self.touches_identity.into_inner() {
            self.store.identity_epoch.fetch_add(1, Ordering::SeqCst);
        }
        outcome?;
        self.lease.map(Lease::settle).unwrap_or_default();
        Ok(())
    }
}

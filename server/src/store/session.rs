//! Opens and ends transactions, and runs the statements that write.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use onefold_macros::boxed;
use sea_orm::{
    AccessMode, ConnectionTrait, DatabaseTransaction, DbErr, IsolationLevel, SqliteTransactionMode, Statement,
    StatementBuilder, TransactionOptions, Value,
};
use tracing::{Instrument, Span};

use super::{Backend, Store, budget::Charge, sets::Waiting};
use crate::{
    schema::{Error, Result, SPANS},
    sql::{Dialect, quoted},
};

/// What a transaction is for, which decides its pool.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Read,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    BriefRead,
    Write,
    WriteRecords,
    UrgentWrite,
    Migrate,
}

pub struct Session {
    pub(super) store: Store,
    /// Dropped before the lease, so that a rollback is queued before the next writer's turn.
    pub(super) transaction: Option<DatabaseTransaction>,
    #[cfg(feature = "sqlite")]
    pub(super) lease: Option<super::sqlite::Lease>,
    #[cfg(feature = "postgres")]
    pub(super) pools: Option<std::sync::Arc<super::postgres::Pools>>,
    pub(super) waiting: Mutex<Waiting>,
    /// The rows that it has written.
    written: AtomicU64,
    pub(super) charge: Charge,
    pub(super) has_announced: AtomicBool,
    touches_identity: AtomicBool,
}

impl Store {
    /// A session in which each statement reads by itself.
    pub fn reader(&self) -> Session {
        Session {
            store: self.clone(),
            transaction: None,
            #[cfg(feature = "sqlite")]
            lease: None,
            #[cfg(feature = "postgres")]
            pools: None,
            waiting: Mutex::default(),
            written: 0.into(),
            charge: self.memory.charge(),
            has_announced: false.into(),
            touches_identity: false.into(),
        }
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
        self.begin(Purpose::Read, options).await
    }

    /// As [`Store::snapshot`], without a time limit.
    pub async fn long_snapshot(&self) -> Result<Session> {
        let session = Store { statement_timeout: Duration::MAX, ..self.clone() }.snapshot().await?;
        if self.dialect() == Dialect::Postgres {
            session.script("SET LOCAL statement_timeout = 0").await?;
        }
        Ok(session)
    }

    /// A transaction that writes. On SQLite it holds the write lock from its start, since a deferred transaction
    /// fails instead of waiting when it has to upgrade.
    pub async fn writer(&self) -> Result<Session> {
        self.begin(Purpose::Write, Self::immediate()).await
    }

    /// As [`Store::writer`], for a unit of work, which may write the tables of others too.
    pub async fn record_writer(&self) -> Result<Session> {
        self.begin(Purpose::WriteRecords, Self::immediate()).await
    }

    /// For a short write with a deadline. On PostgreSQL it does not queue behind the others.
    pub async fn urgent_writer(&self) -> Result<Session> {
        self.begin(Purpose::UrgentWrite, Self::immediate()).await
    }

    /// A transaction that changes the schema, while no other process does, and without a time limit.
    pub async fn migrator(&self) -> Result<Session> {
        let unhurried = Store { statement_timeout: Duration::MAX, ..self.clone() };
        let session = unhurried.begin(Purpose::Migrate, Self::immediate()).await?;
        if self.dialect() == Dialect::Postgres {
            session.lock_migrations().await?;
        }
        Ok(session)
    }

    fn immediate() -> TransactionOptions {
        TransactionOptions { sqlite_transaction_mode: Some(SqliteTransactionMode::Immediate), ..Default::default() }
    }

    #[boxed]
    pub(super) async fn begin(&self, purpose: Purpose, options: TransactionOptions) -> Result<Session> {
        let mut session = self.reader();
        match &self.backend {
            #[cfg(feature = "postgres")]
            Backend::Postgres(postgres) => {
                let begun = postgres.begin(
                    |pools| match purpose {
                        Purpose::Read => &pools.readers,
                        Purpose::BriefRead => &pools.brief_readers,
                        Purpose::Write | Purpose::WriteRecords | Purpose::Migrate => &pools.writers,
                        Purpose::UrgentWrite => &pools.urgent_writer,
                    },
                    options,
                );
                (session.pools, session.transaction) = Some(begun.await?).unzip();
            }
            #[cfg(feature = "sqlite")]
            Backend::Sqlite(file) => {
                let pool = match purpose {
                    Purpose::Read => &file.readers,
                    Purpose::BriefRead => &file.brief_readers,
                    Purpose::Write | Purpose::UrgentWrite => &file.writer,
                    Purpose::WriteRecords => &file.record_writer,
                    Purpose::Migrate => &file.migrator,
                };
                (session.lease, session.transaction) = Some(file.begin(pool, options).await?).unzip();
            }
        }
        Ok(session)
    }
}

impl Session {
    /// A statement's part of a trace. Outside one, as in the polling of the queues, there is none.
    pub(super) fn span(&self, sql: &str) -> Span {
        tracing::trace!(sql);
        self.unlogged_span(sql)
    }

    pub(super) fn unlogged_span(&self, sql: &str) -> Span {
        if !tracing::span_enabled!(target: SPANS, tracing::Level::DEBUG) || Span::current().is_none() {
            return Span::none();
        }
        let system = if self.dialect() == Dialect::Sqlite { "sqlite" } else { "postgresql" };
        tracing::debug_span!(
            target: SPANS, "statement", otel.name = sql.split(' ').next(), otel.kind = "client", db.system.name = system,
            db.query.text = &sql[..sql.floor_char_boundary(2_000)],
        )
    }

    /// Waits for an answer in this transaction for as long as so many statements may take.
    pub(super) async fn in_time<T>(&self, statements: u32, answer: impl Future<Output = Result<T>>) -> Result<T> {
        #[cfg(feature = "postgres")]
        if let Some(pools) = &self.pools {
            let limit = self.store.statement_timeout.saturating_mul(statements);
            return pools.within(limit.saturating_add(super::postgres::GRACE), answer).await;
        }
        let _ = statements;
        answer.await
    }

    /// Takes the error of a write, which may show that the connections are no longer fit for one.
    pub fn after_write(&self, error: Error) -> Error {
        #[cfg(feature = "postgres")]
        if let Some(pools) = &self.pools {
            return pools.after_write(error);
        }
        error
    }

    async fn write<T>(&self, span: Span, answer: impl Future<Output = Result<T, DbErr>>) -> Result<T> {
        self.in_time(1, async { Ok(answer.await?) }).instrument(span).await.map_err(|error| self.after_write(error))
    }

    pub fn dialect(&self) -> Dialect {
        self.store.dialect()
    }

    pub fn transaction(&self) -> Result<&DatabaseTransaction> {
        self.transaction.as_ref().ok_or_else(|| Error::internal("this call has no transaction"))
    }

    pub fn build(&self, statement: &impl StatementBuilder) -> Statement {
        self.dialect().build(statement)
    }

    /// The runtime's own fixed SQL. Both databases take `$1` for a value.
    pub fn statement(&self, sql: &str, values: Vec<Value>) -> Statement {
        Statement::from_sql_and_values(self.dialect().backend(), sql, values)
    }

    /// Says that it may have written many rows by SQL that was not counted.
    pub fn expect_long_commit(&self) {
        self.written.fetch_add(500_000, Ordering::Relaxed);
    }

    /// Says that this transaction may change who a token stands for.
    pub fn changes_access(&self) {
        self.touches_identity.store(true, Ordering::Relaxed);
    }

    /// Runs a write, and gives the number of rows that it touched.
    #[boxed]
    pub async fn execute(&self, statement: Statement) -> Result<u64> {
        self.catch_up_for(&statement).await?;
        self.execute_now(statement).await
    }

    pub(super) async fn execute_now(&self, statement: Statement) -> Result<u64> {
        let done = self.write(self.span(&statement.sql), self.transaction()?.execute_raw(statement)).await?;
        self.written.fetch_add(done.rows_affected(), Ordering::Relaxed);
        Ok(done.rows_affected())
    }

    /// As [`Session::execute`], and with the rows of a statement that `returns` some.
    pub async fn execute_counted(
        &self,
        statement: Statement,
        returns: bool,
    ) -> Result<(u64, Vec<sea_orm::QueryResult>)> {
        if !returns {
            return Ok((self.execute(statement).await?, Vec::new()));
        }
        self.catch_up_for(&statement).await?;
        let rows = self.write(self.span(&statement.sql), self.transaction()?.query_all_raw(statement)).await?;
        Ok((rows.len() as u64, rows))
    }

    /// Inserts one row whose integer key the database makes. Gives the key, or `None` where nothing was inserted.
    pub async fn insert_counted(&self, mut insert: Statement, key: &'static str) -> Result<Option<i64>> {
        self.catch_up_for(&insert).await?;
        if self.dialect() == Dialect::Postgres {
            insert.sql += &format!(" RETURNING CAST({} AS bigint)", quoted(key));
            let rows = self.execute_counted(insert, true).await?.1;
            return Ok(rows.first().map(|row| row.try_get_by_index(0)).transpose()?);
        }
        // On SQLite the key is the rowid, and `RETURNING` would cost a temporary table and a wake-up more.
        let done = self.write(self.span(&insert.sql), self.transaction()?.execute_raw(insert)).await?;
        Ok((done.rows_affected() > 0).then(|| done.last_insert_id() as i64))
    }

    /// As [`Session::execute`], for SQL on the catalog or in a migration.
    pub async fn run(&self, sql: &str, values: Vec<Value>) -> Result<u64> {
        self.execute(self.statement(sql, values)).await
    }

    /// Runs several statements that take no values.
    #[boxed]
    pub async fn script(&self, sql: &str) -> Result<()> {
        self.catch_up().await?;
        self.write(self.span(sql), self.transaction()?.execute_unprepared(sql)).await.map(drop)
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
        self.catch_up().await?;
        self.end(true).await
    }

    /// A failure to roll back loses nothing: the connection is closed, which also ends the transaction.
    pub async fn rollback(self) {
        drop(self.end(false).await);
    }

    #[boxed]
    async fn end(mut self, commit: bool) -> Result<()> {
        // References are checked at the commit, which has no time limit of its own.
        let statements = u32::try_from(*self.written.get_mut() / 10_000 + 1).unwrap_or(u32::MAX);
        let outcome = match self.transaction.take() {
            Some(open) if commit => {
                self.in_time(statements, async { Ok(open.commit().await?) }).instrument(self.span("COMMIT")).await
            }
            // It may have to wait for a statement whose caller has left.
            Some(open) => self.in_time(1, async { Ok(open.rollback().await?) }).await,
            None => Ok(()),
        };
        // Before the next writer's turn, which must see it.
        if commit && self.touches_identity.into_inner() {
            self.store.identity_epoch.fetch_add(1, Ordering::SeqCst);
        }
        outcome?;
        #[cfg(feature = "sqlite")]
        if let Some(lease) = self.lease {
            lease.settle();
        }
        Ok(())
    }
}

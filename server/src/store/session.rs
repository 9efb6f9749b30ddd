//! Opens and ends transactions, and runs the statements that write.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use sea_orm::{
    AccessMode, ConnectionTrait, DatabaseConnection, DatabaseTransaction, IsolationLevel, SqliteTransactionMode,
    Statement, StatementBuilder, TransactionOptions, TransactionTrait, Value,
    sea_query::{Expr, ExprTrait, InsertStatement, Query},
};

use super::{
    Backend, Dialect, Store,
    postgres::Pools,
    sqlite::{File, Lanes, Lease},
};
use crate::{Error, Result, memory::Charge};

pub struct Session {
    pub(super) store: Store,
    /// Dropped before the lease, so that a rollback is queued before the next writer's turn.
    pub(super) transaction: Option<DatabaseTransaction>,
    pub(super) lease: Option<Lease>,
    pub(super) charge: Charge,
    pub(super) has_announced: AtomicBool,
    touches_identity: AtomicBool,
}

/// The tables that decide who a token stands for.
const IDENTITY: [&str; 4] = ["onefold_user", "onefold_membership", "onefold_credentials", "onefold_keys"];

impl Store {
    /// A session in which each statement reads by itself.
    pub fn reader(&self) -> Session {
        Session {
            store: self.clone(),
            transaction: None,
            lease: None,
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
        self.begin(|file| &file.readers, |pools| &pools.readers, options).await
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
            session.lock_migrations().await?;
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
        Ok(Session { transaction: Some(transaction), lease, ..self.reader() })
    }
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

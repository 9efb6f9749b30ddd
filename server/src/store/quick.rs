//! The short way for reads outside a transaction. The statement is the same as on the usual way.
//!
//! sqlx runs SQLite on a thread of its own, and pings PostgreSQL whenever a connection goes back to its pool. Either
//! costs more than a read by key does. Whatever does not go smoothly here is left to the usual way.

use std::{
    cell::Cell,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use rusqlite::{
    OpenFlags,
    config::DbConfig,
    types::{ToSqlOutput, ValueRef},
};
use sea_orm::{
    QueryResult, Statement, Value as Bound,
    sqlx::{self, AssertSqlSafe, Connection as _, PgPool, Postgres, pool::PoolConnection},
};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    errors::classify_driver,
    meter::{self, Meter},
};
use crate::{
    Code, Error, Result,
    memory::text_weight,
    value::{Kind, Value},
};

/// One row of an answer.
pub trait Columns {
    fn value(&self, at: usize, kind: &Kind) -> Result<Value>;
}

pub type Convert<'a, T> = &'a (dyn Fn(&dyn Columns) -> Result<T> + Sync);

impl Columns for QueryResult {
    fn value(&self, at: usize, kind: &Kind) -> Result<Value> {
        Ok(super::read(self, at, kind)?)
    }
}

impl Columns for rusqlite::Row<'_> {
    fn value(&self, at: usize, kind: &Kind) -> Result<Value> {
        let stored = self.get_ref(at)?;
        Ok(match kind {
            _ if stored == ValueRef::Null => Value::Null,
            Kind::Text | Kind::Secret | Kind::Enum(_) => Value::Text(stored.as_str()?.to_owned()),
            Kind::Bool => Value::Bool(stored.as_i64()? != 0),
            Kind::I32 | Kind::I64 | Kind::WideI64 | Kind::Decimal(_) => Value::Int(stored.as_i64()?),
            Kind::F64 => Value::Float(stored.as_f64()?),
            Kind::Uuid => Value::Uuid(uuid::Uuid::from_slice(stored.as_blob()?)?),
            Kind::Date => Value::Date(stored.as_str()?.parse()?),
            Kind::Timestamp => Value::Timestamp(chrono::DateTime::parse_from_rfc3339(stored.as_str()?)?.to_utc()),
            Kind::List(_) | Kind::Json(_) | Kind::File => Value::Json(serde_json::from_str(stored.as_str()?)?),
        })
    }
}

fn locked<T>(list: &Mutex<T>) -> MutexGuard<'_, T> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}

fn values(statement: &Statement) -> impl Iterator<Item = &Bound> {
    statement.values.iter().flat_map(|values| &values.0)
}

/// Reads SQLite on the caller's own thread, for a few milliseconds at most.
pub struct Inline {
    path: PathBuf,
    idle: Mutex<Vec<rusqlite::Connection>>,
}

thread_local!(static STARTED: Cell<Instant> = Cell::new(Instant::now()));

impl Inline {
    const PATIENCE: Duration = Duration::from_millis(5);
    const BYTES: usize = 1 << 20;

    pub fn new(path: PathBuf) -> Self {
        Self { path, idle: Mutex::default() }
    }

    fn connect(&self) -> Result<rusqlite::Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = rusqlite::Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(Duration::ZERO)?;
        connection.set_prepared_statement_cache_capacity(100);
        // Otherwise SQLite plans a statement again whenever its values change.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.progress_handler(100, Some(|| STARTED.get().elapsed() > Self::PATIENCE))?;
        Ok(connection)
    }

    /// As sqlx binds it.
    fn parameter(value: &Bound) -> Option<ToSqlOutput<'_>> {
        Some(match value {
            Bound::Bool(Some(flag)) => (*flag).into(),
            Bound::Int(Some(number)) => (*number).into(),
            Bound::BigInt(Some(number)) => (*number).into(),
            Bound::Double(Some(number)) => (*number).into(),
            Bound::String(Some(text)) => text.as_str().into(),
            Bound::Uuid(Some(id)) => id.as_bytes().as_slice().into(),
            Bound::ChronoDate(Some(day)) => day.to_string().into(),
            Bound::ChronoDateTimeUtc(Some(time)) => time.to_rfc3339().into(),
            _ => return None,
        })
    }

    /// Gives the rows, and their weight.
    pub fn read<T>(&self, statement: &Statement, convert: Convert<'_, T>) -> Option<(Vec<T>, usize)> {
        // One step of a match can take long.
        if statement.sql.contains(" REGEXP ") {
            return None;
        }
        let idle = locked(&self.idle).pop();
        let connection = idle.or_else(|| self.connect().ok())?;
        STARTED.set(Instant::now());
        let read = || {
            let mut prepared = connection.prepare_cached(&statement.sql).ok()?;
            for (at, value) in values(statement).enumerate() {
                prepared.raw_bind_parameter(at + 1, Self::parameter(value)?).ok()?;
            }
            let columns = prepared.column_count();
            let (mut rows, mut converted, mut weight) = (prepared.raw_query(), Vec::new(), 0);
            while let Some(row) = rows.next().ok()? {
                let cell =
                    |at| if let Ok(ValueRef::Text(text)) = row.get_ref(at) { text_weight(text) } else { meter::PLAIN };
                weight += (0..columns).map(cell).sum::<usize>();
                converted.push((weight <= Self::BYTES).then(|| convert(row))?.ok()?);
            }
            Some((converted, weight))
        };
        let rows = read();
        locked(&self.idle).push(connection);
        rows
    }

    pub fn close(&self) {
        locked(&self.idle).clear();
    }
}

/// What a read is likely to cost.
#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    /// A lookup by key, or one of the runtime's own. No other kind of read can hold it up.
    Slight,
    Unknown,
}

/// PostgreSQL connections that stay out of their pool between reads.
pub struct Kept {
    pool: PgPool,
    turns: Arc<Semaphore>,
    /// Fewer than `turns`, so that slow reads never take them all.
    turns_of_unknown_cost: Arc<Semaphore>,
    /// Each with the time at which it was taken from the pool.
    idle: Mutex<Vec<(Instant, PoolConnection<Postgres>)>>,
}

/// A connection in use, with its turns. If the caller leaves, the statement runs on, so they stay taken until it ends.
struct InUse(Option<(PoolConnection<Postgres>, [Option<OwnedSemaphorePermit>; 2])>);

impl Drop for InUse {
    fn drop(&mut self) {
        if let (Some((mut connection, turns)), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async move { drop((connection.ping().await, connection, turns)) });
        }
    }
}

impl Kept {
    /// After this a read of unknown cost goes the usual way, since those before it may be slow.
    const PATIENCE: Duration = Duration::from_millis(25);
    /// Then a connection goes back to the pool, which checks it and ends it when it is old.
    const KEPT: Duration = Duration::from_secs(30);

    pub fn new(pool: PgPool) -> Self {
        let count = pool.options().get_max_connections() as usize;
        let (turns, turns_of_unknown_cost) = (Semaphore::new(count).into(), Semaphore::new(count * 3 / 4).into());
        Self { pool, turns, turns_of_unknown_cost, idle: Mutex::default() }
    }

    pub async fn read<T>(
        &self,
        statement: &Statement,
        cost: Cost,
        mut meter: Meter<'_>,
        mut convert: impl FnMut(QueryResult) -> Result<T>,
    ) -> Option<Result<Vec<T>>> {
        let mut query = sqlx::query(AssertSqlSafe(statement.sql.as_str()));
        for value in values(statement) {
            query = match value {
                Bound::Bool(flag) => query.bind(flag),
                Bound::Int(number) => query.bind(number),
                Bound::BigInt(number) => query.bind(number),
                Bound::Double(number) => query.bind(number),
                Bound::String(text) => query.bind(text.as_deref()),
                Bound::Bytes(bytes) => query.bind(bytes.as_deref()),
                Bound::Uuid(id) => query.bind(id),
                Bound::ChronoDate(day) => query.bind(day),
                Bound::ChronoDateTimeUtc(time) => query.bind(time),
                _ => return None,
            };
        }
        let share = match cost {
            Cost::Slight => None,
            Cost::Unknown => {
                timeout(Self::PATIENCE, self.turns_of_unknown_cost.clone().acquire_owned()).await.ok()?.ok()
            }
        };
        let Ok(turn) = timeout(super::postgres::PATIENCE, self.turns.clone().acquire_owned()).await else {
            return Some(Err(classify_driver(&sqlx::Error::PoolTimedOut)));
        };
        let idle = locked(&self.idle).pop().filter(|(taken, _)| taken.elapsed() < Self::KEPT);
        let was_idle = idle.is_some();
        let read = async {
            let (taken, connection) = match idle {
                Some(kept) => kept,
                None => (Instant::now(), Box::pin(self.pool.acquire()).await.map_err(|error| classify_driver(&error))?),
            };
            let mut in_use = InUse(None);
            let (connection, _) = in_use.0.insert((connection, [share, turn.ok()]));
            let (mut rows, mut converted) = (query.fetch(&mut **connection), Vec::new());
            while let Some(row) = rows.try_next().await.map_err(|error| classify_driver(&error))? {
                let row = row.into();
                meter.count(meter::weight(&row))?;
                converted.push(convert(row)?);
            }
            drop(rows);
            if let Some((connection, _turns)) = in_use.0.take() {
                let mut idle = locked(&self.idle);
                idle.extend((!self.turns.is_closed()).then_some((taken, connection)));
            }
            Ok::<_, Error>(converted)
        };
        match read.await {
            // The database has restarted, and the others are dead too.
            Err(error) if error.code() == Code::Unavailable && was_idle => {
                locked(&self.idle).clear();
                None
            }
            outcome => Some(outcome),
        }
    }

    pub async fn close(&self) {
        // None is kept from now on, since the pool cannot close without them.
        self.turns.close();
        locked(&self.idle).clear();
        self.pool.close().await;
    }
}

//! The short way for reads outside a transaction. The statement is the same as on the usual way.
//!
//! sqlx pings PostgreSQL whenever a connection goes back to its pool, which costs more than a read by key does.
//! Whatever does not go smoothly here is left to the usual way.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use onefold_macros::boxed;
use sea_orm::{
    Statement, Value as Bound,
    sqlx::{self, AssertSqlSafe, Connection as _, PgPool, Postgres, pool::PoolConnection},
};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{GRACE, MOST_WAIT, Pools, is_closed};
use crate::{
    schema::{Result, classify_driver},
    sql::Cost,
    store::{
        meter::{self, Meter},
        reading::{Each, locked, values},
    },
};

/// PostgreSQL connections that stay out of their pool between reads.
pub struct OpenConnections {
    pool: PgPool,
    permits: Arc<Semaphore>,
    /// Fewer than `permits`, so that slow reads never take them all.
    slow_permits: Arc<Semaphore>,
    /// Each with the time at which it was taken from the pool.
    idle: Mutex<Vec<(Instant, PoolConnection<Postgres>)>>,
}

/// A connection in use, with its permits. If the caller leaves, the statement runs on, so they stay taken until it ends.
struct InUse(Option<(PoolConnection<Postgres>, [Option<OwnedSemaphorePermit>; 2])>, Duration);

impl Drop for InUse {
    fn drop(&mut self) {
        let limit = self.1;
        if let (Some((mut connection, permits)), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async move {
                // No statement may take longer, so the link is dead then.
                if timeout(limit.saturating_add(GRACE), connection.ping()).await.is_err() {
                    connection.close_on_drop();
                }
                drop((connection, permits));
            });
        }
    }
}

impl OpenConnections {
    /// After this a read of unknown cost goes the usual way, since those before it may be slow.
    const MOST_WAIT: Duration = Duration::from_millis(25);
    /// Then a connection goes back to the pool, which checks it and ends it when it is old.
    const KEPT: Duration = Duration::from_secs(30);

    pub fn new(pool: PgPool) -> Self {
        let count = pool.options().get_max_connections() as usize;
        let (permits, slow_permits) = (Semaphore::new(count).into(), Semaphore::new(count * 3 / 4).into());
        Self { pool, permits, slow_permits, idle: Mutex::default() }
    }

    #[boxed]
    pub async fn read(
        &self,
        statement: &Statement,
        cost: Cost,
        (pools, limit): (&Pools, Duration),
        mut meter: Meter<'_>,
        each: Each<'_>,
    ) -> Option<Result<()>> {
        let mut query = sqlx::query(AssertSqlSafe(statement.sql.as_str()));
        for value in values(statement) {
            query = match value {
                Bound::Bool(flag) => query.bind(flag),
                Bound::Int(number) => query.bind(number),
                Bound::BigInt(number) => query.bind(number),
                // A `LIMIT`.
                Bound::BigUnsigned(Some(number)) => query.bind(i64::try_from(*number).ok()?),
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
            Cost::Unknown => timeout(Self::MOST_WAIT, self.slow_permits.clone().acquire_owned()).await.ok()?.ok(),
        };
        let Ok(permit) = timeout(MOST_WAIT, self.permits.clone().acquire_owned()).await else {
            return Some(Err(classify_driver(&sqlx::Error::PoolTimedOut)));
        };
        let permit = permit.ok()?;
        let idle = locked(&self.idle).pop().filter(|(taken, _)| taken.elapsed() < Self::KEPT);
        let (taken, connection) = match idle {
            Some(kept) => kept,
            None => match Box::pin(self.pool.acquire()).await.map_err(|error| classify_driver(&error)) {
                Ok(connection) => (Instant::now(), connection),
                Err(error) => return (!is_closed(&error)).then_some(Err(error)),
            },
        };
        let mut has_rows = false;
        let read = async {
            let mut in_use = InUse(None, limit);
            let (connection, _) = in_use.0.insert((connection, [share, Some(permit)]));
            let mut rows = query.fetch(&mut **connection);
            while let Some(row) = rows.try_next().await.map_err(|error| classify_driver(&error))? {
                let row = row.into();
                meter.count(meter::weight(&row))?;
                has_rows = true;
                each(row)?;
            }
            drop(rows);
            if let Some((connection, _permits)) = in_use.0.take() {
                let mut idle = locked(&self.idle);
                idle.extend((!self.permits.is_closed()).then_some((taken, connection)));
            }
            Ok(())
        };
        match pools.within(limit.saturating_add(GRACE), read).await {
            Err(error) if is_closed(&error) && !has_rows => None,
            outcome => Some(outcome),
        }
    }

    pub async fn close(&self) {
        // None is kept from now on, since the pool cannot close without them.
        self.permits.close();
        locked(&self.idle).clear();
        self.pool.close().await;
    }
}

//! PostgreSQL's connections. Once one has failed, all are replaced: after a failover the others are no better.

mod first_look;
mod open;
mod tls;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use first_look::Opening;
use open::OpenConnections;
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, TransactionOptions, TransactionTrait,
    sqlx::{self, postgres::PgPoolOptions},
};
use tls::Relay;
use tokio::time::timeout;

use super::{StoreOptions, reading::locked};
use crate::schema::{Code, Error, Result, Unfit, classify_driver, unavailable};

/// How long a call waits for a connection.
const MOST_WAIT: Duration = Duration::from_secs(10);
/// How long an answer may take beyond the statement's own time limit, before the link counts as dead.
pub const GRACE: Duration = Duration::from_secs(5);
const PING_TIME: Duration = Duration::from_secs(2);
/// Connections are replaced no more often than this, so that a database in trouble is not flooded with new ones.
const LEAST_AGE: Duration = Duration::from_millis(250);

pub struct Postgres {
    opening: Opening,
    connections: u32,
    pools: Mutex<Arc<Pools>>,
    _relay: Option<Relay>,
}

/// Each kind of work has connections of its own, so that a flood of one leaves the others be.
pub struct Pools {
    pub writers: DatabaseConnection,
    pub urgent_writer: DatabaseConnection,
    pub readers: DatabaseConnection,
    /// For reads of slight cost. Without a pooler they take these through `open`.
    pub brief_readers: DatabaseConnection,
    pub open: OpenConnections,
    probe: sqlx::PgPool,
    made: Instant,
    has_failed: Arc<AtomicBool>,
}

fn silent() -> Error {
    unavailable().caused_by("the database did not answer in time")
}

impl Pools {
    fn new(Opening { options, .. }: &Opening, connections: u32) -> Self {
        let has_failed = Arc::<AtomicBool>::default();
        let noted = has_failed.clone();
        // A connection that has lain idle may have outlived its server.
        let pool = PgPoolOptions::new().test_before_acquire(false).before_acquire(move |connection, age| {
            let noted = noted.clone();
            Box::pin(async move {
                let is_doubted = age.idle_for > Duration::from_millis(500) || noted.load(Relaxed);
                if is_doubted && !matches!(timeout(PING_TIME, sqlx::Connection::ping(connection)).await, Ok(Ok(()))) {
                    noted.store(true, Relaxed);
                    return Err(sqlx::Error::PoolClosed);
                }
                Ok(true)
            })
        });
        let pool_of =
            |count, wait| pool.clone().max_connections(count).acquire_timeout(wait).connect_lazy_with(options.clone());
        let share = (connections - 2) * 2 / 7;
        let brief = pool_of(share, MOST_WAIT);
        Self {
            writers: pool_of(connections - 2 - 2 * share, MOST_WAIT).into(),
            urgent_writer: pool_of(1, MOST_WAIT).into(),
            readers: pool_of(share, MOST_WAIT).into(),
            brief_readers: brief.clone().into(),
            open: OpenConnections::new(brief),
            probe: pool_of(1, 2 * PING_TIME),
            made: Instant::now(),
            has_failed,
        }
    }

    /// Waits for an answer from the database, but not for ever.
    pub async fn within<T>(&self, limit: Duration, answer: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = timeout(limit, answer).await;
        if outcome.as_ref().map_or(true, |answer| answer.as_ref().is_err_and(is_closed)) {
            self.has_failed.store(true, Relaxed);
        }
        outcome.unwrap_or_else(|_| Err(silent()))
    }

    /// Takes the error of a transaction that was meant to write.
    pub fn after_write(&self, error: Error) -> Error {
        let Some(unfit) = error.unfit_connection() else { return error };
        self.has_failed.store(true, Relaxed);
        match unfit {
            Unfit::Closed => error,
            Unfit::ReadOnly => {
                Error::new(Code::Unavailable, "The database takes no writes at present. Try again shortly.")
                    .caused_by(error.cause().unwrap_or_default())
            }
        }
    }

    /// Those in use are closed when their work ends.
    async fn close(&self) {
        let others = [&self.readers, &self.urgent_writer, &self.writers].map(DatabaseConnection::close_by_ref);
        let all =
            futures_util::future::join3(self.open.close(), self.probe.close(), futures_util::future::join_all(others));
        drop(timeout(GRACE, all).await);
    }
}

pub fn is_closed(error: &Error) -> bool {
    error.unfit_connection() == Some(Unfit::Closed)
}

/// For work of which nothing has happened where its connection turns out to be closed.
async fn again_if_closed<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    match attempt().await {
        Err(error) if is_closed(&error) => attempt().await,
        outcome => outcome,
    }
}

impl Postgres {
    pub async fn connect(url: &str, wanted: &StoreOptions) -> Result<Self> {
        let (options, _relay) = tls::options(url).await?;
        let opening = timeout(3 * MOST_WAIT, first_look::look(options, wanted)).await.map_err(|_| silent())??;
        let pools = Mutex::new(Pools::new(&opening, wanted.connections).into());
        Ok(Self { opening, connections: wanted.connections, pools, _relay })
    }

    pub fn has_pooler(&self) -> bool {
        self.opening.local_settings.is_some()
    }

    pub fn pools(&self) -> Arc<Pools> {
        let mut pools = locked(&self.pools);
        if pools.has_failed.load(Relaxed) && pools.made.elapsed() > LEAST_AGE {
            let former = std::mem::replace(&mut *pools, Pools::new(&self.opening, self.connections).into());
            tokio::spawn(async move { former.close().await });
        }
        pools.clone()
    }

    pub async fn begin(
        &self,
        pool: impl Fn(&Pools) -> &DatabaseConnection,
        options: TransactionOptions,
    ) -> Result<(Arc<Pools>, DatabaseTransaction)> {
        again_if_closed(|| async {
            let pools = self.pools();
            let begin = async {
                let transaction = pool(&pools).begin_with_options(options).await?;
                if let Some(settings) = &self.opening.local_settings {
                    transaction.execute_unprepared(settings).await?;
                }
                Ok(transaction)
            };
            let transaction = pools.within(MOST_WAIT + PING_TIME, begin).await?;
            Ok((pools, transaction))
        })
        .await
    }

    pub async fn probe(&self, sql: &'static str) -> Result<()> {
        // Statements that are sent together are one transaction.
        let sql = format!("{}{sql}", self.opening.local_settings.as_deref().unwrap_or_default());
        again_if_closed(|| async {
            let pools = self.pools();
            let answer = sqlx::raw_sql(sqlx::AssertSqlSafe(sql.as_str())).execute(&pools.probe);
            pools.within(GRACE, async { answer.await.map(drop).map_err(|error| classify_driver(&error)) }).await
        })
        .await
    }

    pub async fn close(&self) {
        let pools = locked(&self.pools).clone();
        pools.close().await;
    }
}

//! PostgreSQL's connections.

mod open;
mod tls;

use std::time::Duration;

use open::OpenConnections;
use sea_orm::{
    DatabaseConnection,
    sqlx::{self, ConnectOptions, postgres::PgPoolOptions},
};
use tls::Relay;

use super::StoreOptions;
use crate::schema::{Error, Result, classify_driver};

/// How long a call waits for a connection.
const MOST_WAIT: Duration = Duration::from_secs(10);

/// Each kind of work has connections of its own, so that a flood of one leaves the others be.
pub struct Pools {
    pub writers: DatabaseConnection,
    pub urgent_writer: DatabaseConnection,
    pub readers: DatabaseConnection,
    pub open: OpenConnections,
    probe: sqlx::PgPool,
    _relay: Option<Relay>,
}

impl Pools {
    pub async fn probe(&self, sql: &'static str) -> Result<()> {
        sqlx::query(sql).execute(&self.probe).await.map(drop).map_err(|error| classify_driver(&error))
    }

    pub async fn close(&self) {
        self.open.close().await;
        self.probe.close().await;
        for pool in [&self.readers, &self.urgent_writer, &self.writers] {
            drop(pool.close_by_ref().await);
        }
    }
}

pub async fn connect(url: &str, StoreOptions { statement_timeout, connections }: StoreOptions) -> Result<Pools> {
    let (options, _relay) = tls::options(url).await?;
    let options = options.disable_statement_logging();
    // The pool would retry a refused connection until its time-out, and then hide the cause.
    let mut first = options.connect().await.map_err(|error| classify_driver(&error))?;
    let encoding: String = sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut first).await?;
    sqlx::Connection::close(first).await?;
    if encoding != "UTF8" {
        return Err(Error::invalid(format!("The database's encoding is {encoding}; create it with ENCODING 'UTF8'.")));
    }

    // A connection that has lain idle may have outlived its server.
    let pool = PgPoolOptions::new().test_before_acquire(false).before_acquire(|connection, age| {
        Box::pin(async move {
            if age.idle_for > Duration::from_millis(500) {
                sqlx::Connection::ping(connection).await?;
            }
            Ok(true)
        })
    });
    let pool = pool.acquire_timeout(MOST_WAIT).after_connect(move |connection, _| {
        Box::pin(async move {
            // Rules make plans look costly enough to compile, which takes longer than running them.
            let settings = "SELECT set_config('statement_timeout', $1, false), set_config('jit', 'off', false)";
            sqlx::query(settings).bind(statement_timeout.as_millis().to_string()).execute(connection).await.map(drop)
        })
    });
    let pool_of = |count| pool.clone().max_connections(count).connect_lazy_with(options.clone());
    let probe = PgPoolOptions::new().max_connections(1).acquire_timeout(Duration::from_secs(2));
    let share = (connections - 2) * 2 / 7;
    Ok(Pools {
        writers: pool_of(connections - 2 - 2 * share).into(),
        urgent_writer: pool_of(1).into(),
        readers: pool_of(share).into(),
        open: OpenConnections::new(pool_of(share)),
        probe: probe.connect_lazy_with(options.clone()),
        _relay,
    })
}

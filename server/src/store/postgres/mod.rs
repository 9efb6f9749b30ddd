//! PostgreSQL's connections.

mod open;
mod tls;

use std::time::Duration;

use open::OpenConnections;
use sea_orm::{
    DatabaseConnection,
    sqlx::{self, ConnectOptions, PgConnection, postgres::PgPoolOptions},
};
use tls::Relay;

use super::StoreOptions;
use crate::{
    schema::{Error, Result, classify_driver},
    sql::quoted,
};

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

/// Where the role cannot use it, PostgreSQL would put Onefold's tables in the next schema of the path.
async fn make_schema(connection: &mut PgConnection, schema: &str) -> Result<()> {
    let usable = "SELECT (SELECT has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE') FROM pg_namespace \
              WHERE nspname = $1), quote_ident(current_user)";
    let look = async |connection: &mut PgConnection| {
        sqlx::query_as::<_, (Option<bool>, String)>(usable).bind(schema).fetch_one(connection).await
    };
    let (name, mut failure) = (quoted(schema), String::new());
    if look(connection).await?.0.is_none() {
        // Another replica may be making it too.
        let made = sqlx::query(sqlx::AssertSqlSafe(format!("CREATE SCHEMA {name}"))).execute(&mut *connection).await;
        failure.extend(
            made.err().as_ref().and_then(sqlx::Error::as_database_error).map(|error| format!(" ({})", error.message())),
        );
    }
    match look(connection).await? {
        (Some(true), _) => Ok(()),
        (Some(false), role) => Err(Error::invalid(format!(
            "Onefold keeps its own tables in the schema {name}. Run: GRANT USAGE, CREATE ON SCHEMA {name} TO {role};"
        ))),
        (None, role) => Err(Error::invalid(format!(
            "Onefold keeps its own tables in the schema {name}, and cannot make it{failure}. \
Run: CREATE SCHEMA {name} AUTHORIZATION {role};"
        ))),
    }
}

pub async fn connect(
    url: &str,
    StoreOptions { statement_timeout, connections, beside }: &StoreOptions,
) -> Result<Pools> {
    let (statement_timeout, connections) = (*statement_timeout, *connections);
    let (options, _relay) = tls::options(url).await?;
    let options = options.disable_statement_logging();
    // The pool would retry a refused connection until its time-out, and then hide the cause.
    let mut first = options.connect().await.map_err(|error| classify_driver(&error))?;
    let encoding: String = sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut first).await?;
    if encoding != "UTF8" {
        return Err(Error::invalid(format!("The database's encoding is {encoding}; create it with ENCODING 'UTF8'.")));
    }

    let own = beside.as_ref().filter(|beside| !beside.only_looks);
    if let Some(beside) = own {
        make_schema(&mut first, &beside.schema).await?;
    }
    sqlx::Connection::close(first).await?;
    // The others' triggers and operators must still be found.
    let path = own.map(|beside| format!("{},", quoted(&beside.schema))).unwrap_or_default();
    let pool = PgPoolOptions::new().after_connect(move |connection, _| {
        // Rules make plans look costly enough to compile, which takes longer than running them.
        let settings = "SELECT set_config('statement_timeout', $1, false), set_config('jit', 'off', false), \
                set_config('search_path', rtrim($2 || current_setting('search_path'), ','), false)";
        let settings = sqlx::query(settings).bind(statement_timeout.as_millis().to_string()).bind(path.clone());
        Box::pin(async move { settings.execute(connection).await.map(drop) })
    });
    let probe = pool.clone().max_connections(1).acquire_timeout(Duration::from_secs(2));

    // A connection that has lain idle may have outlived its server.
    let pool = pool.test_before_acquire(false).before_acquire(|connection, age| {
        Box::pin(async move {
            if age.idle_for > Duration::from_millis(500) {
                sqlx::Connection::ping(connection).await?;
            }
            Ok(true)
        })
    });
    let pool = pool.acquire_timeout(MOST_WAIT);
    let pool_of = |count| pool.clone().max_connections(count).connect_lazy_with(options.clone());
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

//! Test an application's operations and rules in a few lines, on a real database.
//!
//! The [crate's front page](crate) has an example.

use std::{
    ops::Deref,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use tempfile::TempDir;
use tokio::{net::TcpListener, task::JoinSet};
use url::Url;
use uuid::Uuid;

use super::{
    application::App,
    instance::{Instance, open_store},
    modules::ModuleSettings,
    router::all_routes,
};
pub use crate::modules::mail::Mail;
use crate::{
    app::Client,
    engine::{Requester, Surface},
    modules::{inbox, mail::all_mail},
    schema::{AuthMethod, Caller, Error, Result, secrets},
    sql::{Plan, Schema},
    store::{Beside, KeySource, Store, StoreOptions},
    surfaces::http::{HttpSettings, serve},
};

const MOST_SETTLING: Duration = Duration::from_secs(120);

/// Set it to the URL of a PostgreSQL server, as a user who may create databases, to run tests there.
const SERVER_VARIABLE: &str = "ONEFOLD_TEST_DATABASE_URL";

/// An empty database that is removed when this is dropped: a SQLite file, or a new database on the PostgreSQL server
/// that `ONEFOLD_TEST_DATABASE_URL` names.
///
/// Use it to test the binary itself:
///
/// ```
/// # #[tokio::main] async fn main() -> onefold::Result<()> {
/// let database = onefold::testing::TestDatabase::create().await?;
/// let mut server = std::process::Command::new("target/debug/shop");
/// server.arg("serve").env("ONEFOLD_DATABASE_URL", database.url()).env("ONEFOLD_DATA_DIR", database.folder());
/// # Ok(()) }
/// ```
pub struct TestDatabase {
    url: String,
    /// The server's URL, and the database's name.
    postgres: Option<(String, String)>,
    folder: TempDir,
    secret_key: String,
}

#[cfg(not(feature = "postgres"))]
async fn on_server(_: &str, _: String) -> Result<()> {
    Err(Error::built_without("postgres"))
}

#[cfg(feature = "postgres")]
async fn on_server(server: &str, statement: String) -> Result<()> {
    use sea_orm::sqlx::{self, AssertSqlSafe, Connection, PgConnection, postgres::PgConnectOptions};

    let mut connection =
        PgConnection::connect_with(&server.parse::<PgConnectOptions>()?.extra_float_digits(None)).await?;
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
    Ok(connection.close().await?)
}

impl TestDatabase {
    /// Makes the database.
    pub async fn create() -> Result<Self> {
        let (folder, secret_key) = (tempfile::tempdir()?, secrets::random());
        let Some(server) = std::env::var(SERVER_VARIABLE).ok().filter(|url| !url.is_empty()) else {
            return Ok(Self {
                url: format!("sqlite://{}", folder.path().join("test.db").display()),
                postgres: None,
                folder,
                secret_key,
            });
        };
        let name = format!("onefold_test_{}", Uuid::now_v7().simple());
        on_server(&server, format!("CREATE DATABASE {name}")).await?;
        let mut url = Url::parse(&server)?;
        url.set_path(&name);
        Ok(Self { url: url.into(), postgres: Some((server, name)), folder, secret_key })
    }

    /// A folder that goes with the database. A [`TestApp`] keeps its files in `files` there.
    pub fn folder(&self) -> &std::path::Path {
        self.folder.path()
    }

    pub(crate) fn keys(&self, store: &Store) -> KeySource {
        KeySource::new(vec![self.secret_key.clone()], store, self.folder())
    }

    /// What to give as `ONEFOLD_DATABASE_URL`.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        let Some((server, name)) = self.postgres.take() else { return };
        // A thread of its own, because a test's runtime cannot be blocked on from inside.
        let removal = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(on_server(&server, format!("DROP DATABASE {name} WITH (FORCE)")))
        });
        drop(removal.join());
    }
}

/// An application on a [`TestDatabase`] of its own, served on a loopback port. It is an [`Instance`] too.
///
/// ```
/// use onefold::{Code, prelude::*, testing::TestApp};
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// let app = TestApp::start(App::new("shop", "1.0.0")).await?;
/// let refusal = app.anonymous().call("list_records", json!({"entity": "user"})).await.unwrap_err();
/// assert_eq!(refusal.code(), Code::Unauthenticated);
///
/// // For calls over HTTP.
/// let (url, token) = (app.url(), app.admin().token("tests", "read").await?);
/// # Ok(()) }
/// ```
pub struct TestApp {
    instance: Instance,
    url: String,
    _server: JoinSet<()>,
    database: TestDatabase,
}

impl TestApp {
    /// Applies the application's migrations, and then whatever its declarations have that those lack, so that a test
    /// can run before `cargo xtask gen`.
    pub async fn start(app: App) -> Result<Self> {
        if app.declared.adopts().is_some() {
            return Err(Error::invalid(
                "Its entities have tables that Onefold does not make. Use `TestApp::with_tables`.",
            ));
        }
        Self::on(app, TestDatabase::create().await?, None).await
    }

    /// As [`TestApp::start`], for entities with a `table`. `sql` makes their tables, as a dump of the schema would.
    pub async fn with_tables(app: App, sql: &str) -> Result<Self> {
        let database = TestDatabase::create().await?;
        let store = open_store(database.url(), Default::default()).await?;
        let db = store.migrator().await?;
        db.script(sql).await?;
        db.commit().await?;
        store.close().await;
        let file = database.folder().join("onefold.db");
        Self::on(
            app,
            database,
            Some(Beside { schema: Beside::USUAL_SCHEMA.into(), file, may_write: true, only_looks: false }),
        )
        .await
    }

    async fn on(app: App, database: TestDatabase, beside: Option<Beside>) -> Result<Self> {
        let mut migrations = app.migrations.clone().map_err(Error::invalid)?;
        let mut registry = app.registry(&migrations)?;
        let plan = Plan::new(&migrations, Schema::declared(&registry.entities)).map_err(Error::invalid)?;
        if let Some(refusal) = plan.refusals.first() {
            return Err(Error::invalid(refusal));
        } else if !plan.is_empty() {
            migrations.push(plan.migration(None));
            registry = app.registry(&migrations)?;
        }
        let store = open_store(database.url(), StoreOptions { beside, ..Default::default() }).await?;
        let (site, keys) = (ModuleSettings::in_folder(database.folder())?, database.keys(&store));
        let instance = Instance::open(&app, registry, &migrations, (store, site, keys), "admin@localhost").await?;

        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let settings = HttpSettings::at(url.parse()?);
        let (mut server, bounds) = (JoinSet::new(), settings.bounds());
        server.spawn(serve(listener, all_routes(&instance, app.routes, settings, true)?, bounds, Default::default()));
        server.spawn(instance.engine.clone().work());
        Ok(Self { instance, url, _server: server, database })
    }

    /// The address at which it is served, without a final slash. [`Client::token`](crate::Client::token) gives a way in.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Approves a proposal, as this user would in the console. `get_proposal` then tells how it has ended.
    pub async fn approve(&self, person: &Client, proposal_id: &str) -> Result<()> {
        let caller = person.requester().await?.caller;
        let caller = caller.map(|caller| Caller { proof: AuthMethod::Session, ..Caller::clone(&caller) }.into());
        Box::pin(inbox::approve(&self.instance.engine, &Requester::new(caller, Surface::Console), proposal_id.parse()?))
            .await
    }

    /// Waits until the runs, schedules, webhooks and mail that are due have been dealt with.
    pub async fn settle(&self) -> Result<()> {
        let (engine, started, mut quiet_rounds) = (&self.instance.engine, Instant::now(), 0);
        // One that has just ended may have left work for a module that was asked before.
        while quiet_rounds < 2 {
            quiet_rounds += 1;
            for module in engine.modules() {
                quiet_rounds = if module.is_busy(engine).await? { 0 } else { quiet_rounds };
            }
            if started.elapsed() > MOST_SETTLING {
                return Err(Error::conflict("The background work has not ended in two minutes."));
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// Moves the clock on in one step, as after a downtime, and [settles](TestApp::settle) before and after.
    ///
    /// It is the clock of [`Cx::now`](crate::Cx::now), `created_at`, `updated_at`, runs, schedules and deliveries.
    pub async fn advance(&self, time: chrono::TimeDelta) -> Result<()> {
        self.settle().await?;
        let micros = time.num_microseconds().filter(|micros| *micros >= 0);
        self.instance
            .engine
            .clock_shift
            .fetch_add(micros.ok_or_else(|| Error::invalid("The clock only moves on."))?, Ordering::Relaxed);
        self.settle().await
    }

    /// All the mail so far, oldest first, once it has [settled](TestApp::settle).
    pub async fn mail(&self) -> Result<Vec<Mail>> {
        self.settle().await?;
        all_mail(&self.instance.engine).await
    }

    /// Its database.
    pub fn database(&self) -> &TestDatabase {
        &self.database
    }
}

impl Deref for TestApp {
    type Target = Instance;
    fn deref(&self) -> &Instance {
        &self.instance
    }
}

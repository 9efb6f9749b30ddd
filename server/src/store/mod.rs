//! The databases: connections, transactions, encryption, and migrations applied.

mod budget;
mod catalog;
mod encryption;
mod locks;
mod meta;
mod meter;
mod migrate;
#[cfg(feature = "postgres")]
mod postgres;
mod privileges;

mod reading;
mod session;
mod sets;
#[cfg(feature = "sqlite")]
mod sqlite;
mod tables;
mod words;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use budget::Budget;
pub use budget::{COPIES, Charge};
pub use encryption::{
    Keyring,
    signing_key::SigningKey,
    source::KeySource,
    stored::{self, SecretColumn, TO_WIPE},
};
pub use locks::Lock;
pub use meta::MetaRow;
pub use migrate::{
    apply::{Migrator, replay, status_of},
    copies::{self},
    protection::secret_columns,
};
use onefold_macros::boxed;
pub use privileges::Grantees;
pub use session::Session;
#[cfg(feature = "sqlite")]
pub use sqlite::partial_beside;

use crate::{
    schema::{Error, Result, Verified},
    sql::Dialect,
};

/// Makes a folder that only its owner can enter.
pub fn private_folder(path: &Path) -> std::io::Result<()> {
    let mut folder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path)
}

/// What a process may ask of its database.
#[derive(Clone)]
pub struct StoreOptions {
    pub statement_timeout: Duration,
    /// A query that takes longer is logged.
    pub slow_query: Duration,
    /// To PostgreSQL; at least 10.
    pub connections: u32,
    pub beside: Option<Beside>,
}

/// Says that the database has tables of others, from which Onefold keeps its own apart.
#[derive(Clone)]
pub struct Beside {
    /// Onefold's schema on PostgreSQL.
    pub schema: String,
    /// Onefold's file on SQLite, to which theirs is attached.
    pub file: PathBuf,
    pub may_write: bool,
    /// Whether it is opened only for its catalog, so that no schema is made.
    pub only_looks: bool,
}

impl Beside {
    pub const USUAL_SCHEMA: &str = "onefold";
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            statement_timeout: Duration::from_secs(10),
            slow_query: Duration::from_millis(500),
            connections: 30,
            beside: None,
        }
    }
}

/// A handle on the database, cheap to clone.
#[derive(Clone)]
pub struct Store {
    backend: Backend,
    statement_timeout: Duration,
    pub slow_query: Duration,
    own_schema: Arc<str>,
    /// Grows whenever this process commits a change to users, memberships or credentials.
    identity_epoch: Arc<AtomicU64>,
    pub memory: Arc<Budget>,
}

#[derive(Clone)]
enum Backend {
    #[cfg(feature = "sqlite")]
    Sqlite(Arc<sqlite::SqliteFile>),
    #[cfg(feature = "postgres")]
    Postgres(Arc<postgres::Postgres>),
}

impl Store {
    /// Opens a `postgres://` or `sqlite://` URL, creating a SQLite file that is not there.
    #[boxed]
    pub async fn open(url: &str, options: StoreOptions) -> Result<Self> {
        let backend = match url.split_once(':') {
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => {
                Backend::Postgres(postgres::Postgres::connect(url, &options).await?.into())
            }
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) => {
                let path = Path::new(path.strip_prefix("//").unwrap_or(path));
                Backend::Sqlite(sqlite::SqliteFile::open(path, options.beside.as_ref()).await?.into())
            }
            #[cfg(not(feature = "postgres"))]
            Some(("postgres" | "postgresql", _)) => return Err(Error::built_without("postgres")),
            #[cfg(not(feature = "sqlite"))]
            Some(("sqlite", _)) => return Err(Error::built_without("sqlite")),
            _ => return Err(Error::invalid("It must start with postgres:// or sqlite://.")),
        };
        Ok(Self {
            backend,
            statement_timeout: options.statement_timeout,
            slow_query: options.slow_query,
            own_schema: options.beside.map(|beside| beside.schema.into()).unwrap_or_default(),
            identity_epoch: Arc::default(),
            memory: Arc::default(),
        })
    }

    /// Call before a caller is looked up.
    pub fn verified_now(&self) -> Verified {
        Verified { at: Instant::now(), epoch: self.identity_epoch.load(Ordering::SeqCst) }
    }

    /// A change of rights by another process takes effect within a second. One by this process does at once.
    pub fn is_fresh(&self, verified: Verified) -> bool {
        verified.epoch == self.identity_epoch.load(Ordering::SeqCst) && verified.at.elapsed() < Duration::from_secs(1)
    }

    pub fn dialect(&self) -> Dialect {
        match self.backend {
            #[cfg(feature = "sqlite")]
            Backend::Sqlite(_) => Dialect::Sqlite,
            #[cfg(feature = "postgres")]
            Backend::Postgres(_) => Dialect::Postgres,
        }
    }

    /// Whether the database answers. It does not queue behind calls, so a busy replica stays ready.
    #[boxed]
    pub async fn probe(&self) -> Result<()> {
        const SQL: &str = "SELECT 1 FROM onefold_meta LIMIT 1";
        match &self.backend {
            #[cfg(feature = "sqlite")]
            Backend::Sqlite(_) => self.reader().fetch(SQL, Vec::new()).await.map(drop),
            #[cfg(feature = "postgres")]
            Backend::Postgres(postgres) => postgres.probe(SQL).await,
        }
    }

    /// The database file, where there is one.
    pub fn file(&self) -> Option<&Path> {
        match &self.backend {
            #[cfg(feature = "sqlite")]
            Backend::Sqlite(file) => Some(&file.path),
            #[cfg(feature = "postgres")]
            Backend::Postgres(_) => None,
        }
    }

    /// Writes a consistent copy of a SQLite database, which may be in use.
    #[boxed]
    pub async fn copy_to(&self, destination: &Path) -> Result<()> {
        #[cfg(feature = "sqlite")]
        if let Backend::Sqlite(file) = &self.backend {
            return file.copy_to(destination).await;
        }
        Err(Error::internal("only SQLite has a file to copy"))
    }

    /// Overwrites what is left of old values in SQLite's log, and with `whole` in its free pages. It says whether it
    /// could, which it cannot during a long read.
    #[boxed]
    pub async fn wipe(&self, whole: bool) -> Result<bool> {
        match &self.backend {
            #[cfg(feature = "sqlite")]
            Backend::Sqlite(file) => file.wipe(whole).await,
            #[cfg(feature = "postgres")]
            Backend::Postgres(_) => Ok(true),
        }
    }

    /// Lets SQLite's planner learn the tables' sizes where they have changed much. PostgreSQL does so by itself.
    pub async fn refresh_statistics(&self) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            return Ok(());
        }
        let db = self.writer().await?;
        db.script("PRAGMA main.optimize = 0x10002").await?;
        db.commit().await
    }

    /// Waits for the connections to close, which lets SQLite fold its log into the file.
    #[boxed]
    pub async fn close(&self) {
        match &self.backend {
            #[cfg(feature = "sqlite")]
            Backend::Sqlite(file) => file.close().await,
            #[cfg(feature = "postgres")]
            Backend::Postgres(postgres) => postgres.close().await,
        }
    }
}

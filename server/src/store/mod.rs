//! The databases. Nothing outside this folder, but the migrations' DDL, knows which one is in use.

mod codec;
mod dialect;
mod errors;
mod meta;
mod meter;
mod postgres;
mod privileges;
mod quick;
mod reading;
mod session;
mod sqlite;
mod tls;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

pub use codec::{bind, read};
pub use dialect::{Dialect, Match, quoted};
pub use errors::{classify, out_of_keys, too_large};

pub use privileges::Grantees;
pub use quick::{Columns, Cost};
pub use session::Session;
pub use sqlite::partial_beside;

use crate::{Error, Result, memory::Budget};

/// Makes a folder that only its owner can enter.
pub fn private_folder(path: &Path) -> std::io::Result<()> {
    let mut folder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path)
}

/// What a process may ask of its database.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub statement_timeout: Duration,
    /// To PostgreSQL; at least 10.
    pub connections: u32,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { statement_timeout: Duration::from_secs(10), connections: 30 }
    }
}

/// A handle on the database, cheap to clone.
#[derive(Clone)]
pub struct Store {
    backend: Backend,
    statement_timeout: Duration,
    identity_epoch: Arc<AtomicU64>,
    pub memory: Arc<Budget>,
}

#[derive(Clone)]
enum Backend {
    Sqlite(Arc<sqlite::File>),
    Postgres(Arc<postgres::Pools>),
}

impl Store {
    /// Opens a `postgres://` or `sqlite://` URL, creating a SQLite file that is not there.
    pub async fn open(url: &str, allowance: Allowance) -> Result<Self> {
        let backend = match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => Backend::Postgres(postgres::connect(url, allowance).await?.into()),
            Some(("sqlite", path)) => {
                Backend::Sqlite(Arc::new(sqlite::File::open(Path::new(path.strip_prefix("//").unwrap_or(path))).await?))
            }
            _ => return Err(Error::invalid("It must start with postgres:// or sqlite://.")),
        };
        Ok(Self {
            backend,
            statement_timeout: allowance.statement_timeout,
            identity_epoch: Arc::default(),
            memory: Arc::default(),
        })
    }

    /// Grows whenever this process commits a change to users, memberships or credentials.
    pub fn identity_epoch(&self) -> u64 {
        self.identity_epoch.load(Ordering::SeqCst)
    }

    pub fn dialect(&self) -> Dialect {
        match self.backend {
            Backend::Sqlite(_) => Dialect::Sqlite,
            Backend::Postgres(_) => Dialect::Postgres,
        }
    }

    /// Whether the database answers. It does not queue behind calls, so a busy replica stays ready.
    pub async fn probe(&self) -> Result<()> {
        const SQL: &str = "SELECT 1 FROM onefold_meta LIMIT 1";
        match &self.backend {
            Backend::Sqlite(_) => self.reader().fetch(SQL, Vec::new()).await.map(drop),
            Backend::Postgres(pool) => sea_orm::sqlx::query(SQL)
                .execute(&pool.probe)
                .await
                .map(drop)
                .map_err(|error| errors::classify_driver(&error)),
        }
    }

    /// The database file, where there is one.
    pub fn file(&self) -> Option<&Path> {
        match &self.backend {
            Backend::Sqlite(file) => Some(&file.path),
            Backend::Postgres(_) => None,
        }
    }

    /// Writes a consistent copy of a SQLite database, which may be in use.
    pub async fn copy_to(&self, destination: &Path) -> Result<()> {
        match &self.backend {
            Backend::Sqlite(file) => file.copy_to(destination).await,
            Backend::Postgres(_) => Err(Error::internal("only SQLite has a file to copy")),
        }
    }

    /// Overwrites what is left of old values in SQLite's log, and with `whole` in its free pages. It says whether it
    /// could, which it cannot during a long read.
    pub async fn wipe(&self, whole: bool) -> Result<bool> {
        match &self.backend {
            Backend::Sqlite(file) => file.wipe(whole).await,
            Backend::Postgres(_) => Ok(true),
        }
    }

    /// Lets SQLite's planner learn the tables' sizes where they have changed much. PostgreSQL does so by itself.
    pub async fn refresh_statistics(&self) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            return Ok(());
        }
        let db = self.writer().await?;
        db.script("PRAGMA optimize = 0x10002").await?;
        db.commit().await
    }

    /// Waits for the connections to close, which lets SQLite fold its log into the file.
    pub async fn close(&self) {
        match &self.backend {
            Backend::Sqlite(file) => file.close().await,
            Backend::Postgres(pools) => pools.close().await,
        }
    }
}

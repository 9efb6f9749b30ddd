//! SQLite connections: one writer, several readers, and a deadline on each.

mod inline;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, LazyLock, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use inline::InlineReader;
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, Statement, TransactionOptions,
    TransactionTrait,
    sqlx::{
        self, ConnectOptions,
        sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
    },
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Beside;
use crate::{
    schema::{Code, Error, Result, classify_driver, collation, limits, unavailable},
    sql::ATTACHED,
};

const READERS: usize = 8;
const BRIEF_READERS: usize = 2;
/// How long a call waits for a connection, and a connection for another process's write.
const MOST_WAIT: Duration = Duration::from_secs(30);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

fn millis_from_now(wait: Duration) -> u64 {
    u64::try_from(EPOCH.elapsed().saturating_add(wait).as_millis()).unwrap_or(u64::MAX)
}

pub struct SqliteFile {
    pub path: PathBuf,
    pub writer: Arc<Pool>,
    /// It takes turns with `writer`. Only this one locks an attached file, so that housekeeping holds up no other program.
    pub record_writer: Arc<Pool>,
    pub readers: Arc<Pool>,
    /// For reads of slight cost, so that slow ones do not hold them up.
    pub brief_readers: Arc<Pool>,
    pub inline: InlineReader,
    /// A writer that does not enforce foreign keys, so that a table can be rebuilt without touching its children.
    pub migrator: Arc<Pool>,
}

/// A file with no name yet, in the folder of `destination`.
pub fn partial_beside(destination: &Path) -> Result<tempfile::TempPath> {
    let folder = destination.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let partial = tempfile::Builder::new().suffix(".partial").tempfile_in(folder);
    Ok(partial
        .map_err(|error| Error::invalid(format!("{} cannot be written to: {}.", folder.display(), error.kind())))?
        .into_temp_path())
}

/// Makes a database that is not there. It gets its name only with its header, so an empty file is one that was cut.
fn create(path: &Path) -> Result<()> {
    match path.metadata() {
        Ok(file) if file.len() == 0 => Err(Error::invalid(format!(
            "{} has no bytes, so its records are lost. Remove it, and then restore a backup or start afresh.",
            path.display()
        ))),
        Ok(_) => Ok(()),
        Err(_) => {
            let new = partial_beside(path)?;
            rusqlite::Connection::open(&new)?.pragma_update(None, "journal_mode", "WAL")?;
            match new.persist_noclobber(path) {
                // Another first start has made it.
                Err(failure) if failure.error.kind() != std::io::ErrorKind::AlreadyExists => Err(failure.into()),
                _ => Ok(()),
            }
        }
    }
}

/// The statement that attaches a file of others. Its journal stays as it is, and a missing one is not made.
fn attachment(path: &Path, may_write: bool) -> Result<String> {
    let path = path
        .canonicalize()
        .map_err(|error| Error::invalid(format!("{} cannot be read: {}.", path.display(), error.kind())))?;
    let uri = url::Url::from_file_path(&path).map_err(|()| Error::invalid("Its path is not valid."))?;
    Ok(format!(
        "ATTACH '{}?mode={}' AS {ATTACHED}",
        uri.as_str().replace('\'', "%27"),
        if may_write { "rw" } else { "ro" }
    ))
}

impl SqliteFile {
    pub async fn open(path: &Path, beside: Option<&Beside>) -> Result<Self> {
        let attachment = |may_write| beside.map(|beside| attachment(path, may_write && beside.may_write)).transpose();
        let (attach, to_read) = (attachment(true)?, attachment(false)?);
        let path = beside.map_or(path, |beside| &beside.file);
        create(path)?;
        let pool = |options, count| Pool::new(options, to_read.clone(), count);
        let options = SqliteConnectOptions::new()
            .filename(path)
            .with_regexp()
            .collation(collation::NAME, collation::compare)
            // Rows that wait for their reader are not yet counted, and neither is what SQLite takes to sort long values.
            .row_buffer_size(16)
            .pragma("hard_heap_limit", limits::MEMORY_BYTES.to_string())
            .busy_timeout(MOST_WAIT)
            .synchronous(SqliteSynchronous::Full)
            .disable_statement_logging();
        let writing = options.clone().journal_mode(SqliteJournalMode::Wal);
        // Erased values are overwritten, so that a purge leaves nothing in the file.
        let writing = writing.pragma("secure_delete", "ON").pragma("cache_size", "-16384");
        // A checkpoint copies a page once, however often it was written since the last.
        let writing = writing.pragma("wal_autocheckpoint", "4000");
        let reading = options.pragma("query_only", "ON");
        let writer = Pool::new(writing.clone(), None, 1);
        let record_writer = match attach {
            None => writer.clone(),
            attach => Arc::new(Pool {
                options: writing.clone(),
                attach,
                permits: writer.permits.clone(),
                idle: Mutex::default(),
            }),
        };
        let file = Self {
            path: path.to_owned(),
            inline: InlineReader::new(path.to_owned(), to_read.clone()),
            writer,
            record_writer,
            readers: pool(reading.clone(), READERS),
            brief_readers: pool(reading, BRIEF_READERS),
            migrator: pool(writing.foreign_keys(false), 1),
        };
        // Switching a restored file to WAL does not wait for other processes that are doing the same.
        let started = Instant::now();
        loop {
            match file.record_writer.lease().await {
                Ok(lease) => break lease.settle(),
                Err(error) if error.code() == Code::Unavailable && started.elapsed() < MOST_WAIT / 10 => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(file)
    }

    /// A write waits on for as long as the one before it fills the log, as a large import does, from whichever process.
    pub async fn begin(&self, pool: &Arc<Pool>, options: TransactionOptions) -> Result<(Lease, DatabaseTransaction)> {
        let first = Instant::now();
        loop {
            let started = Instant::now();
            let begin = async {
                let lease = pool.lease().await?;
                let transaction = lease.connection().begin_with_options(options).await?;
                Ok((lease, transaction))
            };
            let outcome = begin.await;
            let has_waited =
                outcome.is_err() && options.sqlite_transaction_mode.is_some() && started.elapsed() >= MOST_WAIT;
            if !(has_waited && first.elapsed() < limits::LARGE_CHANGE_WAIT && self.is_being_written()) {
                return outcome;
            }
        }
    }

    fn is_being_written(&self) -> bool {
        let mut log = self.path.canonicalize().unwrap_or_default().into_os_string();
        log.push("-wal");
        let written = std::fs::metadata(log).and_then(|log| log.modified());
        written.is_ok_and(|time| time.elapsed().unwrap_or_default() < MOST_WAIT / 2)
    }

    pub async fn copy_to(&self, destination: &Path) -> Result<()> {
        // A connection of its own, so that the copy can be taken while this process holds the write lock.
        let lease = Pool::new(self.writer.options.clone(), None, 1).lease().await?;
        // The copy gets its name only when it is whole.
        let partial = partial_beside(destination)?;
        let name = partial.to_str().ok_or_else(|| Error::invalid("The path must be UTF-8."))?;
        lease
            .connection()
            .execute_raw(Statement::from_sql_and_values(DbBackend::Sqlite, "VACUUM INTO ?", [name.into()]))
            .await?;
        std::fs::File::options().write(true).open(&partial)?.sync_all()?;
        partial.persist(destination)?;
        Ok(lease.connection().close_by_ref().await?)
    }

    pub async fn wipe(&self, whole: bool) -> Result<bool> {
        let lease = self.writer.lease().await?;
        if whole {
            lease.connection().execute_unprepared("VACUUM").await?;
        }
        let path = self.path.clone();
        // A connection of its own, which waits only briefly for readers, since writers wait meanwhile.
        let checkpoint = tokio::task::spawn_blocking(move || {
            let connection = rusqlite::Connection::open(path)?;
            connection.busy_timeout(Duration::from_secs(2))?;
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))
        });
        let was_busy = checkpoint.await??;
        lease.settle();
        Ok(!was_busy)
    }

    pub async fn close(&self) {
        self.inline.close();
        for pool in [&self.readers, &self.brief_readers, &self.migrator, &self.record_writer, &self.writer] {
            let idle = std::mem::take(&mut *pool.idle.lock().unwrap_or_else(PoisonError::into_inner));
            for connection in idle {
                drop(connection.connection.close().await);
            }
        }
    }
}

/// One connection, with the moment at which its running statement is interrupted.
///
/// SQLite has no statement time-out, and a shared pool does not say which connection runs a statement. So each
/// of these is a pool of one, whose progress handler watches its own deadline.
#[derive(Clone)]
struct Connection {
    connection: DatabaseConnection,
    deadline: Arc<AtomicU64>,
}

/// Connections of one kind, handed out in the order asked for.
pub struct Pool {
    options: SqliteConnectOptions,
    attach: Option<String>,
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    fn new(options: SqliteConnectOptions, attach: Option<String>, count: usize) -> Arc<Self> {
        Arc::new(Self { options, attach, permits: Arc::new(Semaphore::new(count)), idle: Mutex::default() })
    }

    pub async fn lease(self: &Arc<Self>) -> Result<Lease> {
        let permit = tokio::time::timeout(MOST_WAIT, self.permits.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| unavailable().caused_by("no SQLite connection came free"))??;
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let connection = match idle {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        Ok(Lease { connection, pool: self.clone(), settled: AtomicBool::new(false), _permit: permit })
    }

    async fn connect(&self) -> Result<Connection> {
        let deadline = Arc::new(AtomicU64::new(u64::MAX));
        let watched = deadline.clone();
        let pool = SqlitePoolOptions::new().max_connections(1).test_before_acquire(false);
        let pool = pool.idle_timeout(None).max_lifetime(None).after_connect(move |connection, _| {
            let watched = watched.clone();
            Box::pin(async move {
                let in_time = move || millis_from_now(Duration::ZERO) < watched.load(Ordering::Relaxed);
                connection.lock_handle().await?.set_progress_handler(1_000, in_time);
                Ok(())
            })
        });
        let pool = pool.connect_with(self.options.clone()).await.map_err(|error| classify_driver(&error))?;
        // Not above, where a failure would be tried again until the time-out.
        if let Some(attach) = &self.attach {
            sqlx::raw_sql(sqlx::AssertSqlSafe(attach.as_str()))
                .execute(&pool)
                .await
                .map_err(|error| classify_driver(&error))?;
        }
        Ok(Connection { connection: pool.into(), deadline })
    }
}

/// The use of one connection. Unless it is settled, the connection is interrupted and closed when the lease ends: it may still
/// be running a statement for a caller who left, or be in a transaction.
pub struct Lease {
    connection: Connection,
    pool: Arc<Pool>,
    settled: AtomicBool,
    _permit: OwnedSemaphorePermit,
}

impl Lease {
    pub fn connection(&self) -> &DatabaseConnection {
        &self.connection.connection
    }

    /// Lets the statement run for so long from now.
    pub fn allow(&self, limit: Duration) {
        self.connection.deadline.store(millis_from_now(limit), Ordering::Relaxed);
    }

    pub async fn within<T>(&self, limit: Duration, statement: impl Future<Output = T>) -> T {
        self.allow(limit);
        let outcome = statement.await;
        self.connection.deadline.store(u64::MAX, Ordering::Relaxed);
        outcome
    }

    /// Says that nothing is running or open on the connection.
    pub fn settle(self) {
        self.connection.deadline.store(u64::MAX, Ordering::Relaxed);
        self.settled.store(true, Ordering::Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if *self.settled.get_mut() {
            self.pool.idle.lock().unwrap_or_else(PoisonError::into_inner).push(self.connection.clone());
        } else {
            self.connection.deadline.store(0, Ordering::Relaxed);
        }
    }
}

//! The short way for reads outside a transaction. The statement is the same as on the usual way.
//!
//! sqlx runs SQLite on a thread of its own, which costs more than a read by key does. Whatever does not go smoothly
//! here is left to the usual way.

use std::{
    cell::Cell,
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use rusqlite::{
    OpenFlags,
    config::DbConfig,
    types::{ToSqlOutput, ValueRef},
};
use sea_orm::{Statement, Value as Bound};

use crate::{
    schema::{Codec, Error, Result, Value, collation, text_weight},
    sql::Columns,
    store::{
        meter::PLAIN,
        reading::{Convert, locked, values},
    },
};

/// A row, and the weight of all that its statement has given so far.
struct Weighed<'a>(&'a rusqlite::Row<'a>, &'a Cell<usize>);

impl Columns for Weighed<'_> {
    fn value(&self, at: usize, codec: Codec) -> Result<Value> {
        let (stored, weight) = (self.0.get_ref(at)?, self.1);
        weight.update(|sum| {
            sum + if let ValueRef::Text(bytes) | ValueRef::Blob(bytes) = stored { text_weight(bytes) } else { PLAIN }
        });
        if weight.get() > InlineReader::BYTES {
            return Err(Error::too_heavy());
        }
        Ok(match codec {
            _ if stored == ValueRef::Null => Value::Null,
            Codec::Numeric | Codec::Loose => match stored {
                ValueRef::Integer(number) => Value::Int(number),
                ValueRef::Real(number) => Value::Float(number),
                _ => Value::of_bytes(stored.as_bytes()?, matches!(stored, ValueRef::Text(_))),
            }
            .read_as(codec),
            Codec::Text | Codec::Encrypted => Value::Text(stored.as_str()?.to_owned()),
            Codec::Bool => Value::Bool(stored.as_i64()? != 0),
            Codec::Int16 | Codec::Int32 | Codec::Int64 => Value::Int(stored.as_i64()?),
            Codec::Float => Value::Float(stored.as_f64()?),
            Codec::Uuid => Value::Uuid(uuid::Uuid::from_slice(stored.as_blob()?)?),
            Codec::Date => Value::Date(stored.as_str()?.parse()?),
            Codec::Timestamp => Value::Timestamp(chrono::DateTime::parse_from_rfc3339(stored.as_str()?)?.to_utc()),
            Codec::Json => Value::json(serde_json::from_str(stored.as_str()?)?),
        })
    }
}

/// Reads SQLite on the caller's own thread, for a few milliseconds at most. Its connections lack `REGEXP`, of which one
/// step can take long, so a statement with that fails here.
pub struct InlineReader {
    path: PathBuf,
    attach: Option<String>,
    idle: Mutex<Vec<rusqlite::Connection>>,
}

thread_local!(static STARTED: Cell<Instant> = Cell::new(Instant::now()));

impl InlineReader {
    const MOST_WAIT: Duration = Duration::from_millis(5);
    const BYTES: usize = 1 << 20;

    pub fn new(path: PathBuf, attach: Option<String>) -> Self {
        Self { path, attach, idle: Mutex::default() }
    }

    fn connect(&self) -> Result<rusqlite::Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_URI;
        let mut connection = rusqlite::Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(Duration::ZERO)?;
        self.attach.as_ref().map_or(Ok(()), |attach| connection.execute_batch(attach))?;
        connection.create_collation(collation::NAME, collation::compare)?;
        connection.set_prepared_statement_cache_capacity(100);
        // Otherwise SQLite plans a statement again whenever its values change.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.progress_handler(100, Some(|| STARTED.get().elapsed() > Self::MOST_WAIT))?;
        Ok(connection)
    }

    /// As sqlx binds it.
    fn parameter(value: &Bound) -> Option<ToSqlOutput<'_>> {
        Some(match value {
            Bound::Bool(Some(flag)) => (*flag).into(),
            Bound::SmallInt(Some(number)) => (*number).into(),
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
        let idle = locked(&self.idle).pop();
        let connection = idle.or_else(|| self.connect().ok())?;
        STARTED.set(Instant::now());
        let read = || {
            let mut prepared = connection.prepare_cached(&statement.sql).ok()?;
            for (at, value) in values(statement).enumerate() {
                prepared.raw_bind_parameter(at + 1, Self::parameter(value)?).ok()?;
            }
            let (mut rows, mut converted, weight) = (prepared.raw_query(), Vec::new(), Cell::new(0));
            while let Some(row) = rows.next().ok()? {
                converted.push(convert(&Weighed(row, &weight)).ok()?);
            }
            Some((converted, weight.get()))
        };
        let rows = read();
        locked(&self.idle).push(connection);
        rows
    }

    pub fn close(&self) {
        locked(&self.idle).clear();
    }
}

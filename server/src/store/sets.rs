//! Writes that wait, so that many rows go in one statement. Any statement that names their table sends them first, so
//! nothing that reads can tell.

use std::collections::VecDeque;

use onefold_macros::boxed;
use sea_orm::{Statement, Value};

use super::{reading::locked, session::Session};
use crate::{
    schema::{Error, Result, limits},
    sql::{Dialect, RowWrite, WriteKind, quoted},
};

/// Bytes of text, and kinds of write, after which they are sent.
const MOST_BYTES: usize = 1 << 20;
const MOST_SETS: usize = 32;

#[derive(Default)]
pub struct Waiting {
    sets: Vec<(RowWrite, Vec<Value>)>,
    bytes: usize,
    /// Generated keys that are this transaction's to give, by table.
    keys: Vec<(&'static str, VecDeque<i64>)>,
}

impl Session {
    /// For a write that is known to take effect, and does not depend on the order of those that wait.
    pub async fn write_later(&self, write: &RowWrite, row: impl IntoIterator<Item = Value>) -> Result<()> {
        let is_full = {
            let Waiting { sets, bytes, .. } = &mut *locked(&self.waiting);
            let at = sets.iter().position(|(known, _)| known == write).unwrap_or_else(|| {
                sets.push((write.clone(), Vec::new()));
                sets.len() - 1
            });
            let (values, width) = (&mut sets[at].1, write.columns.len());
            values.extend(row.into_iter().inspect(|value| {
                if let Value::String(Some(text)) = value {
                    *bytes += text.len();
                }
            }));
            values.len() + width > limits::BOUND_VALUES.min(limits::SET * width)
                || *bytes > MOST_BYTES
                || sets.len() > MOST_SETS
        };
        if is_full { self.catch_up().await } else { Ok(()) }
    }

    pub(super) async fn catch_up_for(&self, statement: &Statement) -> Result<()> {
        let is_named = locked(&self.waiting).sets.iter().any(|(write, _)| statement.sql.contains(&quoted(write.table)));
        if is_named { self.catch_up().await } else { Ok(()) }
    }

    /// Sends the writes that wait.
    pub async fn catch_up(&self) -> Result<()> {
        let sets = {
            let waiting = &mut *locked(&self.waiting);
            waiting.bytes = 0;
            std::mem::take(&mut waiting.sets)
        };
        if sets.is_empty() { Ok(()) } else { self.send(sets).await.map_err(Error::of_set) }
    }

    #[boxed]
    async fn send(&self, sets: Vec<(RowWrite, Vec<Value>)>) -> Result<()> {
        for (write, values) in sets {
            let rows = (values.len() / write.columns.len()) as u64;
            if self.execute_now(write.statement(self.dialect(), values)).await? != rows {
                // Another writer has taken a value since it was found free. The next attempt names it.
                return Err(match write.kind {
                    WriteKind::InsertIfFree => Error::conflict("It clashes with another record.").lost_race(),
                    _ => Error::internal(format!("a row of {} was not as it had been read", write.table)),
                });
            }
        }
        Ok(())
    }

    /// Takes the next generated keys of a table, for rows that are yet to be sent. On SQLite they hold only while no row
    /// is inserted with another.
    #[boxed]
    pub async fn reserve_keys(&self, table: &'static str, column: &str, count: usize) -> Result<()> {
        let keys = match self.dialect() {
            Dialect::Postgres => {
                let sql = "SELECT nextval((SELECT pg_get_serial_sequence(quote_ident($1), $2)::regclass)) \
                    FROM generate_series(1, $3)";
                let rows = self.fetch(sql, vec![table.into(), column.into(), (count as i64).into()]).await?;
                rows.iter().map(|row| row.try_get_by_index(0)).collect::<Result<_, _>>()?
            }
            Dialect::Sqlite => {
                let sql = format!(
                    "SELECT max(coalesce((SELECT seq FROM sqlite_sequence WHERE name = $1), 0), coalesce(max({}), 0)) FROM {}",
                    quoted(column),
                    quoted(table)
                );
                let last: i64 = self.one(&sql, vec![table.into()]).await?.unwrap_or_default();
                (1..=count as i64).map(|next| last.saturating_add(next)).collect()
            }
        };
        self.release_keys(Some(table));
        locked(&self.waiting).keys.push((table, keys));
        Ok(())
    }

    pub fn reserved_key(&self, table: &str) -> Option<i64> {
        locked(&self.waiting).keys.iter_mut().find(|(known, _)| *known == table)?.1.pop_front()
    }

    /// Those of one table, or all.
    pub fn release_keys(&self, table: Option<&str>) {
        locked(&self.waiting).keys.retain(|(known, _)| table.is_some_and(|table| table != *known));
    }
}

//! Weighs each row as it leaves the database, against the limit of a statement and the process's budget.

use sea_orm::{QueryResult, sqlx::Row};

use super::budget::{COPIES, Charge};
use crate::schema::{Error, Result, limits, text_weight};

/// The weight of a number, a time or a null.
pub const PLAIN: usize = 8;

pub fn weight(row: &QueryResult) -> usize {
    #[cfg(feature = "postgres")]
    if let Some(row) = row.try_as_pg_row() {
        let cell = |at| row.try_get_raw(at).ok()?.as_bytes().ok().map(text_weight);
        return (0..row.len()).map(|at| cell(at).unwrap_or(PLAIN)).sum();
    }
    #[cfg(feature = "sqlite")]
    if let Some(row) = row.try_as_sqlite_row() {
        use sea_orm::sqlx::{TypeInfo, ValueRef};
        let cell = |at| {
            let is_sized = row
                .try_get_raw(at)
                .is_ok_and(|value| matches!(value.type_info().name(), "TEXT" | "BLOB") && !value.is_null());
            is_sized.then(|| row.try_get_unchecked(at).ok().map(text_weight)).flatten()
        };
        return (0..row.len()).map(|at| cell(at).unwrap_or(PLAIN)).sum();
    }
    0
}

/// What a statement's reader does with the rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Kept,
    /// Each is dropped before the next comes, so there may be any number.
    Scanned,
}

pub struct Meter<'a> {
    /// The session's.
    charge: &'a Charge,
    pub rows: Rows,
    total: usize,
}

impl<'a> Meter<'a> {
    pub fn new(charge: &'a Charge, rows: Rows) -> Self {
        Self { charge, rows, total: 0 }
    }

    /// A first row always passes the limit, so that any record can be read by itself.
    pub fn count(&mut self, weight: usize) -> Result<()> {
        if self.rows == Rows::Scanned {
            return self.charge.raise_to(COPIES * weight);
        } else if self.total > 0 && self.total + weight > limits::READ_BYTES {
            return Err(Error::too_heavy());
        }
        self.total += weight;
        add(self.charge, weight)
    }
}

/// A session does not know when its rows are dropped, so they add up, as far as one statement may read.
pub fn add(charge: &Charge, weight: usize) -> Result<()> {
    charge.raise_to((charge.bytes() + COPIES * weight).min(COPIES * limits::READ_BYTES.max(weight)))
}

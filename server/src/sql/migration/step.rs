//! A migration's SQL, as the steps that it is applied in. Some comments in it are steps of their own.

use crate::schema::{Error, Result};

/// A comment that makes the `SELECT` on the next line a check: the migration fails, naming them, if it gives ids.
pub const CHECK: &str = "-- check: ";

/// A comment that refills the lower-case copy of `table.column`.
pub const FOLD: &str = "-- fold: ";

/// A comment that makes the JSON in `table.column` fit its shape, or fails naming the records where it cannot.
pub const FIT: &str = "-- fit: ";

pub enum MigrationStep<'a> {
    Sql(String),
    /// Fails where `select` gives any ids, and says that they are `wrong`.
    Check {
        wrong: &'a str,
        select: &'a str,
    },
    Fold {
        table: &'a str,
        column: &'a str,
    },
    Fit {
        table: &'a str,
        column: &'a str,
        removed: Vec<&'a str>,
    },
}

impl<'a> MigrationStep<'a> {
    pub fn parse_all(sql: &'a str) -> Result<Vec<Self>> {
        let place = |text: &'a str| {
            text.trim()
                .split_once('.')
                .ok_or_else(|| Error::invalid("Write the place of a fold or a fit as `table.column`."))
        };
        let (mut steps, mut lines) = (Vec::new(), sql.lines());
        while let Some(line) = lines.next() {
            if let Some(wrong) = line.strip_prefix(CHECK) {
                steps.push(Self::Check { wrong, select: lines.next().unwrap_or_default() });
            } else if let Some(text) = line.strip_prefix(FOLD) {
                steps.push(place(text).map(|(table, column)| Self::Fold { table, column })?);
            } else if let Some(text) = line.strip_prefix(FIT) {
                let (text, removed) = text.split_once(" without ").unwrap_or((text, ""));
                let removed = removed.split(',').map(str::trim).collect();
                steps.push(place(text).map(|(table, column)| Self::Fit { table, column, removed })?);
            } else if let Some(Self::Sql(statements)) = steps.last_mut() {
                statements.extend([line, "\n"]);
            } else {
                steps.push(Self::Sql(format!("{line}\n")));
            }
        }
        Ok(steps)
    }
}

//! The statements that insert, update or delete rows by their values: one row, or a set.

use std::{borrow::Cow, fmt::Write};

use sea_orm::{Statement, Value};

use super::{Dialect, quoted};

/// What is done to each row. A row has a value for each column.
#[derive(Clone, PartialEq)]
pub struct RowWrite {
    pub table: &'static str,
    pub columns: Vec<Cow<'static, str>>,
    pub kind: WriteKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WriteKind {
    /// Into one of the runtime's own tables.
    Insert,
    /// A row that has a taken value is left out.
    InsertIfFree,
    /// So many of the columns, at the end, find the row. The others are set.
    Update(usize),
    /// The columns find the row.
    Delete,
}

fn listed(parts: impl Iterator<Item = String>, between: &str) -> String {
    parts.collect::<Vec<_>>().join(between)
}

/// Adds a value to the text of a PostgreSQL array, and gives the name of its type.
fn add_item(array: &mut String, value: Value) -> &'static str {
    fn plain(array: &mut String, value: Option<impl std::fmt::Display>, name: &'static str) -> &'static str {
        let _ = match value {
            Some(value) => write!(array, "{value},"),
            None => array.write_str("NULL,"),
        };
        name
    }
    match value {
        Value::String(Some(text)) => {
            let mut start = 0;
            array.push('"');
            for (at, _) in text.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'"' | b'\\')) {
                array.extend([&text[std::mem::replace(&mut start, at)..at], "\\"]);
            }
            array.extend([&text[start..], "\","]);
            "text"
        }
        Value::Bool(flag) => plain(array, flag, "boolean"),
        Value::SmallInt(number) => plain(array, number, "smallint"),
        Value::Int(number) => plain(array, number, "integer"),
        Value::BigInt(number) => plain(array, number, "bigint"),
        Value::Double(number) => plain(array, number.map(|number| format!("{number:e}")), "float8"),
        Value::Uuid(id) => plain(array, id, "uuid"),
        Value::ChronoDate(day) => plain(array, day, "date"),
        Value::ChronoDateTimeUtc(time) => plain(array, time.map(|time| time.to_rfc3339()), "timestamptz"),
        // A codec binds no other type.
        _ => plain(array, None::<bool>, "text"),
    }
}

impl RowWrite {
    /// The rows as a table `v` of `column1` and so on. On PostgreSQL its text is the same for any number of them.
    fn rows(&self, dialect: Dialect, values: Vec<Value>) -> (String, Vec<Value>) {
        let width = self.columns.len();
        if dialect == Dialect::Sqlite {
            let row = format!("({}?)", "?,".repeat(width - 1));
            return (format!("VALUES {}", vec![row; values.len() / width].join(",")), values);
        }
        let mut arrays = vec![(String::from("{"), ""); width];
        for (at, value) in values.into_iter().enumerate() {
            let (array, name) = &mut arrays[at % width];
            *name = add_item(array, value);
        }
        let typed = listed(arrays.iter().zip(1..).map(|((_, name), at)| format!("${at}::text::{name}[]")), ",");
        let names = listed((1..=width).map(|at| format!("column{at}")), ",");
        let arrays = arrays.into_iter().map(|(mut array, _)| {
            array.pop();
            (array + "}").into()
        });
        (format!("SELECT * FROM unnest({typed}) AS v({names})"), arrays.collect())
    }

    /// Takes the values of one row after another.
    pub fn statement(&self, dialect: Dialect, values: Vec<Value>) -> Statement {
        let (table, is_one) = (quoted(self.table), values.len() == self.columns.len());
        let columns = || self.columns.iter().map(|name| quoted(name)).zip(1..);
        let source = |at: usize| match dialect {
            _ if !is_one => format!("v.column{at}"),
            Dialect::Sqlite => "?".into(),
            Dialect::Postgres => format!("${at}"),
        };
        let (rows, values) = match self.kind {
            _ if !is_one => self.rows(dialect, values),
            WriteKind::Insert | WriteKind::InsertIfFree => {
                (format!("VALUES ({})", listed((1..=values.len()).map(source), ",")), values)
            }
            _ => (String::new(), values),
        };
        let matching =
            |skipped| listed(columns().skip(skipped).map(|(name, at)| format!("t.{name} = {}", source(at))), " AND ");
        let names = || listed(columns().map(|(name, _)| name), ",");
        // A set that fails ends its transaction, so SQLite need not keep a copy of each page to take it back by itself.
        // That would override the clauses in a trigger, so it is only for the runtime's own tables, which have none.
        let or = if dialect == Dialect::Sqlite && !is_one { "OR FAIL " } else { "" };
        let sql = match self.kind {
            WriteKind::Insert => format!("INSERT {or}INTO {table} ({}) {rows}", names()),
            WriteKind::InsertIfFree => format!("INSERT INTO {table} ({}) {rows} ON CONFLICT DO NOTHING", names()),
            WriteKind::Update(finding) => {
                let set = self.columns.len() - finding;
                let assigned = listed(columns().take(set).map(|(name, at)| format!("{name} = {}", source(at))), ",");
                let from = if is_one { rows } else { format!(" FROM ({rows}) AS v") };
                format!("UPDATE {table} AS t SET {assigned}{from} WHERE {}", matching(set))
            }
            WriteKind::Delete if is_one => format!("DELETE FROM {table} AS t WHERE {}", matching(0)),
            WriteKind::Delete if dialect == Dialect::Postgres => {
                format!("DELETE FROM {table} AS t USING ({rows}) AS v WHERE {}", matching(0))
            }
            WriteKind::Delete => format!(
                "DELETE FROM {table} WHERE _rowid_ IN (SELECT t._rowid_ FROM ({rows}) AS v CROSS JOIN {table} AS t WHERE {})",
                matching(0)
            ),
        };
        Statement::from_sql_and_values(dialect.backend(), sql, values)
    }
}

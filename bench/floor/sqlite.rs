//! The floor on SQLite: reads on the request's own thread, and one writer with group commit.

use std::{cell::OnceCell, sync::mpsc};

use onefold::{Result, serde_json::to_writer, tokio::sync::oneshot};
use rusqlite::{
    Connection, ToSql, params_from_iter,
    types::{ToSqlOutput, ValueRef},
};

use crate::{Bound, member};

type Write = (&'static str, Vec<Bound>, &'static [&'static str], oneshot::Sender<Vec<u8>>);

pub struct Sqlite {
    path: String,
    writer: mpsc::Sender<Write>,
}

impl ToSql for Bound {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Self::Small(number) => number.to_sql(),
            Self::Int(number) => number.to_sql(),
            Self::Float(number) => number.to_sql(),
            Self::Bool(flag) => flag.to_sql(),
            Self::Text(text) => text.to_sql(),
            Self::Uuid(id) => Ok(id.as_bytes().as_slice().into()),
        }
    }
}

fn run(db: &Connection, sql: &str, values: &[Bound]) -> Result<Vec<u8>> {
    let mut statement = db.prepare_cached(sql)?;
    if statement.column_count() == 0 {
        return Ok(statement.insert(params_from_iter(values))?.to_string().into());
    }
    let names: Vec<_> = statement.column_names().map(str::to_owned).collect();
    let (mut rows, mut out) = (statement.query(params_from_iter(values))?, Vec::with_capacity(512));
    out.push(b'[');
    while let Some(row) = rows.next()? {
        out.extend(if out.len() == 1 { &b"{"[..] } else { b",{" });
        for (at, name) in names.iter().enumerate() {
            member(&mut out, at, name);
            match row.get_ref(at)? {
                ValueRef::Integer(number) => to_writer(&mut out, &number),
                ValueRef::Real(number) => to_writer(&mut out, &number),
                other => to_writer(&mut out, &other.as_str_or_null()?),
            }?;
        }
        out.push(b'}');
    }
    out.push(b']');
    Ok(out)
}

fn write_groups(db: &Connection, writes: &mpsc::Receiver<Write>) -> Result<()> {
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
    for first in writes {
        db.execute_batch("BEGIN IMMEDIATE")?;
        let mut group = Vec::new();
        for (sql, values, then, answer) in [first].into_iter().chain(writes.try_iter()) {
            group.push((run(db, sql, &values)?, answer));
            then.iter().try_for_each(|sql| run(db, sql, &values).map(drop))?;
        }
        db.execute_batch("COMMIT")?;
        group.into_iter().for_each(|(result, answer)| drop(answer.send(result)));
    }
    Ok(())
}

impl Sqlite {
    pub fn open(path: &str) -> Self {
        let ((writer, writes), db) = (mpsc::channel(), Connection::open(path).expect("the database opens"));
        std::thread::spawn(move || write_groups(&db, &writes).expect("the writes succeed"));
        Self { path: path.into(), writer }
    }

    pub fn read(&self, sql: &str, values: &[Bound]) -> Result<Vec<u8>> {
        thread_local!(static READER: OnceCell<Connection> = const { OnceCell::new() });
        READER.with(|reader| {
            run(reader.get_or_init(|| Connection::open(&self.path).expect("the database opens")), sql, values)
        })
    }

    pub async fn write(&self, sql: &'static str, values: Vec<Bound>, then: &'static [&'static str]) -> Result<Vec<u8>> {
        let (answer, stored) = oneshot::channel();
        drop(self.writer.send((sql, values, then, answer)));
        Ok(stored.await?)
    }
}

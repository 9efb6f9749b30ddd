//! A backup's file: the bytes of files in it, and the checksum that shows it whole.

use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use rusqlite::{Connection, OpenFlags, OptionalExtension, params, types::ValueRef};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Contents;
use crate::{
    modules::files::Chunks,
    schema::{Error, Result, collation},
    sql::{DerivedIndex, Dialect, quoted},
};

pub const FILES: &str = "onefold_backup_files";
pub const DROP_OWN_TABLES: &str =
    "DROP TABLE IF EXISTS onefold_backup_files; DROP TABLE IF EXISTS onefold_backup_checksum";
pub const DERIVED: &str = "onefold_indexes";
const PART_BYTES: usize = 1 << 20;

pub struct Archive {
    pub db: Connection,
    path: PathBuf,
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("It is damaged, or is no backup: {why}."))
}

impl Archive {
    pub fn read(path: &Path) -> Result<Self> {
        if !path.is_file() {
            return Err(Error::invalid("There is no such file."));
        }
        let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(damaged)?;
        // A copy from before a migration has its derived indexes.
        db.create_collation(collation::NAME, collation::compare)?;
        Ok(Self { db, path: path.to_owned() })
    }

    /// For a file that has no name yet, so that a failure needs no journal.
    pub fn write(path: &Path) -> Result<Self> {
        let db = Connection::open(path)?;
        db.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; \
             CREATE TABLE IF NOT EXISTS {FILES} (id BLOB NOT NULL, part INTEGER NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (id, part)); \
             DROP TABLE IF EXISTS onefold_backup_checksum"
))?;
        Ok(Self { db, path: path.to_owned() })
    }

    /// The first start makes them again. Without them any SQLite can check the file.
    pub fn drop_derived_indexes(&self) -> Result<()> {
        if self.has(DERIVED)? {
            for name in self.column::<String>(&format!("SELECT name FROM {DERIVED}"))? {
                self.db.execute_batch(&DerivedIndex::drop(Dialect::Sqlite, &name))?;
            }
            self.db.execute_batch(&format!("DELETE FROM {DERIVED}"))?;
        }
        Ok(())
    }

    fn column<T: rusqlite::types::FromSql>(&self, sql: &str) -> rusqlite::Result<Vec<T>> {
        self.db.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
    }

    fn ids(&self, sql: &str) -> Result<Vec<Uuid>> {
        Ok(self.column(sql)?.into_iter().map(Uuid::from_bytes).collect())
    }

    pub fn tables(&self) -> rusqlite::Result<Vec<String>> {
        self.column("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")
    }

    /// A copy that an earlier release made has no files and no checksum.
    fn has(&self, table: &str) -> Result<bool> {
        Ok(self.tables()?.iter().any(|name| name == table))
    }

    pub fn files(&self) -> Result<Vec<Uuid>> {
        if self.has(FILES)? { self.ids(&format!("SELECT id FROM {FILES} WHERE part = 0")) } else { Ok(Vec::new()) }
    }

    pub fn files_to_add(&self) -> Result<Vec<Uuid>> {
        self.ids(&format!("SELECT id FROM onefold_files WHERE ready AND id NOT IN (SELECT id FROM {FILES})"))
    }

    /// The files that a record or a run has, and whose bytes are not here.
    pub fn missing(&self) -> Result<Vec<(Uuid, String)>> {
        let here: std::collections::HashSet<_> = self.files()?.into_iter().collect();
        let mut held = self.db.prepare("SELECT id, name FROM onefold_files WHERE ready AND expires_at IS NULL")?;
        let held = held.query_map([], |row| Ok((Uuid::from_bytes(row.get(0)?), row.get(1)?)))?;
        Ok(held.filter(|file| !file.as_ref().is_ok_and(|(id, _)| here.contains(id))).collect::<Result<_, _>>()?)
    }

    pub fn contents(&self) -> Result<Contents> {
        Ok(Contents {
            files: self.files()?.len(),
            missing: self.missing()?.into_iter().map(|(_, name)| name).collect(),
            has_secrets: !self.column::<String>("SELECT value FROM onefold_meta WHERE name = 'secret_key'")?.is_empty(),
            left_out: Vec::new(),
        })
    }

    pub async fn add_file(&self, id: Uuid, mut chunks: Chunks) -> Result<()> {
        let mut insert =
            self.db.prepare_cached("INSERT INTO onefold_backup_files (id, part, bytes) VALUES (?, ?, ?)")?;
        let (mut part, mut bytes) = (0, Vec::new());
        while let Some(chunk) = chunks.try_next().await? {
            bytes.extend(chunk);
            if bytes.len() >= PART_BYTES {
                insert.execute(params![id.as_bytes(), part, std::mem::take(&mut bytes)])?;
                part += 1;
            }
        }
        insert.execute(params![id.as_bytes(), part, bytes])?;
        Ok(())
    }

    pub fn bytes_of(&self, id: Uuid) -> Result<Chunks> {
        let Self { db, .. } = Self::read(&self.path)?;
        let select = "SELECT bytes FROM onefold_backup_files WHERE id = ? AND part = ?";
        let parts = (0..).map_while(move |part| {
            db.query_row(select, params![id.as_bytes(), part], |row| row.get::<_, Vec<u8>>(0)).optional().transpose()
        });
        Ok(stream::iter(parts).map(|part| Ok(part?.into())).boxed())
    }

    /// Of every value in every table. SQLite's own check sees only the structure.
    fn checksum(&self) -> rusqlite::Result<Vec<u8>> {
        let mut hash = Sha256::new();
        for table in self.tables()?.into_iter().filter(|table| table != "onefold_backup_checksum") {
            let mut select = self.db.prepare(&format!("SELECT * FROM {} NOT INDEXED", quoted(&table)))?;
            let (columns, mut rows) = (select.column_count(), select.query([])?);
            hash.update(&table);
            while let Some(row) = rows.next()? {
                for at in 0..columns {
                    match row.get_ref(at)? {
                        ValueRef::Null => hash.update([0]),
                        ValueRef::Integer(number) => hash.update(number.to_le_bytes()),
                        ValueRef::Real(number) => hash.update(number.to_le_bytes()),
                        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                            [&(bytes.len() as u64).to_le_bytes(), bytes].into_iter().for_each(|part| hash.update(part))
                        }
                    }
                }
            }
        }
        Ok(hash.finalize().to_vec())
    }

    pub fn close(self) -> Result<()> {
        self.db.execute("CREATE TABLE onefold_backup_checksum AS SELECT ? AS sha256", [self.checksum()?])?;
        self.db.close().map_err(|(_, error)| error.into())
    }

    pub fn verify(&self) -> Result<()> {
        let verdict: Vec<String> = self.column("PRAGMA integrity_check(1)").map_err(damaged)?;
        if verdict != ["ok"] {
            return Err(damaged(verdict.concat()));
        } else if !self.has("onefold_migrations")? {
            return Err(damaged("it has none of Onefold's tables"));
        } else if self.has(FILES)?
            && self.column::<Vec<u8>>("SELECT sha256 FROM onefold_backup_checksum").map_err(damaged)?
                != [self.checksum().map_err(damaged)?]
        {
            return Err(damaged("its contents are not those that were written"));
        }
        Ok(())
    }

    pub fn ledger(&self) -> Result<Vec<(String, String, String, String)>> {
        let mut select =
            self.db.prepare("SELECT track, name, checksum, applied_at FROM onefold_migrations ORDER BY name")?;
        Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Without the backup's own tables. The destination is empty, or not there.
    pub fn copy_database_to(&self, destination: &Path) -> Result<()> {
        self.db.execute(
            "VACUUM INTO ?",
            [destination.to_str().ok_or_else(|| Error::invalid("The path must be UTF-8."))?],
        )?;
        let copy = Self { db: Connection::open(destination)?, path: destination.to_owned() };
        copy.drop_derived_indexes()?;
        Ok(copy.db.execute_batch(&format!("{DROP_OWN_TABLES}; VACUUM"))?)
    }
}

//! Applies migrations, each in one transaction, while other replicas wait.

use std::path::PathBuf;

use super::{
    Migration, STORAGE_FORMAT,
    ddl::quoted,
    script::{CHECK, FOLD},
};
use crate::{
    Error, Result,
    store::{Dialect, Session, Store},
};

/// Ids that a failed check names.
const NAMED: usize = 20;

const LEDGER: &str = "CREATE TABLE IF NOT EXISTS onefold_migrations (\
    track text NOT NULL, name text NOT NULL, checksum text NOT NULL, applied_at text NOT NULL, PRIMARY KEY (track, name))";

pub struct Migrator<'a> {
    store: &'a Store,
    /// The runtime's migrations, then the application's, which may refer to its tables.
    tracks: [(&'static str, Vec<Migration>); 2],
}

pub struct Status<'a> {
    pub track: &'static str,
    pub migration: &'a Migration,
    pub applied_at: Option<String>,
}

impl<'a> Migrator<'a> {
    pub fn new(store: &'a Store, application: &[Migration]) -> Self {
        Self { store, tracks: [("runtime", Migration::runtime()), ("application", application.to_vec())] }
    }

    /// Every migration in order. Fails where the database and this binary cannot both be right.
    pub async fn status(&self) -> Result<Vec<Status<'_>>> {
        self.status_in(&self.store.reader()).await
    }

    async fn status_in(&self, db: &Session) -> Result<Vec<Status<'_>>> {
        let mut rows = Vec::new();
        if db.has_table("onefold_migrations").await? {
            rows = db
                .fetch("SELECT track, name, checksum, applied_at FROM onefold_migrations ORDER BY name", Vec::new())
                .await?;
        }
        let applied: Vec<(String, String, String, String)> =
            rows.iter().map(|row| row.try_get_many_by_index()).collect::<Result<_, _>>()?;
        let mut statuses = Vec::new();
        for (track, migrations) in &self.tracks {
            let mut applied = applied.iter().filter(|(applied, ..)| applied == track);
            for migration in migrations {
                let done = applied.next();
                if let Some((_, name, ..)) = done.filter(|(_, name, checksum, _)| {
                    *name != migration.name || *checksum != migration.checksum(db.dialect())
                }) {
                    return Err(Error::conflict(format!(
                        "The {track} migration {name} was edited or replaced after this database applied it. \
                         Restore it from version control, and put the change in a new migration with `cargo xtask gen`."
                    )));
                }
                statuses.push(Status { track, migration, applied_at: done.map(|(.., at)| at.clone()) });
            }
            if let Some((_, name, ..)) = applied.next() {
                return Err(Error::conflict(format!(
                    "The database is newer than this binary: it has the {track} migration {name}. \
                     Run the newer build, or restore the backup from before that migration."
                )));
            }
        }
        Ok(statuses)
    }

    /// Gives the names of the migrations that this process applied.
    pub async fn apply(&self) -> Result<Vec<String>> {
        let mut applied = Vec::new();
        let mut is_backed_up = self.status().await?.iter().all(|status| status.applied_at.is_none());
        while self.status().await?.iter().any(|status| status.applied_at.is_none()) {
            let db = self.store.migrator().await?;
            // Another replica may have got there first.
            let Some(Status { track, migration, .. }) =
                self.status_in(&db).await?.into_iter().find(|status| status.applied_at.is_none())
            else {
                db.rollback().await;
                break;
            };
            if !std::mem::replace(&mut is_backed_up, true) {
                self.back_up(track, migration).await?;
            }
            match run(&db, track, migration).await {
                Ok(()) => db.commit().await?,
                Err(error) => {
                    db.rollback().await;
                    let why = error.cause().unwrap_or(error.detail());
                    return Err(Error::conflict(format!(
                        "Migration {} failed, and changed nothing. {why}",
                        migration.name
                    )));
                }
            }
            tracing::info!(track, migration = migration.name, "migrated");
            applied.push(migration.name.clone());
        }
        Ok(applied)
    }

    async fn back_up(&self, track: &str, next: &Migration) -> Result<()> {
        let Some(file) = self.store.file() else { return Ok(()) };
        let number = next.name.split('_').next().unwrap_or_default();
        let backup = PathBuf::from(format!(
            "{}.before-{}{number}",
            file.display(),
            if track == "runtime" { "runtime-" } else { "" }
        ));
        self.store.copy_to(&backup).await?;
        tracing::info!(backup = %backup.display(), "backed up before migrating");
        Ok(())
    }
}

async fn run(db: &Session, track: &str, migration: &Migration) -> Result<()> {
    db.script(LEDGER).await?;
    if db.dialect() == Dialect::Postgres {
        // A table with deferred checks pending cannot be altered.
        db.script("SET CONSTRAINTS ALL IMMEDIATE").await?;
    }
    let mut statements = String::new();
    let mut lines = migration.sql(db.dialect()).lines();
    while let Some(line) = lines.next() {
        let (check, fold) = (line.strip_prefix(CHECK), line.strip_prefix(FOLD));
        if check.or(fold).is_some() {
            db.script(&std::mem::take(&mut statements)).await?;
        }
        match (check, fold) {
            (Some(wrong), _) => run_check(db, wrong, lines.next().unwrap_or_default()).await?,
            (_, Some(column)) => run_fold(db, column).await?,
            _ => statements.extend([line, "\n"]),
        }
    }
    db.script(&statements).await?;
    if let Some(table) = db.table_with_dangling_reference().await? {
        return Err(Error::conflict(format!("It would leave records of {table} that refer to nothing.")));
    }

    let entry = [
        track.into(),
        migration.name.as_str().into(),
        migration.checksum(db.dialect()).into(),
        chrono::Utc::now().to_rfc3339().into(),
    ];
    db.run("INSERT INTO onefold_migrations (track, name, checksum, applied_at) VALUES ($1, $2, $3, $4)", entry.into())
        .await?;
    if track == "runtime" && migration.name.starts_with(&format!("{STORAGE_FORMAT:04}")) {
        let record = "INSERT INTO onefold_meta (name, value) VALUES ('storage_format', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
        db.run(record, vec![STORAGE_FORMAT.to_string().into()]).await?;
    }
    Ok(())
}

async fn run_check(db: &Session, wrong: &str, select: &str) -> Result<()> {
    let rows = db
        .fetch(
            &format!("SELECT * FROM ({}) AS found LIMIT {}", select.trim_end().trim_end_matches(';'), NAMED + 1),
            Vec::new(),
        )
        .await?;
    let ids: Vec<String> = rows.iter().take(NAMED).map(|row| row.try_get_by_index(0)).collect::<Result<_, _>>()?;
    if ids.is_empty() {
        return Ok(());
    }
    let more = if rows.len() > NAMED { " and more" } else { "" };
    Err(Error::conflict(format!(
        "{wrong}: {}{more}. Mend them with the build that is running now, or in a data step.",
        ids.join(", ")
    )))
}

/// SQL folds ASCII, and the few values with other letters are folded here.
async fn run_fold(db: &Session, column: &str) -> Result<()> {
    let (table, column) =
        column.trim().split_once('.').ok_or_else(|| Error::invalid("Write a fold as `-- fold: table.column`."))?;
    let (table, folded, column) = (quoted(table), quoted(&format!("_fold_{column}")), quoted(column));
    let (row, row_type) = if db.dialect() == Dialect::Sqlite { ("_rowid_", "bigint") } else { ("ctid", "tid") };
    db.script(&format!("UPDATE {table} SET {folded} = lower({column})")).await?;
    let beyond_ascii =
        format!("SELECT CAST({row} AS text), {column} FROM {table} WHERE octet_length({column}) <> length({column})");
    for found in db.fetch(&beyond_ascii, Vec::new()).await? {
        let (id, value): (String, String) = found.try_get_many_by_index()?;
        let update = format!("UPDATE {table} SET {folded} = $1 WHERE {row} = CAST($2 AS {row_type})");
        db.run(&update, vec![value.to_lowercase().into(), id.into()]).await?;
    }
    Ok(())
}

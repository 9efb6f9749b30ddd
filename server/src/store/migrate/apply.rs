//! Applies migrations, each in one transaction, while other replicas wait.

use onefold_macros::boxed;

use super::{copies, derived, fit::fit_json, protection};
use crate::{
    schema::{Error, Result, case},
    sql::{Dialect, Migration, MigrationStep, STORAGE_FORMAT, Schema, Table, lookup, quoted, table},
    store::{Keyring, Session, Store},
};

/// Ids that a failed check names.
const NAMED: usize = 20;

const RUNTIME: &str = "runtime";

const LEDGER: &str = "CREATE TABLE IF NOT EXISTS onefold_migrations (\
    track text NOT NULL, name text NOT NULL, checksum text NOT NULL, applied_at text NOT NULL, PRIMARY KEY (track, name))";

table!(MigrationRow = Table::new("onefold_migrations"), { track: String, name: String, checksum: String, applied_at: String });

impl Session {
    /// Whether any migration has been applied.
    pub async fn is_migrated(&self) -> Result<bool> {
        self.has_table(MigrationRow::TABLE.name).await
    }
}

pub struct Migrator<'a> {
    pub(super) store: &'a Store,
    /// They run after the runtime's, whose tables they may refer to.
    pub(super) application: &'a [Migration],
}

pub struct Status<'a> {
    pub track: &'static str,
    pub migration: &'a Migration,
    pub applied_at: Option<String>,
}

impl<'a> Migrator<'a> {
    pub fn new(store: &'a Store, application: &'a [Migration]) -> Self {
        Self { store, application }
    }

    /// Every migration in order. Fails where the database and this binary cannot both be right.
    pub async fn status(&self) -> Result<Vec<Status<'_>>> {
        self.status_in(&self.store.reader()).await
    }

    pub async fn status_in(&self, db: &Session) -> Result<Vec<Status<'_>>> {
        let columns = (MigrationRow::track, MigrationRow::name, MigrationRow::checksum, MigrationRow::applied_at);
        let mut applied = Vec::new();
        if db.is_migrated().await? {
            applied = db.all(lookup(columns, []).ascending(MigrationRow::name)).await?;
        }
        status_of(self.application, &applied, db.dialect())
    }

    /// The application's tables as the database has them now.
    pub async fn schema_in(&self, db: &Session) -> Result<Schema> {
        let statuses = self.status_in(db).await?;
        let applied = statuses.iter().filter(|status| status.track != RUNTIME && status.applied_at.is_some()).count();
        Schema::after(&self.application[..applied]).map_err(Error::invalid)
    }

    /// Gives the names of the migrations that this process applied.
    #[boxed]
    pub async fn apply(&self, keyring: &Keyring) -> Result<Vec<String>> {
        let is_new = self.status().await?.iter().all(|status| status.applied_at.is_none());
        self.apply_each(keyring, |_| true, !is_new).await
    }

    /// For a copy, which stays at the application's migration that it has.
    pub(super) async fn apply_runtime(&self, keyring: &Keyring) -> Result<()> {
        self.apply_each(keyring, |track| track == RUNTIME, false).await.map(drop)
    }

    async fn apply_each(
        &self,
        keyring: &Keyring,
        wanted: fn(&str) -> bool,
        mut needs_copy: bool,
    ) -> Result<Vec<String>> {
        let (mut applied, is_due) =
            (Vec::new(), |status: &Status<'_>| status.applied_at.is_none() && wanted(status.track));
        while self.status().await?.iter().any(is_due) {
            let db = self.store.migrator().await?;
            // Another replica may have got there first.
            let Some(Status { track, migration, .. }) = self.status_in(&db).await?.into_iter().find(is_due) else {
                db.rollback().await;
                break;
            };
            if std::mem::take(&mut needs_copy) {
                let number = migration.name.split('_').next().unwrap_or_default();
                copies::make(self.store, &format!("{}{number}", if track == RUNTIME { "runtime-" } else { "" }))
                    .await?;
            }
            match self.run_protected(&db, keyring, track, migration).await {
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

    async fn run_protected(&self, db: &Session, keyring: &Keyring, track: &str, migration: &Migration) -> Result<()> {
        let (old, runtime) = (self.schema_in(db).await?, Some(migration).filter(|_| track == RUNTIME));
        let mut new = old.clone();
        db.check_constraints_now().await?;
        if runtime.is_none() {
            new = Schema::after(std::slice::from_ref(migration)).map_err(Error::invalid)?;
            protection::before(db, keyring, migration, [&old, &new]).await?;
        }
        derived::make_way(db, runtime.is_some(), [&old, &new]).await?;
        run(db, track, migration).await?;
        protection::after(db, keyring, runtime, [&old, &new]).await
    }
}

/// Takes a database's ledger: each migration's track, name, checksum and time, in the order of their names.
pub fn status_of<'a>(
    application: &'a [Migration],
    applied: &[(String, String, String, String)],
    dialect: Dialect,
) -> Result<Vec<Status<'a>>> {
    let mut statuses = Vec::new();
    for (track, migrations) in [(RUNTIME, Migration::runtime()), ("application", application)] {
        let mut applied = applied.iter().filter(|(applied, ..)| *applied == track);
        for migration in migrations {
            let done = applied.next();
            if let Some((_, name, ..)) = done
                .filter(|(_, name, checksum, _)| *name != migration.name || *checksum != migration.checksum(dialect))
            {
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

/// Makes in an empty database the tables of one that has these migrations.
pub async fn replay(db: &Session, statuses: &[Status<'_>]) -> Result<()> {
    for Status { track, migration, .. } in statuses.iter().filter(|status| status.applied_at.is_some()) {
        db.check_constraints_now().await?;
        let failed = |error: Error| {
            let why = error.cause().unwrap_or(error.detail());
            Error::conflict(format!("Migration {} does not run on {:?}. {why}", migration.name, db.dialect()))
        };
        run(db, track, migration).await.map_err(failed)?;
    }
    Ok(())
}

async fn run(db: &Session, track: &str, migration: &Migration) -> Result<()> {
    db.script(LEDGER).await?;
    for step in MigrationStep::parse_all(migration.sql(db.dialect()))? {
        match step {
            MigrationStep::Sql(statements) => db.script(&statements).await?,
            MigrationStep::Check { wrong, select } => run_check(db, wrong, select).await?,
            MigrationStep::Fold { table, column } => run_fold(db, table, column).await?,
            MigrationStep::Fit { table, column, removed } => {
                let schema = Schema::after(std::slice::from_ref(migration)).map_err(Error::invalid)?;
                let unfit = fit_json(db, &schema, [table, column], &removed, NAMED + 1).await?;
                refuse(&format!("These records do not fit the struct of {table}.{column}"), unfit)?;
            }
        }
    }
    if let Some(table) = db.table_with_dangling_reference().await? {
        return Err(Error::conflict(format!("It would leave records of {table} that refer to nothing.")));
    }

    db.apply(MigrationRow::TABLE.insert([
        MigrationRow::track.set(track),
        MigrationRow::name.set(&migration.name),
        MigrationRow::checksum.set(migration.checksum(db.dialect())),
        MigrationRow::applied_at.set(chrono::Utc::now().to_rfc3339()),
    ]))
    .await?;
    if track == RUNTIME && migration.name.starts_with(&format!("{STORAGE_FORMAT:04}")) {
        db.set_meta("storage_format", &STORAGE_FORMAT.to_string()).await?;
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
    refuse(wrong, rows.iter().map(|row| row.try_get_by_index(0)).collect::<Result<_, _>>()?)
}

/// Fails where there are any ids, and names them.
fn refuse(wrong: &str, mut ids: Vec<String>) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let more = if ids.len() > NAMED { " and more" } else { "" };
    ids.truncate(NAMED);
    Err(Error::conflict(format!(
        "{wrong}: {}{more}. Mend them with the build that is running now, or in a data step.",
        ids.join(", ")
    )))
}

/// SQL folds ASCII, and the few values with other letters are folded here.
async fn run_fold(db: &Session, table: &str, column: &str) -> Result<()> {
    let (table, folded, column) = (quoted(table), quoted(&format!("_fold_{column}")), quoted(column));
    let (row, row_type) = db.dialect().row_id();
    db.script(&format!("UPDATE {table} SET {folded} = lower({column})")).await?;
    let beyond_ascii =
        format!("SELECT CAST({row} AS text), {column} FROM {table} WHERE octet_length({column}) <> length({column})");
    for found in db.fetch(&beyond_ascii, Vec::new()).await? {
        let (id, value): (String, String) = found.try_get_many_by_index()?;
        let update = format!("UPDATE {table} SET {folded} = $1 WHERE {row} = CAST($2 AS {row_type})");
        db.run(&update, vec![case::lower(&value).into(), id.into()]).await?;
    }
    Ok(())
}

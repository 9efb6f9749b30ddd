//! Carries a whole installation, from either database to either: records, audit, credentials and the bytes of files.
//!
//! A backup is a SQLite database with the installation's tables, and two more: the files, and a checksum.

mod archive;
mod crossing;

use std::path::Path;

use archive::{Archive, DROP_OWN_TABLES, FILES};
use uuid::Uuid;

use crate::{
    modules::files::Storage,
    schema::{Code, Error, Result},
    sql::{Dialect, Migration},
    store::{Grantees, Migrator, Store, partial_beside, replay, status_of},
};

/// What a backup holds.
pub struct Contents {
    pub files: usize,
    /// The names of the files that records or runs have, and whose bytes are not in it.
    pub missing: Vec<String>,
    pub has_secrets: bool,
    /// Tables that only the source's own SQL has made.
    pub left_out: Vec<String>,
}

/// It does not migrate: a backup that is taken before an upgrade must be of the database as it was.
pub async fn back_up(store: &Store, storage: &Storage, migrations: &[Migration], file: &Path) -> Result<Contents> {
    if !store.reader().is_migrated().await? {
        return Err(Error::invalid(
            "The database is empty, so there is nothing to back up. Is ONEFOLD_DATA_DIR right?",
        ));
    }
    let (partial, mut left_out) = (partial_beside(file)?, Vec::new());
    if store.dialect() == Dialect::Sqlite {
        store.copy_to(&partial).await?;
    } else {
        let (source, migrator) = (store.long_snapshot().await?, Migrator::new(store, migrations));
        std::fs::remove_file(&partial)?;
        let copy = Store::open(&format!("sqlite://{}", partial.display()), Default::default()).await?;
        let made = async {
            let db = copy.migrator().await?;
            replay(&db, &migrator.status_in(&source).await?).await?;
            db.commit().await
        };
        let made = made.await;
        copy.close().await;
        made?;
        left_out = crossing::to_sqlite(&source, &mut Archive::write(&partial)?).await?;
        source.rollback().await;
    }
    let archive = Archive::write(&partial)?;
    archive.drop_derived_indexes()?;
    for id in archive.files_to_add()? {
        match storage.get(id).await {
            // It has expired or been purged since the snapshot, or was lost before.
            Err(error) if error.code() == Code::NotFound => {}
            chunks => archive.add_file(id, chunks?).await?,
        }
    }
    let contents = Contents { left_out, ..archive.contents()? };
    archive.close()?;
    std::fs::File::options().write(true).open(&partial)?.sync_all()?;
    partial.persist_noclobber(file)?;
    Ok(contents)
}

/// A backup that is whole, and of this application.
pub struct Checked<'a> {
    archive: Archive,
    migrations: &'a [Migration],
}

pub fn check<'a>(file: &Path, migrations: &'a [Migration]) -> Result<Checked<'a>> {
    let archive = Archive::read(file)?;
    archive.verify()?;
    status_of(migrations, &archive.ledger()?, Dialect::Sqlite).map_err(|error| {
        Error::invalid(format!("It is a backup of another application, or of a later build of this one. {error}"))
    })?;
    Ok(Checked { archive, migrations })
}

/// Puts into the storage the files that it lacks, and notes which those were.
async fn unpack_files(archive: &Archive, storage: &Storage, added: &mut Vec<Uuid>) -> Result<()> {
    for id in archive.files()? {
        match storage.get(id).await {
            Err(error) if error.code() == Code::NotFound => {
                added.push(id);
                storage.put(id, archive.bytes_of(id)?).await?;
            }
            there => drop(there?),
        }
    }
    Ok(())
}

impl Checked<'_> {
    /// The database comes last and in one step, so a failure leaves it empty.
    pub async fn restore(self, store: Store, storage: &Storage) -> Result<Contents> {
        let db = store.migrator().await?;
        let taken = match db.dialect() {
            Dialect::Sqlite => db.one::<String>("SELECT name FROM sqlite_master LIMIT 1", Vec::new()).await?.is_some(),
            Dialect::Postgres => db.is_migrated().await?,
        };
        if taken {
            return Err(Error::conflict(
                "The database is not empty. Restore into a new data folder, or a new database.",
            ));
        }
        let (mut added, mut contents) = (Vec::new(), self.archive.contents()?);
        let restored = async {
            unpack_files(&self.archive, storage, &mut added).await?;
            if let Some(file) = store.file() {
                let partial = partial_beside(file)?;
                self.archive.copy_database_to(&partial)?;
                db.rollback().await;
                store.close().await;
                return Ok(partial.persist(file)?);
            }
            replay(&db, &status_of(self.migrations, &self.archive.ledger()?, Dialect::Sqlite)?).await?;
            crossing::to_postgres(&self.archive, &db).await?;
            db.script(
                &db.revocations(&Migrator::new(&store, self.migrations).schema_in(&db).await?, Grantees::All).await?,
            )
            .await?;
            db.commit().await
        };
        let outcome = restored.await;
        store.close().await;
        if outcome.is_err() {
            for id in added {
                drop(storage.remove(id).await);
            }
        }
        // They may be in the storage already, as after a backup by an earlier release.
        contents.missing.clear();
        for (id, name) in self.archive.missing()? {
            contents.missing.extend(storage.get(id).await.is_err().then_some(name));
        }
        outcome.map(|()| contents)
    }
}

/// For a backup that was copied into the database's place: moves its files out into the storage.
pub async fn unpack(store: &Store, storage: &Storage) -> Result<()> {
    let Some(file) = store.file() else { return Ok(()) };
    if store.reader().has_table(FILES).await? {
        let db = store.migrator().await?;
        // Another process may have done it meanwhile.
        if db.has_table(FILES).await? {
            unpack_files(&Archive::read(file)?, storage, &mut Vec::new()).await?;
            db.script(DROP_OWN_TABLES).await?;
        }
        db.commit().await?;
        store.wipe(true).await?;
    }
    Ok(())
}

//! Keeps secrets encrypted, and tables closed, through migrations and changes of the key.

use super::{Migration, Migrator, Schema, copies, script::DATA_STEPS};
use crate::{
    Result,
    encryption::{
        Keyring,
        stored::{self, SecretColumn, TO_WIPE},
    },
    oauth::keys,
    store::{Grantees, Session, Store},
};

/// The first of the runtime's migrations after which nothing is stored plain, or open.
const PROTECTING: &str = "0002";

impl Schema {
    pub fn secret_columns(&self) -> Vec<SecretColumn> {
        let columns = self.tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column)));
        let secrets = columns.filter(|(_, column)| column.ty.name == "secret").map(|(table, column)| SecretColumn {
            table: table.name.clone(),
            name: column.name.clone(),
            nullable: column.nullable,
            lineage: [table.lineage.clone(), column.lineage.clone()],
        });
        secrets.collect()
    }

    pub async fn revocations(&self, db: &Session, grantees: Grantees) -> Result<String> {
        db.revocations(&self.tables.iter().map(|table| table.name.as_str()).collect::<Vec<_>>(), grantees).await
    }
}

/// Decrypts the columns that an application's migration makes plain text, or that its data steps name.
pub(super) async fn before(
    db: &Session,
    keyring: &Keyring,
    migration: &Migration,
    [old, new]: [&Schema; 2],
) -> Result<()> {
    let sql = migration.sql(db.dialect());
    let steps = sql.split_once(DATA_STEPS).map_or(sql, |(_, steps)| steps).to_lowercase();
    for column in old.secret_columns() {
        let table = new.tables.iter().find(|table| table.lineage == column.lineage[0]);
        let later = table.and_then(|table| table.columns.iter().find(|later| later.lineage == column.lineage[1]));
        if later.is_some_and(|later| later.ty.name != "secret")
            || steps.contains(later.map_or(&column.name, |later| &later.name))
        {
            keyring.decrypt_stored(db, &column).await?;
        }
    }
    Ok(())
}

pub(super) async fn after(
    db: &Session,
    keyring: &Keyring,
    runtime: Option<&Migration>,
    [old, new]: [&Schema; 2],
) -> Result<()> {
    let is_upgrade = runtime.is_some_and(|migration| migration.name.starts_with(PROTECTING));
    db.script(&new.revocations(db, if is_upgrade { Grantees::All } else { Grantees::Default }).await?).await?;
    if runtime.is_some_and(|migration| migration.name.as_str() < PROTECTING) {
        return Ok(());
    } else if is_upgrade && keys::retire_plain(db).await? {
        db.set_meta(TO_WIPE, "").await?;
    }
    let (earlier, secrets) = (old.secret_columns(), new.secret_columns());
    for column in secrets.iter().filter(|column| is_upgrade || earlier.iter().all(|old| old.lineage != column.lineage))
    {
        stored::erase_history(db, column).await?;
    }
    keyring.encrypt_stored(db, &secrets).await
}

impl Migrator<'_> {
    /// Takes on a new key, and closes tables that a restore has opened.
    async fn protect_database(&self, keyring: &Keyring) -> Result<()> {
        let reader = self.store.reader();
        if keyring.is_new_to(&reader).await?
            || !self.schema_in(&reader).await?.revocations(&reader, Grantees::Default).await?.is_empty()
        {
            let db = self.store.migrator().await?;
            let schema = self.schema_in(&db).await?;
            db.script(&schema.revocations(&db, Grantees::Default).await?).await?;
            keyring.encrypt_stored(&db, &schema.secret_columns()).await?;
            db.commit().await?;
        }
        Ok(())
    }

    /// Runs at each start, after the migrations. What a conversion has replaced goes from the file and its copies.
    pub async fn protect(&self, keyring: &Keyring) -> Result<()> {
        self.protect_database(keyring).await?;
        if self.store.reader().meta(TO_WIPE).await?.is_none() {
            return Ok(());
        }
        for copy in copies::list(self.store)? {
            if let Err(error) = self.protect_copy(&format!("sqlite://{}", copy.display()), keyring).await {
                tracing::warn!(?error, copy = %copy.display(), "a copy of the database cannot be encrypted; remove it");
            }
        }
        if self.store.wipe(true).await? {
            let db = self.store.writer().await?;
            db.remove_meta(TO_WIPE).await?;
            db.commit().await?;
        }
        Ok(())
    }

    async fn protect_copy(&self, url: &str, keyring: &Keyring) -> Result<()> {
        let store = Store::open(url, Default::default()).await?;
        let migrator = Migrator::new(&store, self.application);
        let outcome = async {
            migrator.apply_runtime(keyring).await?;
            migrator.protect_database(keyring).await?;
            store.wipe(true).await.map(drop)
        };
        let outcome = outcome.await;
        store.close().await;
        outcome
    }
}

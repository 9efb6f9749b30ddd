//! Keeps secrets encrypted, and tables closed, through migrations and changes of the key.

use chrono::{TimeDelta, Utc};

use super::{apply::Migrator, copies};
use crate::{
    schema::Result,
    sql::{DATA_STEPS, Migration, Schema},
    store::{Grantees, Keyring, SecretColumn, Session, SigningKey, Store, TO_WIPE, stored},
};

/// The first of the runtime's migrations after which nothing is stored plain, or open.
const PROTECTING: &str = "0002";

pub fn secret_columns(schema: &Schema) -> Vec<SecretColumn> {
    let columns = schema.tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column)));
    let secrets = columns.filter(|(_, column)| column.ty.name == "secret").map(|(table, column)| SecretColumn {
        table: table.name.clone(),
        name: column.name.clone(),
        nullable: column.nullable,
        audit_name: [table.audit_name.clone(), column.audit_name.clone()],
    });
    secrets.collect()
}

/// Decrypts the columns that an application's migration makes plain text, or that its data steps name.
pub async fn before(db: &Session, keyring: &Keyring, migration: &Migration, [old, new]: [&Schema; 2]) -> Result<()> {
    let sql = migration.sql(db.dialect());
    let steps = sql.split_once(DATA_STEPS).map_or(sql, |(_, steps)| steps).to_lowercase();
    for column in secret_columns(old) {
        let table = new.tables.iter().find(|table| table.audit_name == column.audit_name[0]);
        let later = table.and_then(|table| table.columns.iter().find(|later| later.audit_name == column.audit_name[1]));
        if later.is_some_and(|later| later.ty.name != "secret")
            || steps.contains(later.map_or(&column.name, |later| &later.name))
        {
            keyring.decrypt_stored(db, &column).await?;
        }
    }
    Ok(())
}

pub async fn after(
    db: &Session,
    keyring: &Keyring,
    runtime: Option<&Migration>,
    [old, new]: [&Schema; 2],
) -> Result<()> {
    let is_upgrade = runtime.is_some_and(|migration| migration.name.starts_with(PROTECTING));
    db.script(&db.revocations(new, if is_upgrade { Grantees::All } else { Grantees::Default }).await?).await?;
    if runtime.is_some_and(|migration| migration.name.as_str() < PROTECTING) {
        return Ok(());
    } else if is_upgrade && retire_plain_keys(db).await? {
        db.set_meta(TO_WIPE, "").await?;
    }
    let (earlier, secrets) = (secret_columns(old), secret_columns(new));
    for column in
        secrets.iter().filter(|column| is_upgrade || earlier.iter().all(|old| old.audit_name != column.audit_name))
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
            || !reader.revocations(&self.schema_in(&reader).await?, Grantees::Default).await?.is_empty()
        {
            let db = self.store.migrator().await?;
            let schema = self.schema_in(&db).await?;
            db.script(&db.revocations(&schema, Grantees::Default).await?).await?;
            keyring.encrypt_stored(&db, &secret_columns(&schema)).await?;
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

/// Retires the signing keys that were stored unencrypted, since backups have them. It says whether there were any.
async fn retire_plain_keys(db: &Session) -> Result<bool> {
    // Their access tokens last an hour.
    let (rows, end) =
        (db.fetch("SELECT pem FROM onefold_keys", Vec::new()).await?, Utc::now() + TimeDelta::minutes(61));
    for row in &rows {
        let pem: String = row.try_get_by_index(0)?;
        let public = serde_json::to_string(&SigningKey::from_pem(&pem)?.public)?;
        let retire =
            "UPDATE onefold_keys SET public = $1, pem = '', expires_at = COALESCE(expires_at, $3) WHERE pem = $2";
        db.run(retire, vec![public.into(), pem.into(), end.into()]).await?;
    }
    Ok(!rows.is_empty())
}

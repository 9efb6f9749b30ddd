//! Converts what is stored: at an upgrade, around a migration, and when the key changes.

use serde_json::{Map, Value as Json};

use super::{Keyring, other_key};
use crate::{
    schema::{Error, Result},
    sql::{Dialect, quoted},
    store::Session,
};

/// In `onefold_meta`: the prefix of the key that the database needs, and a mark that old bytes are left to wipe.
const KEY: &str = "secret_key";
pub const TO_WIPE: &str = "secrets_to_wipe";

/// The column of a `Secret` field.
pub struct SecretColumn {
    pub table: String,
    pub name: String,
    pub nullable: bool,
    /// The names of the entity and the field in the audit.
    pub audit_name: [String; 2],
}

pub async fn recorded_key(db: &Session) -> Result<Option<String>> {
    if db.has_table("onefold_meta").await? { db.meta(KEY).await } else { Ok(None) }
}

/// Replaces the values of a column in the rows that pass `only`, one at a time, since a value may be large.
async fn convert(
    db: &Session,
    [table, column]: [&str; 2],
    only: &str,
    convert: impl Fn(&str) -> Result<String>,
) -> Result<usize> {
    let ((row, row_type), table, column) = (db.dialect().row_id(), quoted(table), quoted(column));
    let ids = format!("SELECT CAST({row} AS text) FROM {table} WHERE {column} IS NOT NULL AND {only}");
    if db.dialect() == Dialect::Postgres && db.one::<String>(&format!("{ids} LIMIT 1"), Vec::new()).await?.is_some() {
        // An update would give a row another id.
        db.script(&format!("LOCK TABLE {table} IN EXCLUSIVE MODE")).await?;
    }
    let (this_row, ids) = (format!("{row} = CAST($1 AS {row_type})"), db.fetch(&ids, Vec::new()).await?);
    for found in &ids {
        let id: String = found.try_get_by_index(0)?;
        let value: Option<String> =
            db.one(&format!("SELECT {column} FROM {table} WHERE {this_row}"), vec![id.as_str().into()]).await?;
        let value = convert(&value.unwrap_or_default())?;
        db.run(&format!("UPDATE {table} SET {column} = $2 WHERE {this_row}"), vec![id.into(), value.into()]).await?;
    }
    Ok(ids.len())
}

fn begins_with(column: &str, prefix: &str) -> String {
    format!("substr({}, 1, {}) = '{prefix}'", quoted(column), prefix.len())
}

impl Keyring {
    /// Whether [`Keyring::encrypt_stored`] has yet to run with this key.
    pub async fn is_new_to(&self, db: &Session) -> Result<bool> {
        Ok(self.is_required && recorded_key(db).await?.as_ref() != Some(&self.current.prefix))
    }

    /// Fails if the database has gone over to another key, and keeps it from doing so until the transaction ends.
    pub async fn hold(&self, db: &Session) -> Result<()> {
        let lock = if db.dialect() == Dialect::Postgres { " FOR SHARE" } else { "" };
        let recorded = db
            .one::<String>(&format!("SELECT value FROM onefold_meta WHERE name = $1{lock}"), vec![KEY.into()])
            .await?;
        if !self.is_required || recorded.as_ref() == Some(&self.current.prefix) { Ok(()) } else { Err(other_key()) }
    }

    /// Brings all that is plain, or under an earlier key, under the current key. It takes a migrator's transaction.
    pub async fn encrypt_stored(&self, db: &Session, columns: &[SecretColumn]) -> Result<()> {
        if !self.is_required {
            return Ok(());
        } else if recorded_key(db).await?.is_some_and(|recorded| self.key_of(&recorded).is_none()) {
            return Err(Error::invalid("Another process has just given this database a different secret key."));
        }
        db.set_meta(KEY, &self.current.prefix).await?;
        let encrypt = async |place: [&str; 2], only: &str| {
            let only = format!("NOT {} AND {only}", begins_with(place[1], &self.current.prefix));
            let plain =
                |value: &str| if self.key_of(value).is_some() { self.decrypt(value) } else { Ok(value.to_owned()) };
            convert(db, place, &only, |value| self.encrypt(&plain(value)?)).await
        };
        let mut converted = encrypt(["onefold_runs", "arguments"], "TRUE").await?;
        for place in [["onefold_proposals", "request"], ["onefold_deliveries", "content"]] {
            if db.has_table(place[0]).await? {
                converted += encrypt(place, "TRUE").await?;
            }
        }
        converted += encrypt(["onefold_meta", "value"], "name = 'seal_key'").await?;
        for earlier in &self.earlier {
            converted += encrypt(["onefold_keys", "pem"], &begins_with("pem", &earlier.prefix)).await?;
        }
        for column in columns {
            converted += encrypt([&column.table, &column.name], "TRUE").await?;
        }
        if converted > 0 { db.set_meta(TO_WIPE, "").await } else { Ok(()) }
    }

    /// For a migration whose SQL reads the column, or makes it plain text.
    pub async fn decrypt_stored(&self, db: &Session, column: &SecretColumn) -> Result<()> {
        convert(db, [&column.table, &column.name], "TRUE", |value| self.decrypt(value)).await.map(drop)
    }
}

/// Takes a field's values out of the audit entries from before it was a secret.
pub async fn erase_history(
    db: &Session,
    SecretColumn { audit_name: [entity, field], .. }: &SecretColumn,
) -> Result<()> {
    for side in ["before", "after"] {
        let only = format!("entity = '{entity}' AND {side} LIKE '%\"{field}\":%'");
        let without = |values: &str| {
            let mut values: Map<String, Json> = serde_json::from_str(values)?;
            values.shift_remove(field);
            Ok(Json::from(values).to_string())
        };
        if convert(db, ["onefold_audit", side], &only, without).await? > 0 {
            db.set_meta(TO_WIPE, "").await?;
        }
    }
    Ok(())
}

/// Clears all that only a lost key could open, and lets the database take a new key. Gives the secrets cleared.
pub async fn forget(db: &Session, columns: &[SecretColumn]) -> Result<u64> {
    let mut cleared = 0;
    for SecretColumn { table, name, nullable, .. } in columns {
        let (table, name, nothing) = (quoted(table), quoted(name), if *nullable { "NULL" } else { "''" });
        cleared +=
            db.run(&format!("UPDATE {table} SET {name} = {nothing} WHERE {name} IS NOT NULL"), Vec::new()).await?;
    }
    if db.has_table("onefold_deliveries").await? {
        db.run("DELETE FROM onefold_deliveries WHERE content IS NOT NULL", Vec::new()).await?;
    }
    for name in [KEY, "seal_key"] {
        db.remove_meta(name).await?;
    }
    Ok(cleared)
}

//! Copies rows between PostgreSQL and a SQLite file that have had the same migrations. PostgreSQL's types say how.

use indexmap::IndexMap;
use rusqlite::types::{Value as Stored, ValueRef};
use sea_orm::{QueryResult, Value as Bound};
use uuid::Uuid;

use super::archive::{Archive, DERIVED, FILES};
use crate::{
    schema::{Date, Error, Result, Timestamp, limits},
    sql::{DerivedIndex, quoted},
    store::Session,
};

const BATCH_BYTES: usize = 4 << 20;

struct Column {
    name: String,
    ty: String,
    /// The sequence that counts it up, if one does.
    sequence: Option<String>,
}

/// The ledger has each database's own checksums.
fn is_copied(table: &str) -> bool {
    !["onefold_migrations", FILES, "onefold_backup_checksum", DERIVED].contains(&table)
        && !DerivedIndex::is_named(table)
}

/// In the order in which they were made, which has those that are referred to first.
async fn tables(db: &Session) -> Result<IndexMap<String, Vec<Column>>> {
    let select = "SELECT c.relname::text, a.attname::text, t.typname::text, pg_get_serial_sequence(c.oid::regclass::text, a.attname) \
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid \
        WHERE c.relkind = 'r' AND c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema()) \
        AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = '' ORDER BY c.oid, a.attnum";
    let mut tables = IndexMap::<String, Vec<_>>::new();
    for row in db.fetch(select, Vec::new()).await? {
        let (table, name, ty, sequence) = row.try_get_many_by_index()?;
        tables.entry(table).or_default().push(Column { name, ty, sequence });
    }
    tables.retain(|table, _| is_copied(table));
    Ok(tables)
}

fn names(columns: &[Column]) -> String {
    columns.iter().map(|column| quoted(&column.name)).collect::<Vec<_>>().join(", ")
}

impl Column {
    fn unknown(&self) -> Error {
        Error::invalid(format!("The column {} has the type {}, which a backup cannot carry.", self.name, self.ty))
    }

    fn stored(&self, row: &QueryResult, at: usize) -> Result<Stored> {
        Ok(match self.ty.as_str() {
            "bool" => row.try_get_by_index::<Option<bool>>(at)?.into(),
            "int2" => row.try_get_by_index::<Option<i16>>(at)?.into(),
            "int4" => row.try_get_by_index::<Option<i32>>(at)?.into(),
            "int8" => row.try_get_by_index::<Option<i64>>(at)?.into(),
            "float8" => row.try_get_by_index::<Option<f64>>(at)?.into(),
            "text" | "varchar" => row.try_get_by_index::<Option<String>>(at)?.into(),
            "bytea" => row.try_get_by_index::<Option<Vec<u8>>>(at)?.into(),
            "uuid" => row.try_get_by_index::<Option<Uuid>>(at)?.map(|id| id.as_bytes().to_vec()).into(),
            "date" => row.try_get_by_index::<Option<Date>>(at)?.map(|day| day.to_string()).into(),
            "timestamptz" => row.try_get_by_index::<Option<Timestamp>>(at)?.map(|time| time.to_rfc3339()).into(),
            _ => return Err(self.unknown()),
        })
    }

    fn bound(&self, value: ValueRef<'_>) -> Result<Bound> {
        Ok(match self.ty.as_str() {
            "bool" => value.as_i64_or_null()?.map(|flag| flag != 0).into(),
            "int2" => value.as_i64_or_null()?.map(i16::try_from).transpose()?.into(),
            "int4" => value.as_i64_or_null()?.map(i32::try_from).transpose()?.into(),
            "int8" => value.as_i64_or_null()?.into(),
            "float8" => value.as_f64_or_null()?.into(),
            "text" | "varchar" => value.as_str_or_null()?.map(str::to_owned).into(),
            "bytea" => value.as_blob_or_null()?.map(<[u8]>::to_vec).into(),
            "uuid" => value.as_blob_or_null()?.map(Uuid::from_slice).transpose()?.into(),
            "date" => value.as_str_or_null()?.map(str::parse::<Date>).transpose()?.into(),
            "timestamptz" => value.as_str_or_null()?.map(str::parse::<Timestamp>).transpose()?.into(),
            _ => return Err(self.unknown()),
        })
    }
}

/// Gives the tables that were left out, since the file has none of their name.
pub async fn to_sqlite(source: &Session, archive: &mut Archive) -> Result<Vec<String>> {
    let (known, mut left_out, db) = (archive.tables()?, Vec::new(), &mut archive.db);
    // A trigger's rows are among those that are copied.
    let triggers: Vec<(String, String)> = db
        .prepare("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")?
        .query_map([], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    triggers.iter().try_for_each(|(name, _)| db.execute_batch(&format!("DROP TRIGGER {}", quoted(name))))?;
    db.execute_batch("BEGIN")?;
    for (name, columns) in tables(source).await? {
        if !known.contains(&name) {
            left_out.push(name);
            continue;
        }
        let (table, names) = (quoted(&name), names(&columns));
        db.execute_batch(&format!("DELETE FROM {table}"))?;
        let (insert, target, columns) = (
            format!("INSERT INTO {table} ({names}) VALUES ({})", vec!["?"; columns.len()].join(", ")),
            &mut *db,
            &columns,
        );
        let copy = move |row| {
            let values =
                columns.iter().enumerate().map(|(at, column)| column.stored(&row, at)).collect::<Result<Vec<_>>>()?;
            target.prepare_cached(&insert)?.execute(rusqlite::params_from_iter(values))?;
            Ok(())
        };
        source.scan(source.statement(&format!("SELECT {names} FROM {table}"), Vec::new()), copy).await?;
        // The keys of deleted records stay used.
        for sequence in columns.iter().filter_map(|column| column.sequence.as_deref()) {
            let last = "SELECT COALESCE(pg_sequence_last_value($1::text::regclass), 0)";
            let last: i64 = source.one(last, vec![sequence.into()]).await?.unwrap_or_default();
            if db.execute("UPDATE sqlite_sequence SET seq = max(seq, ?2) WHERE name = ?1", (&name, last))? == 0 {
                db.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (?1, ?2)", (&name, last))?;
            }
        }
    }
    triggers.iter().try_for_each(|(_, sql)| db.execute_batch(sql))?;
    db.execute_batch("COMMIT")?;
    Ok(left_out)
}

pub async fn to_postgres(archive: &Archive, db: &Session) -> Result<()> {
    let (mut tables, mut stored) = (tables(db).await?, archive.tables()?);
    stored.retain(|name| is_copied(name) && !name.starts_with("sqlite_"));
    tables.retain(|name, _| stored.contains(name));
    if let Some(lacking) = stored.iter().find(|name| !tables.contains_key(*name)) {
        return Err(Error::invalid(format!("It has the table {lacking}, which no migration makes on PostgreSQL.")));
    }
    let for_each =
        |statement: &str| tables.keys().map(|name| statement.replace("{}", &quoted(name))).collect::<String>();
    db.script(
        &(for_each("ALTER TABLE {} DISABLE TRIGGER USER;")
            + "SET CONSTRAINTS ALL DEFERRED;"
            + &for_each("DELETE FROM {};")),
    )
    .await?;
    for (name, columns) in &tables {
        let (table, names) = (quoted(name), names(columns));
        let insert = async |values: Vec<Bound>| {
            let places: Vec<_> = (1..=values.len()).map(|at| format!("${at}")).collect();
            let rows: Vec<_> = places.chunks(columns.len()).map(|row| format!("({})", row.join(", "))).collect();
            db.run(&format!("INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE VALUES {}", rows.join(", ")), values)
                .await
        };
        let mut select = archive.db.prepare(&format!("SELECT {names} FROM {table}"))?;
        let (mut rows, mut values, mut weight) = (select.query([])?, Vec::new(), 0);
        while let Some(row) = rows.next()? {
            for (at, column) in columns.iter().enumerate() {
                weight += row.get_ref(at)?.as_bytes().map_or(0, <[u8]>::len);
                values.push(column.bound(row.get_ref(at)?)?);
            }
            if weight > BATCH_BYTES || values.len() > limits::BOUND_VALUES / 4 {
                insert(std::mem::take(&mut values)).await?;
                weight = 0;
            }
        }
        if !values.is_empty() {
            insert(values).await?;
        }
        for Column { name: column, .. } in columns.iter().filter(|column| column.sequence.is_some()) {
            let last = format!(
                "SELECT max(COALESCE(max({}), 0), COALESCE((SELECT seq FROM sqlite_sequence WHERE name = ?), 0)) FROM {table}",
                quoted(column)
            );
            db.continue_keys_after(name, column, archive.db.query_row(&last, [name], |row| row.get(0))?).await?;
        }
    }
    db.check_constraints_now().await?;
    db.script(&for_each("ALTER TABLE {} ENABLE TRIGGER USER; ANALYZE {};")).await
}

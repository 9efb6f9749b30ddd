//! Asks a database what tables it has.

mod sample;
mod sqlite;

use super::{Session, Store};
use crate::{
    schema::Result,
    sql::{Catalog, CatalogTable, Dialect, existing_row},
};

const WHO: &str = "SELECT current_database()::text, quote_ident(current_user), \
    NOT has_database_privilege(current_database(), 'TEMPORARY')";
const FUNCTIONS: &str = "SELECT proname::text, pg_get_functiondef(f.oid) FROM pg_proc f JOIN pg_namespace n ON n.oid = pronamespace \
    WHERE prokind IN ('f', 'p') AND nspname !~ '^pg_' AND nspname <> 'information_schema' \
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = f.oid AND deptype = 'e')";

impl Session {
    pub async fn outline(&self, schema: &str, table: &str) -> Result<(String, String)> {
        let row = self.query(existing_row::outline(self.dialect(), schema, table)).await?.pop();
        Ok(row.map(|row| row.try_get_many_by_index()).transpose()?.unwrap_or_default())
    }
}

impl Store {
    /// The tables of others.
    pub async fn catalog(&self) -> Result<Catalog> {
        let (db, dialect) = (self.long_snapshot().await?, self.dialect());
        let mut catalog = Catalog {
            dialect,
            database: String::new(),
            role: String::new(),
            lacks_temporary: false,
            tables: Vec::new(),
            functions: Vec::new(),
            broken: Vec::new(),
        };
        if dialect == Dialect::Sqlite {
            sqlite::read(&db, &mut catalog).await?;
        } else {
            (catalog.database, catalog.role, catalog.lacks_temporary) =
                db.one(WHO, Vec::new()).await?.unwrap_or_default();
            for row in db.fetch(FUNCTIONS, Vec::new()).await? {
                catalog.functions.push(row.try_get_many_by_index()?);
            }
            for row in db.fetch(include_str!("postgres.sql"), vec![self.own_schema.as_ref().into()]).await? {
                let mut table: CatalogTable = serde_json::from_str(&row.try_get_by_index::<String>(0)?)?;
                // Each partition may have the same foreign key.
                let all = std::mem::take(&mut table.references);
                all.into_iter()
                    .for_each(|key| table.references.extend((!table.references.contains(&key)).then_some(key)));
                catalog.tables.push(table);
            }
        }
        for table in catalog.tables.iter_mut().filter(|table| !table.is_view) {
            table.outline = db.outline(&table.schema, &table.name).await?;
        }
        db.rollback().await;
        for table in &mut catalog.tables {
            let place = |name: &String| table.columns.iter().position(|column| column.name == *name);
            table.references.sort_by_key(|key| (key.columns.iter().map(place).collect::<Vec<_>>(), key.table.clone()));
        }
        Ok(catalog)
    }
}

//! Asks a database what tables it has.

mod sqlite;

use super::Store;
use crate::{
    schema::Result,
    sql::{Catalog, CatalogTable, Dialect},
};

impl Store {
    /// The tables of others.
    pub async fn catalog(&self) -> Result<Catalog> {
        let (db, dialect) = (self.long_snapshot().await?, self.dialect());
        let mut catalog =
            Catalog { dialect, database: String::new(), role: String::new(), tables: Vec::new(), broken: Vec::new() };
        if dialect == Dialect::Sqlite {
            sqlite::read(&db, &mut catalog).await?;
        } else {
            let who = db.one("SELECT current_database()::text, quote_ident(current_user)", Vec::new()).await?;
            (catalog.database, catalog.role) = who.unwrap_or_default();
            for row in db.fetch(include_str!("postgres.sql"), vec![self.own_schema.as_ref().into()]).await? {
                let mut table: CatalogTable = serde_json::from_str(&row.try_get_by_index::<String>(0)?)?;
                // Each partition may have the same foreign key.
                let all = std::mem::take(&mut table.references);
                all.into_iter()
                    .for_each(|key| table.references.extend((!table.references.contains(&key)).then_some(key)));
                catalog.tables.push(table);
            }
        }
        db.rollback().await;
        for table in &mut catalog.tables {
            let place = |name: &String| table.columns.iter().position(|column| column.name == *name);
            table.references.sort_by_key(|key| (key.columns.iter().map(place).collect::<Vec<_>>(), key.table.clone()));
        }
        Ok(catalog)
    }
}

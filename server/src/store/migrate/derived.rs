//! Makes the database's [derived indexes](DerivedIndex) those that the declarations call for.

use chrono::{TimeDelta, Utc};
use onefold_macros::boxed;

use super::apply::Migrator;
use crate::{
    schema::{Registry, Result, Timestamp},
    sql::{DerivedIndex, Dialect, Schema, Table, WordTable, lookup, table},
    store::{Grantees, Session, Store},
};

/// On PostgreSQL, replicas of an earlier build go on using their own search index. It stays so long after the last.
const KEPT_UNUSED: TimeDelta = TimeDelta::hours(3);

table!(IndexRow = Table::new("onefold_indexes"), { name: String, on_table: String, columns: String, used_at: Timestamp });

async fn remove(db: &Session, name: &str) -> Result<()> {
    db.script(&DerivedIndex::drop(db.dialect(), name)).await?;
    db.apply(IndexRow::TABLE.delete([IndexRow::name.eq(name)])).await.map(drop)
}

/// Drops those that stand in the way of a migration: the ones whose table or columns it renames, changes or removes.
pub async fn make_way(db: &Session, is_runtime: bool, [old, new]: [&Schema; 2]) -> Result<()> {
    if !db.has_table(IndexRow::TABLE.name).await? {
        return Ok(());
    }
    for (name, table, columns) in db.all(lookup((IndexRow::name, IndexRow::on_table, IndexRow::columns), [])).await? {
        let stays = match (old.table(&table), new.table(&table)) {
            (Some(old), Some(new)) => columns.split(',').all(|name| {
                let [before, after] = [old, new]
                    .map(|table| table.column(name).map(|column| (&table.audit_name, &column.audit_name, &column.ty)));
                before == after
            }),
            (old, _) => old.is_none() && !is_runtime,
        };
        if !stays {
            remove(db, &name).await?;
        }
    }
    Ok(())
}

/// Those that are to be made, and the names of those that are to go.
async fn differences<'a>(db: &Session, wanted: &'a [DerivedIndex]) -> Result<(Vec<&'a DerivedIndex>, Vec<String>)> {
    let present = db.fetch(DerivedIndex::present(db.dialect()), Vec::new()).await?;
    let present: Vec<String> = present.iter().map(|row| row.try_get_by_index(0)).collect::<Result<_, _>>()?;
    let known = db.all(lookup((IndexRow::name, IndexRow::used_at), [])).await?;
    let is_missing =
        |index: &&DerivedIndex| !present.contains(&index.name) || known.iter().all(|(name, _)| *name != index.name);
    let missing = wanted.iter().filter(is_missing).collect();
    let unwanted = known.into_iter().filter(|(name, used_at)| {
        let may_be_used = db.dialect() == Dialect::Postgres
            && DerivedIndex::is_for_search(name)
            && *used_at > Utc::now() - KEPT_UNUSED;
        !may_be_used && wanted.iter().all(|index| index.name != *name)
    });
    Ok((missing, unwanted.map(|(name, _)| name).collect()))
}

impl Migrator<'_> {
    /// Runs at each start, after the migrations.
    #[boxed]
    pub async fn build_indexes(&self, registry: &'static Registry) -> Result<()> {
        let wanted = DerivedIndex::all(registry, self.store.dialect());
        let (missing, unwanted) = differences(&self.store.reader(), &wanted).await?;
        if !missing.is_empty() || !unwanted.is_empty() {
            let db = self.store.migrator().await?;
            // Another replica may have got there first.
            let (missing, unwanted) = differences(&db, &wanted).await?;
            for name in unwanted.iter().chain(missing.iter().map(|index| &index.name)) {
                remove(&db, name).await?;
            }
            for index in missing {
                tracing::debug!(index = index.name, "building");
                db.script(&index.create).await?;
                if let Some(words) = index.words {
                    db.refresh_words(words).await?;
                    db.script(&words.finish()).await?;
                }
                db.apply(IndexRow::TABLE.insert([
                    IndexRow::name.set(&index.name),
                    IndexRow::on_table.set(index.table),
                    IndexRow::columns.set(Vec::from_iter(index.columns.iter().copied()).join(",")),
                    IndexRow::used_at.set(Utc::now()),
                ]))
                .await?;
            }
            db.script(&db.revocations(&self.schema_in(&db).await?, Grantees::Default).await?).await?;
            db.commit().await?;
        }
        self.store.catch_up_words(registry).await
    }
}

impl Store {
    /// Indexes what data steps and other programs have written.
    async fn catch_up_words(&self, registry: &'static Registry) -> Result<()> {
        for table in registry.entities.iter().filter_map(|entity| WordTable::of(entity, self.dialect())) {
            if !self.reader().fetch(&table.any_due(), Vec::new()).await?.is_empty() {
                let db = self.writer().await?;
                db.refresh_words(table).await?;
                db.commit().await?;
            }
        }
        Ok(())
    }

    /// Marks this build's search indexes as in use, drops those that no replica has used for a while, and catches up.
    pub async fn keep_indexes(&self, registry: &'static Registry) -> Result<()> {
        let own = registry.entities.iter().filter_map(|entity| Some(entity.words.as_ref()?.table));
        self.apply(IndexRow::TABLE.update([IndexRow::used_at.set(Utc::now())], [IndexRow::name.is_in(own)])).await?;
        let unused =
            self.reader().all(lookup(IndexRow::name, [IndexRow::used_at.lt(Utc::now() - KEPT_UNUSED)])).await?;
        for name in unused.iter().filter(|name| DerivedIndex::is_for_search(name)) {
            let db = self.migrator().await?;
            remove(&db, name).await?;
            db.commit().await?;
        }
        self.catch_up_words(registry).await
    }
}

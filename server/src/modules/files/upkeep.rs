//! Removes the files that nothing holds.

use chrono::Utc;
use onefold_macros::boxed;
use uuid::Uuid;

use super::{
    storage::Storage,
    table::{FileRow, UNUSED_FOR, expires_unless_used, find_files, withdraw_files},
};
use crate::{
    engine::{Engine, Module, Observer},
    schema::{Kind, Result},
    sql::lookup,
};

/// The bytes go first, so that a failure leaves a row to try again from.
async fn remove_file(engine: &Engine, id: Uuid) -> Result<()> {
    engine.module::<Storage>()?.remove(id).await?;
    engine.store.apply(FileRow::TABLE.delete([FileRow::id.eq(id)])).await.map(drop)
}

/// Removes a file, unless something has taken it.
pub async fn discard_file(engine: &Engine, id: Uuid) -> Result<()> {
    match engine.store.apply(withdraw_files([FileRow::id.eq(id), FileRow::used.is_false()])).await? {
        0 => Ok(()),
        _ => remove_file(engine, id).await,
    }
}

/// Removes the bytes that a transaction has stored, unless it has committed their row.
pub async fn settle_file(engine: &Engine, id: Uuid) -> Result<()> {
    let storage = engine.module::<Storage>()?;
    if find_files(&engine.store.reader(), [FileRow::id.eq(id)]).await?.is_empty() {
        storage.remove(id).await?;
    }
    storage.unmark(id).await
}

pub async fn remove_expired_files(engine: &Engine) -> Result<()> {
    let expired = || FileRow::expires_at.lte(Utc::now());
    engine.store.apply(withdraw_files([FileRow::ready.expr(), expired()])).await?;
    loop {
        let ids =
            engine.store.reader().all(lookup(FileRow::id, [FileRow::ready.is_false(), expired()]).limit(500)).await?;
        if ids.is_empty() {
            return Ok(());
        }
        for id in ids {
            remove_file(engine, id).await?;
        }
    }
}

impl Module for Storage {
    /// Lets go of the files of fields that a migration has removed. Only a start may: a replica that has been running
    /// may be older than the database, and not know a new field.
    #[boxed]
    async fn start(&self, engine: &Engine) -> Result<()> {
        let mut held =
            lookup((FileRow::entity, FileRow::field), [FileRow::entity.is_set(), FileRow::expires_at.is_null()]);
        held.0.distinct();
        for (entity, field) in engine.store.reader().all(held).await? {
            let (entity, field) = entity.zip(field).unwrap_or_default();
            let mut fields = engine.registry.audited_entity(&entity).into_iter().flat_map(|each| &each.fields);
            if !fields.any(|each| each.audit_name == field && matches!(each.kind, Kind::File)) {
                let its_files = [FileRow::entity.eq(entity), FileRow::field.eq(field), FileRow::expires_at.is_null()];
                engine.store.apply(FileRow::TABLE.update([expires_unless_used()], its_files)).await?;
            }
        }
        Ok(())
    }

    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        remove_expired_files(engine).await?;
        // Those of transactions whose process died, or lost the database.
        for id in self.marked_before(Utc::now() - UNUSED_FOR).await? {
            settle_file(engine, id).await?;
        }
        Ok(())
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }
}

//! Removes the files that nothing holds.

use chrono::Utc;
use uuid::Uuid;

use super::LOOSE_FOR;
use crate::{Result, engine::Engine, value::Kind};

impl Engine {
    /// The bytes go first, so that a failure leaves a row to try again from.
    async fn remove_file(&self, id: Uuid) -> Result<()> {
        self.site.shelf.remove(id).await?;
        self.store.write("DELETE FROM onefold_files WHERE id = $1", vec![id.into()]).await.map(drop)
    }

    /// Removes a file, unless something has taken it.
    pub(crate) async fn discard_file(&self, id: Uuid) -> Result<()> {
        let withdraw = "UPDATE onefold_files SET ready = FALSE, expires_at = $2 WHERE id = $1 AND NOT used";
        match self.store.write(withdraw, vec![id.into(), Utc::now().into()]).await? {
            0 => Ok(()),
            _ => self.remove_file(id).await,
        }
    }

    /// Removes the bytes that a transaction has stored, unless it has committed their row.
    pub(super) async fn settle_file(&self, id: Uuid) -> Result<()> {
        if self
            .store
            .reader()
            .one::<Uuid>("SELECT id FROM onefold_files WHERE id = $1", vec![id.into()])
            .await?
            .is_none()
        {
            self.site.shelf.remove(id).await?;
        }
        self.site.shelf.unmark(id).await
    }

    /// Settles the files of the transactions whose process died, or lost the database.
    pub(crate) async fn settle_stray_files(&self) -> Result<()> {
        for id in self.site.shelf.marked_before(Utc::now() - LOOSE_FOR).await? {
            self.settle_file(id).await?;
        }
        Ok(())
    }

    pub(crate) async fn remove_lapsed_files(&self) -> Result<()> {
        // Once it is not ready, no write that is under way can take it.
        let now = || vec![Utc::now().into()];
        self.store.write("UPDATE onefold_files SET ready = FALSE WHERE ready AND expires_at <= $1", now()).await?;
        loop {
            let lapsed = "SELECT id FROM onefold_files WHERE NOT ready AND expires_at <= $1 LIMIT 500";
            let rows = self.store.reader().fetch(lapsed, now()).await?;
            if rows.is_empty() {
                return Ok(());
            }
            for row in rows {
                self.remove_file(row.try_get_by_index(0)?).await?;
            }
        }
    }

    /// Lets go of the files of fields that a migration has removed. Only a start may call it: a replica that has
    /// been running may be older than the database, and not know a new field.
    pub(crate) async fn release_files_of_removed_fields(&self) -> Result<()> {
        let held = "SELECT DISTINCT entity, field FROM onefold_files WHERE entity IS NOT NULL AND expires_at IS NULL";
        for row in self.store.reader().fetch(held, Vec::new()).await? {
            let (entity, field): (String, String) = row.try_get_many_by_index()?;
            let mut fields =
                self.registry.entities.iter().filter(|each| each.lineage == entity).flat_map(|each| &each.fields);
            if !fields.any(|each| each.lineage == field && matches!(each.kind, Kind::File)) {
                let release =
                    "UPDATE onefold_files SET expires_at = $3 WHERE entity = $1 AND field = $2 AND expires_at IS NULL";
                self.store.write(release, vec![entity.into(), field.into(), (Utc::now() + LOOSE_FOR).into()]).await?;
            }
        }
        Ok(())
    }
}

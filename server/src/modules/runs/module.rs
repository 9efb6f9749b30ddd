//! What runs do beside the server, each hour, and in a purge.

use onefold_macros::boxed;
use uuid::Uuid;

use super::{
    queue::{Queue, QueuePolicy, erase_run, fail_runs},
    table::{RunRow, stored_now},
    worker::take_runs,
};
use crate::{
    engine::{Engine, Jobs, Module, Observer, Work},
    modules::files::withdraw_orphans,
    schema::{Code, Entity, Error, Record, Result},
    sql::Col,
};

impl Module for Queue {
    #[boxed]
    async fn work(&self, engine: &Engine) {
        take_runs(engine, self).await;
    }

    /// Removes the runs that are past keeping, with what they held.
    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        let db = engine.store.writer().await?;
        db.apply(RunRow::TABLE.delete([RunRow::finished_at.lt(stored_now() - self.policy.kept)])).await?;
        withdraw_orphans(&db, RunRow::id).await?;
        // Such as a run of an operation that has since been removed.
        let untaken = Error::new(Code::Timeout, "No worker took this run for a week.");
        fail_runs(&db, RunRow::due_at.lt(stored_now() - QueuePolicy::USUAL.kept), &untaken).await?;
        db.commit().await
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }

    fn holders(&self) -> Option<Col<Uuid>> {
        Some(RunRow::id)
    }

    fn jobs(&self) -> Option<&dyn Jobs> {
        Some(self)
    }
}

impl Observer for Queue {
    fn observes(&self, _: &Entity) -> bool {
        false
    }

    #[boxed]
    async fn on_purge(&self, work: &Work, _: &Record, holders: &[Uuid]) -> Result<()> {
        for holder in holders {
            if erase_run(work.db(), *holder).await? {
                work.add_note(format!("What the run {holder} has made is erased too."));
            }
        }
        Ok(())
    }
}

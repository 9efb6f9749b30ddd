//! What runs do beside the server, each hour, and in a purge.

use onefold_macros::boxed;
use sea_orm::sea_query::ExprTrait;
use uuid::Uuid;

use super::{
    queue::{Queue, QueuePolicy, erase_run, fail_runs},
    schedules::{fire_due, keep_schedules},
    table::{RunRow, stored_now},
    triggers::fire_triggers,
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
        futures_util::future::join(take_runs(engine, self), keep_schedules(engine)).await;
    }

    #[boxed]
    async fn is_busy(&self, engine: &Engine) -> Result<bool> {
        fire_due(engine, false).await?;
        let busy = RunRow::due_at.lte(engine.now()).or(RunRow::lease.is_set());
        Ok(engine.store.reader().first(RunRow::TABLE.count([busy])).await? > Some(0))
    }

    /// Removes the runs that are past keeping, with what they held.
    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        let db = engine.store.writer().await?;
        db.apply(RunRow::TABLE.delete([RunRow::finished_at.lt(stored_now() - self.policy.kept)])).await?;
        withdraw_orphans(&db, RunRow::id).await?;
        // Such as a run of an operation that has since been removed.
        let untaken = Error::new(Code::Timeout, "No worker took this run for a week.");
        fail_runs(
            &db,
            RunRow::due_at
                .lt(stored_now() - QueuePolicy::USUAL.kept)
                .and(RunRow::operation.is_in(engine.registry.automations().map(|(known, _)| known.name)).not()),
            &untaken,
        )
        .await?;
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
    fn observes(&self, entity: &Entity) -> bool {
        entity.is_watched
    }

    #[boxed]
    async fn on_write(&self, work: &Work, old: Option<&Record>, new: Option<&Record>) -> Result<()> {
        fire_triggers(work, old, new).await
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

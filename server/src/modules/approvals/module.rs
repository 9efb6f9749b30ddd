//! What becomes of proposals each hour, and in a purge.

use chrono::{TimeDelta, Utc};
use onefold_macros::boxed;
use uuid::Uuid;

use super::{
    budget::expire_usage,
    proposal::{ProposalRow as Row, Status, end_proposals},
    untrusted::expire_reads,
};
use crate::{
    engine::{Engine, Gate, Module, Observer, Work},
    schema::{Entity, Record, Result},
    sql::Col,
};

/// How long one stays after it has ended.
const KEPT: TimeDelta = TimeDelta::days(30);

pub struct Approvals;

impl Module for Approvals {
    /// Nothing depends on it: every lookup checks the time.
    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        let db = engine.store.writer().await?;
        end_proposals(engine, &db, Row::expires_at.lt(Utc::now()), Status::Expired, None).await?;
        db.apply(Row::TABLE.delete([Row::ended_at.lt(Utc::now() - KEPT)])).await?;
        db.commit().await?;
        expire_usage(&engine.store).await.and(expire_reads(&engine.store).await)
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }

    fn gate(&self) -> Option<&dyn Gate> {
        Some(self)
    }

    fn holders(&self) -> Option<Col<Uuid>> {
        Some(Row::id)
    }
}

impl Observer for Approvals {
    fn observes(&self, _: &Entity) -> bool {
        false
    }

    #[boxed]
    async fn on_purge(&self, work: &Work, _: &Record, holders: &[Uuid]) -> Result<()> {
        for holder in holders {
            let (this, why) = (|| Row::id.eq(*holder), "A record that it used has been purged.");
            // A reason may quote the record too.
            let erased = [Row::plan.set(None), Row::result.set(None), Row::reason.set(None)];
            if work.db().apply(Row::TABLE.update(erased, [this()])).await? > 0 {
                end_proposals(work.engine(), work.db(), this(), Status::Stale, Some(why)).await?;
            }
        }
        Ok(())
    }
}

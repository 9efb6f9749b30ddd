//! The queue of what goes out to other servers: mail, and the events of webhooks.
//!
//! A delivery is tried until it is taken, or for over a day. Those in one lane of one destination go one after another.

mod history;
mod sending;
mod table;

use chrono::TimeDelta;
pub use history::{Deliveries, history, send_again};
use onefold_macros::boxed;
pub use sending::{ATTEMPT_TIME, Courier, Delivery, Outcome, is_due, send_due};
pub use table::{DeliveryRow, DeliveryState, advance_lane};
use uuid::Uuid;

use crate::{
    engine::{Engine, Module, Observer, Work},
    schema::{Entity, Record, Result},
    sql::{Col, lookup},
};

/// Behind a paused webhook, or behind others of its lane.
const MOST_WAIT: TimeDelta = TimeDelta::days(30);

pub struct DeliveryLog {
    /// How long one stays after it has ended.
    pub kept: TimeDelta,
}

impl DeliveryLog {
    pub const USUAL: Self = Self { kept: TimeDelta::days(30) };
}

impl Module for DeliveryLog {
    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        use DeliveryRow as Row;
        let now = engine.now();
        let overdue =
            || [Row::status.is(DeliveryState::Pending), Row::created_at.lt(now - MOST_WAIT), Row::lease.is_null()];
        let mut lanes = lookup((Row::destination, Row::lane), overdue());
        lanes.0.distinct();
        for (destination, lane) in engine.store.reader().all(lanes).await? {
            let (db, this) = (engine.store.writer().await?, [Row::destination.eq(destination), Row::lane.eq(&lane)]);
            db.lock_id(destination).await?;
            let failed = [Row::status.set(DeliveryState::Failed), Row::due_at.set(None), Row::ended_at.set(now)];
            let count = db.apply(Row::TABLE.update(failed, overdue().into_iter().chain(this))).await?;
            tracing::error!(%destination, count, "deliveries have waited too long, and have failed");
            advance_lane(&db, destination, &lane, now).await?;
            db.commit().await?;
        }
        engine.store.apply(Row::TABLE.delete([Row::ended_at.lt(now - self.kept)])).await.map(drop)
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }

    fn holders(&self) -> Option<Col<Uuid>> {
        Some(DeliveryRow::id)
    }
}

impl Observer for DeliveryLog {
    fn observes(&self, _: &Entity) -> bool {
        false
    }

    #[boxed]
    async fn on_purge(&self, work: &Work, _: &Record, holders: &[Uuid]) -> Result<()> {
        for some in holders.chunks(1_000) {
            if work.db().apply(DeliveryRow::TABLE.delete([DeliveryRow::id.is_in(some.iter().copied())])).await? > 0 {
                work.add_note("Mail that was made from it is erased too, also if it has yet to be sent.".into());
            }
        }
        Ok(())
    }
}

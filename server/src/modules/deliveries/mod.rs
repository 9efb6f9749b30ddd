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
    sql::Col,
};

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
        engine
            .store
            .apply(DeliveryRow::TABLE.delete([DeliveryRow::ended_at.lt(engine.now() - self.kept)]))
            .await
            .map(drop)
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
            work.db().apply(DeliveryRow::TABLE.delete([DeliveryRow::id.is_in(some.iter().copied())])).await?;
        }
        Ok(())
    }
}

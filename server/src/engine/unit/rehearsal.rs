//! Runs a job more than once on one state of the database, and rolls each run back.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{
    state::Unit,
    transaction::{UnitOptions, attempt, end_transaction},
};
use crate::{
    engine::{Engine, Work},
    schema::Result,
    store::Session,
};

pub struct Rehearsals {
    engine: Engine,
    db: Arc<Session>,
    held: Option<i64>,
    units: Vec<Work>,
}

impl Rehearsals {
    /// [`Rehearsals::end`] must follow.
    pub async fn begin(engine: &Engine) -> Result<Self> {
        let db = engine.store.record_writer().await?;
        let held = db.hold_state().await?;
        Ok(Self { engine: engine.clone(), db: db.into(), held, units: Vec::new() })
    }

    /// Takes back the run before, and makes another, which lacks confirmation. Gives its unit, whose writes stand
    /// until the next. Each is a second later than the one before, so that what follows the time differs.
    pub async fn run<T, F: Future<Output = Result<T>>>(
        &mut self,
        options: UnitOptions<'_>,
        job: impl FnOnce(Work) -> F,
    ) -> Result<(Work, Result<T>)> {
        if !self.units.is_empty() {
            self.db.rewind(self.held).await?;
        }
        let unit = Unit::new(&self.engine, self.db.clone(), UnitOptions { is_confirmed: false, ..options }, true);
        let rehearsals = self.units.len() as i64;
        let work = Work::from(Unit { now: unit.now + TimeDelta::seconds(rehearsals), rehearsals, ..unit });
        self.units.push(work.clone());
        work.require_confirmation();
        let outcome = attempt(&work, options.timeout, job).await;
        Ok((work, outcome))
    }

    pub async fn end<T>(self, outcome: Result<T>) -> Result<T> {
        end_transaction(self.db, self.units, false).await.and(outcome)
    }
}

//! Group commit: plain writes that arrive together share one transaction, and so one wait for the disk.
//!
//! Each is checked and audited as if it were alone, and is answered only after the commit. A write that is refused
//! before it has changed anything leaves the others be. After any other failure the group is rolled back, and its
//! writes run one by one.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde_json::{Map, Value as Json};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{Cx, Engine, Visitor, journal::store_audit_rows, pipeline::Controls, transaction::guarded};
use crate::{
    Code, Error, Result,
    memory::Charge,
    registry::Operation,
    store::{Dialect, Session},
};

const MOST_WRITES: usize = 64;

type Outcome = Result<Map<String, Json>>;

struct Write {
    visitor: Visitor,
    operation: &'static Operation,
    arguments: Json,
    answer: oneshot::Sender<Outcome>,
    came: Instant,
    _turn: (OwnedSemaphorePermit, Charge),
}

#[derive(Default)]
pub struct Groups(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    writes: VecDeque<Write>,
    leaders: usize,
}

impl Groups {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether the transaction may be unfit for the other writes after this error.
fn spoils_group(error: &Error, dialect: Dialect) -> bool {
    // SQLite counts a key as used even where a conflict has stopped the insert.
    (error.code() == Code::Conflict && dialect == Dialect::Sqlite)
        || error.code().status() >= 500
        || error.cause().is_some()
        || error.is_lost_race()
}

impl Engine {
    /// Whether the write runs no hook, whose effects would repeat. On PostgreSQL updates stay out: they lock rows,
    /// and run side by side there anyway.
    pub(super) fn may_group(&self, operation: &Operation, arguments: &Json, controls: &Controls) -> bool {
        let is_plain = operation.name == "create_record"
            || (operation.name == "update_record" && self.store.dialect() == Dialect::Sqlite);
        let entity = arguments["entity"].as_str().and_then(|name| self.registry.entity(name));
        is_plain
            && !controls.dry_run
            && controls.idempotency_key.is_none()
            && controls.approval == super::Approval::None
            && entity.is_some_and(|entity| entity.hooks.is_none() && !entity.builtin && !entity.has_secrets())
    }

    pub(super) async fn write_in_group(
        &self,
        visitor: Visitor,
        operation: &'static Operation,
        arguments: Json,
        _turn: (OwnedSemaphorePermit, Charge),
    ) -> Outcome {
        let (answer, outcome) = oneshot::channel();
        let most_leaders = if self.store.dialect() == Dialect::Sqlite { 1 } else { 3 };
        {
            let mut waiting = self.site.groups.waiting();
            waiting.writes.push_back(Write { visitor, operation, arguments, answer, came: Instant::now(), _turn });
            if waiting.leaders < most_leaders {
                waiting.leaders += 1;
                tokio::spawn(self.clone().lead());
            }
        }
        outcome.await?
    }

    async fn lead(self) {
        loop {
            let first = {
                let mut waiting = self.site.groups.waiting();
                let Some(first) = waiting.writes.pop_front() else { return waiting.leaders -= 1 };
                first
            };
            let mut group = vec![first];
            // A leader that ended by a panic would stay counted.
            match guarded(Duration::MAX, self.commit_group(&mut group)).await {
                Ok(Some(outcomes)) => {
                    group.into_iter().zip(outcomes).for_each(|(write, outcome)| drop(write.answer.send(outcome)))
                }
                Ok(None) => group.into_iter().for_each(|write| drop(tokio::spawn(self.clone().write_alone(write)))),
                Err(error) => group.into_iter().for_each(|write| drop(write.answer.send(Err(error.clone())))),
            }
        }
    }

    async fn write_alone(self, write: Write) {
        let outcome = self.write(&write.visitor, write.operation, write.arguments, Controls::default()).await;
        drop(write.answer.send(outcome));
    }

    /// Takes in the writes that come meanwhile. `None` where nothing was committed, and each should run alone.
    async fn commit_group(&self, group: &mut Vec<Write>) -> Result<Option<Vec<Outcome>>> {
        let asked = Instant::now();
        let db = match self.store.writer().await {
            Ok(db) => Arc::new(db),
            Err(error) => {
                // After a time-out, those that have waited as long would only wait again.
                if asked.elapsed() > Duration::from_secs(1) {
                    let mut waiting = self.site.groups.waiting();
                    let overdue = waiting.writes.partition_point(|write| write.came <= asked);
                    group.extend(waiting.writes.drain(..overdue));
                }
                return Err(error);
            }
        };
        let outcomes = self.run_group(&db, group).await;
        let db = Arc::into_inner(db).ok_or_else(|| Error::internal("a context outlived its group"))?;
        let Ok(outcomes) = outcomes else {
            db.rollback().await;
            return Ok(None);
        };
        // After any other failure it is not known whether the commit took effect.
        match db.commit().await {
            Err(error) if error.is_lost_race() => Ok(None),
            committed => committed.map(|()| Some(outcomes)),
        }
    }

    async fn run_group(&self, db: &Arc<Session>, group: &mut Vec<Write>) -> Result<Vec<Outcome>> {
        db.wait_briefly_for_locks().await?;
        let (mut outcomes, mut audit, controls) = (Vec::new(), Vec::new(), Controls::default());
        while let Some(Write { visitor, operation, arguments, .. }) = group.get(outcomes.len()) {
            let cx = Cx::root(self.call_on(db.clone(), visitor, operation.name, true));
            let outcome = guarded(operation.timeout, cx.attempt(operation, arguments, &controls)).await;
            match &outcome {
                Err(error) if cx.mutations() > 0 || spoils_group(error, db.dialect()) => return Err(error.clone()),
                Err(_) => {}
                Ok(_) => {
                    audit.extend(cx.audit_rows());
                    cx.continue_generated_keys().await?;
                }
            }
            outcomes.push(outcome);
            if group.len() < MOST_WRITES {
                group.extend(self.site.groups.waiting().writes.pop_front());
            }
        }
        store_audit_rows(db, audit).await.map(|()| outcomes)
    }
}

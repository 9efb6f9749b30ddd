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

use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tracing::{Instrument, Span};

use super::{
    approval::Approval,
    state::Unit,
    transaction::{attempt, end_transaction, guarded, prepare_commit},
    work::Work,
};
use crate::{
    engine::{Call, Engine, answer_write, reserve_keys, write_alone},
    schema::{Code, CoreTool, Entity, Error, Object, Result, Source},
    sql::Dialect,
    store::{Charge, Session},
};

const MOST_WRITES: usize = 64;

/// It counts a write, and its arguments, until it has ended.
pub type WritePermit = (Charge, OwnedSemaphorePermit);

struct Queued {
    call: Call,
    answer: oneshot::Sender<Result<Object>>,
    came: Instant,
    span: Span,
    _permit: WritePermit,
}

#[derive(Default)]
pub struct Groups(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    writes: VecDeque<Queued>,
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

/// Whether the write runs no hook, whose effects would repeat. On PostgreSQL updates stay out: they lock rows,
/// and run side by side there anyway.
pub fn may_group(engine: &Engine, Call { requester, operation, arguments, controls }: &Call) -> bool {
    let is_plain = operation.tool == Some(CoreTool::CreateRecord)
        || (operation.tool == Some(CoreTool::UpdateRecord) && engine.store.dialect() == Dialect::Sqlite);
    let entity = arguments["entity"].as_str().and_then(|name| engine.registry.entity(name));
    let is_simple = |entity: &Entity| {
        let moves = entity.transitions().filter(|(_, each)| arguments["transition"] == each.name);
        let runs_code = entity.hooks.is_some() || moves.filter_map(|(_, each)| each.operation).next().is_some();
        let is_numbered = entity.fields.iter().any(|field| field.source == Source::Series);
        !runs_code && !is_numbered && entity.mapping.is_owned && !entity.builtin && !entity.has_secrets()
    };
    is_plain
        // An agent locks its budget, which would hold up the others.
        && !requester.caller.as_ref().is_some_and(|caller| caller.is_agent)
        && !controls.dry_run
        && controls.idempotency_key.is_none()
        && controls.approval == Approval::None
        && entity.is_some_and(is_simple)
}

pub async fn write_in_group(engine: &Engine, call: Call, _permit: WritePermit) -> Result<Object> {
    let (answer, outcome) = oneshot::channel();
    let most_leaders = if engine.store.dialect() == Dialect::Sqlite { 1 } else { 3 };
    {
        let mut waiting = engine.groups.waiting();
        waiting.writes.push_back(Queued { call, answer, came: Instant::now(), span: Span::current(), _permit });
        if waiting.leaders < most_leaders {
            waiting.leaders += 1;
            tokio::spawn(lead(engine.clone()));
        }
    }
    outcome.await?
}

async fn lead(engine: Engine) {
    loop {
        let first = {
            let mut waiting = engine.groups.waiting();
            let Some(first) = waiting.writes.pop_front() else { return waiting.leaders -= 1 };
            first
        };
        let mut group = vec![first];
        // A leader that ended by a panic would stay counted.
        let span = group[0].span.clone();
        match guarded(Duration::MAX, commit_group(&engine, &mut group)).instrument(span).await {
            Ok(Some(outcomes)) => {
                group.into_iter().zip(outcomes).for_each(|(write, outcome)| drop(write.answer.send(outcome)))
            }
            Ok(None) => group.into_iter().for_each(|write| drop(tokio::spawn(answer_alone(engine.clone(), write)))),
            Err(error) => group.into_iter().for_each(|write| drop(write.answer.send(Err(error.clone())))),
        }
    }
}

async fn answer_alone(engine: Engine, write: Queued) {
    drop(write.answer.send(write_alone(&engine, &write.call).instrument(write.span).await));
}

/// Takes in the writes that come meanwhile. `None` where nothing was committed, and each should run alone.
async fn commit_group(engine: &Engine, group: &mut Vec<Queued>) -> Result<Option<Vec<Result<Object>>>> {
    let asked = Instant::now();
    let db = Arc::new(engine.store.record_writer().await.inspect_err(|_| {
        // After a time-out, those that have waited as long would only wait again.
        if asked.elapsed() > Duration::from_secs(1) {
            let mut waiting = engine.groups.waiting();
            let overdue = waiting.writes.partition_point(|write| write.came <= asked);
            group.extend(waiting.writes.drain(..overdue));
        }
    })?);
    let mut units = Vec::new();
    let outcomes = run_group(engine, &db, group, &mut units).await.ok();
    match end_transaction(db, units, outcomes.is_some()).await {
        Err(error) if error.is_lost_race() => Ok(None),
        // After any other failure it is not known whether the commit took effect.
        ended => ended.map(|()| outcomes),
    }
}

fn created_by(engine: &Engine, call: &Call) -> Option<&'static Entity> {
    let name = call.arguments["entity"].as_str().filter(|_| call.operation.tool == Some(CoreTool::CreateRecord));
    engine.registry.entity(name?)
}

async fn run_group(
    engine: &Engine,
    db: &Arc<Session>,
    group: &mut Vec<Queued>,
    units: &mut Vec<Work>,
) -> Result<Vec<Result<Object>>> {
    db.wait_briefly_for_locks().await?;
    let mut outcomes = Vec::new();
    loop {
        {
            let waiting = &mut engine.groups.waiting().writes;
            group.extend(waiting.drain(..waiting.len().min(MOST_WRITES - group.len())));
        }
        let coming = &group[outcomes.len()..];
        if coming.is_empty() {
            break;
        }
        let is_alike = |a: &Queued, b: &Queued| {
            a.call.operation.name == b.call.operation.name && a.call.arguments["entity"] == b.call.arguments["entity"]
        };
        for alike in coming.chunk_by(is_alike) {
            for (at, Queued { call, span, .. }) in alike.iter().enumerate() {
                let unit = Unit::new(engine, db.clone(), call.options(), true);
                let work = Work::from(Unit { attempts: Some(Arc::default()), ..unit }).in_sets();
                units.push(work.clone());
                if let Some(entity) = created_by(engine, call).filter(|_| at == 0 && alike.len() > 2) {
                    reserve_keys(&work, entity, alike.len()).await?;
                }
                let answer = attempt(&work, call.operation.timeout, |work| answer_write(work, call));
                match answer.instrument(span.clone()).await {
                    Err(error) if work.mutations() > 0 || spoils_group(&error, db.dialect()) => return Err(error),
                    outcome => outcomes.push(outcome),
                }
            }
        }
    }
    prepare_commit(db, units).await.map(|()| outcomes)
}

//! Group commit: plain writes that arrive together share one transaction, and so one wait for the disk.
//!
//! Each is checked and audited as if it were alone, and is answered only after the commit. A write that is refused
//! before it has changed anything leaves the others be. After any other failure the group is rolled back, and its
//! writes run one by one.

use std::{
    collections::{HashSet, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tracing::{Instrument, Span};

use super::{
    approval::Approval,
    isolation::Attempts,
    state::Unit,
    transaction::{attempt, end_transaction, guarded, prepare_commit},
    work::Work,
};
use crate::{
    engine::{Call, Engine, answer_write, lock_ahead, reserve_keys, write_alone},
    schema::{Code, CoreTool, Entity, Error, Object, Result, Source},
    sql::{Cond, Dialect},
    store::{Charge, Session},
};

const MOST_WRITES: usize = 64;

/// It counts a write, and its arguments, until it has ended.
pub type WritePermit = (Charge, OwnedSemaphorePermit);

struct Queued {
    call: Call,
    entity: &'static Entity,
    answer: oneshot::Sender<Result<Object>>,
    came: Instant,
    span: Span,
    _permit: WritePermit,
}

impl Queued {
    fn is_update(&self) -> bool {
        self.call.operation.tool == Some(CoreTool::UpdateRecord)
    }

    /// Writes of one kind go to the database as a set.
    fn kind(&self) -> (&'static str, bool) {
        (self.entity.name, self.is_update())
    }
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

/// The entity of a plain write that runs no hook, whose effects would repeat.
pub fn grouped_entity(engine: &Engine, call: &Call) -> Option<&'static Entity> {
    let Call { requester, operation, arguments, controls } = call;
    let is_simple = |entity: &Entity| {
        let moves = entity.transitions().filter(|(_, each)| arguments["transition"] == each.name);
        let runs_code = entity.hooks.is_some() || moves.filter_map(|(_, each)| each.operation).next().is_some();
        let is_numbered = entity.fields.iter().any(|field| field.source == Source::Series);
        !runs_code && !is_numbered && entity.mapping.is_owned && !entity.builtin && !entity.has_secrets()
    };
    let is_plain = matches!(operation.tool, Some(CoreTool::CreateRecord | CoreTool::UpdateRecord))
        // An agent locks its budget, which would hold up the others.
        && !requester.caller.as_ref().is_some_and(|caller| caller.is_agent)
        && !controls.dry_run
        && controls.idempotency_key.is_none()
        && controls.approval == Approval::None;
    engine.registry.entity(arguments["entity"].as_str()?).filter(|entity| is_plain && is_simple(entity))
}

pub async fn write_in_group(
    engine: &Engine,
    call: Call,
    entity: &'static Entity,
    _permit: WritePermit,
) -> Result<Object> {
    let (answer, outcome) = oneshot::channel();
    let most_leaders = if engine.store.dialect() == Dialect::Sqlite { 1 } else { 3 };
    {
        let mut waiting = engine.groups.waiting();
        waiting.writes.push_back(Queued { call, entity, answer, came: Instant::now(), span: Span::current(), _permit });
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
        let (mut group, attempts) = (vec![first], Arc::<Attempts>::default());
        // A leader that ended by a panic would stay counted.
        let span = group[0].span.clone();
        match guarded(Duration::MAX, commit_group(&engine, &mut group, &attempts)).instrument(span).await {
            Ok(Some(outcomes)) => {
                group.into_iter().zip(outcomes).for_each(|(write, outcome)| drop(write.answer.send(outcome)))
            }
            Ok(None) => {
                for write in group {
                    tokio::spawn(answer_alone(engine.clone(), write, attempts.after_group()));
                }
            }
            Err(error) => group.into_iter().for_each(|write| drop(write.answer.send(Err(error.clone())))),
        }
    }
}

async fn answer_alone(engine: Engine, write: Queued, attempts: Attempts) {
    drop(write.answer.send(write_alone(&engine, &write.call, attempts).instrument(write.span).await));
}

/// Takes in the writes that come meanwhile. `None` where nothing was committed, and each should run alone.
async fn commit_group(
    engine: &Engine,
    group: &mut Vec<Queued>,
    attempts: &Arc<Attempts>,
) -> Result<Option<Vec<Result<Object>>>> {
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
    let outcomes = run_group(engine, &db, group, attempts, &mut units).await.ok();
    match end_transaction(db, units, outcomes.is_some()).await {
        Err(error) if error.is_lost_race() => Ok(None),
        // After any other failure it is not known whether the commit took effect.
        ended => ended.map(|()| outcomes),
    }
}

/// Asks the database at once what each of these writes would. `work` is that of the first.
async fn look_ahead_for(work: &Work, alike: &[Queued]) -> Result<()> {
    match alike {
        [first @ Queued { entity, .. }, _, ..] if first.is_update() => {
            let keys = alike.iter().filter_map(|write| entity.parse_id(write.call.arguments["id"].as_str()?).ok());
            let mut met = HashSet::new();
            let requesters = alike.iter().map(|write| &write.call.requester);
            let callers = requesters.filter(|each| met.insert(each.caller.as_ref().map(|it| Arc::as_ptr(it).addr())));
            let readable = Cond::any(callers.map(|each| each.view(work.engine().registry).readable(entity)));
            lock_ahead(work, entity, &Vec::from_iter(keys), readable).await
        }
        [first, _, _, ..] => reserve_keys(work, first.entity, alike.len()).await,
        _ => Ok(()),
    }
}

async fn run_group(
    engine: &Engine,
    db: &Arc<Session>,
    group: &mut Vec<Queued>,
    attempts: &Arc<Attempts>,
    units: &mut Vec<Work>,
) -> Result<Vec<Result<Object>>> {
    db.wait_briefly_for_locks().await?;
    let mut outcomes = Vec::new();
    loop {
        {
            let waiting = &mut engine.groups.waiting().writes;
            group.extend(waiting.drain(..waiting.len().min(MOST_WRITES - group.len())));
        }
        let coming = &mut group[outcomes.len()..];
        coming.sort_by_key(Queued::kind);
        for alike in coming.chunk_by(|a, b| a.kind() == b.kind()) {
            for (at, Queued { call, span, .. }) in alike.iter().enumerate() {
                let unit = Unit::new(engine, db.clone(), call.options(), true);
                let work = Work::from(Unit { attempts: Some(attempts.clone()), ..unit }).in_sets();
                match units.last().filter(|_| at > 0) {
                    Some(earlier) => work.follow(earlier),
                    None => look_ahead_for(&work, alike).await?,
                }
                units.push(work.clone());
                let answer = attempt(&work, call.operation.timeout, |work| answer_write(work, call));
                match answer.instrument(span.clone()).await {
                    Err(error) if work.mutations() > 0 || spoils_group(&error, db.dialect()) => return Err(error),
                    outcome => outcomes.push(outcome),
                }
            }
        }
        // Rows that are locked in one round are locked in one order, so that two groups do not deadlock.
        if coming.is_empty() || (db.dialect() == Dialect::Postgres && coming.iter().any(Queued::is_update)) {
            break;
        }
    }
    prepare_commit(db, units).await.map(|()| outcomes)
}

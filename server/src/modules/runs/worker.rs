//! Takes runs from the queue, keeps their leases, and records how each ends.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::TimeDelta;
use serde_json::Value as Json;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, field::Empty};
use uuid::Uuid;

use super::{
    queue::{Attempt, Queue, claim_run, end_run, erase_run},
    run::Run,
    table::{RunRow, RunState},
};
use crate::{
    engine::{
        Engine, Handler, Reply, guarded,
        traces::{joined, note_failure, spawn_in_span},
    },
    schema::{Code, Error, Result, SPANS, limits},
    store::Session,
};

/// How often a worker looks for runs that it was not told of, and stores what a handler has reported.
const TICK: Duration = Duration::from_millis(250);
/// A run that has lost its worker this often is taken to be the cause.
const MOST_CRASHES: i64 = 5;

/// The runs of a large change come last, and leave a worker free where there are several.
async fn claim_next(engine: &Engine, queue: &Queue, busy: &[(Uuid, bool)]) -> Result<Option<Attempt>> {
    let ids: Vec<_> = busy.iter().map(|(id, _)| *id).collect();
    let has_room = busy.iter().filter(|(_, is_bulk)| *is_bulk).count() < usize::from(queue.policy.workers - 1).max(1);
    match claim_run(engine, queue.policy, &ids, false).await? {
        None if has_room => claim_run(engine, queue.policy, &ids, true).await,
        claimed => Ok(claimed),
    }
}

/// Works until the server stops, and then hands its runs back.
pub async fn take_runs(engine: &Engine, queue: &Queue) {
    let stop = &engine.stop;
    let (mut attempts, mut busy) = (JoinSet::new(), HashMap::new());
    let has_work = engine.registry.operations.iter().any(|operation| operation.is_background());
    while has_work && !stop.is_cancelled() {
        if busy.len() < queue.policy.workers.into() {
            match claim_next(engine, queue, &busy.values().copied().collect::<Vec<_>>()).await {
                Ok(Some(claim)) => {
                    let (id, is_bulk, run) = (claim.id, claim.is_bulk, Arc::new(Run::new(engine.clone(), claim)));
                    busy.insert(attempts.spawn(attend_in_span(run)).id(), (id, is_bulk));
                    continue;
                }
                Ok(None) => {}
                Err(error) => {
                    tracing::warn!(?error, "the queue cannot be read");
                    stop.run_until_cancelled(sleep(4 * TICK)).await;
                }
            }
        }
        tokio::select! {
            Some(ended) = attempts.join_next_with_id() => {
                busy.remove(&ended.map_or_else(|error| error.id(), |(task, ())| task));
            }
            () = queue.news.notified() => {}
            () = sleep(TICK) => {}
            () = stop.cancelled() => {}
        }
    }
    while attempts.join_next().await.is_some() {}
}

async fn attend_in_span(run: Arc<Run>) {
    let Attempt { id, operation, attempt, traceparent, .. } = &run.claim;
    let span = tracing::debug_span!(
        target: SPANS, "run", otel.name = format!("run {}", operation.name), otel.kind = "consumer", onefold.run_id = %id,
        onefold.attempt = attempt, error.type = Empty, otel.status_code = Empty,
    );
    let span = joined(span, traceparent.as_deref());
    let logged = span.in_scope(|| tracing::info_span!("run", %id));
    attend(run, &span).instrument(logged).instrument(span.clone()).await;
}

async fn attend(run: Arc<Run>, span: &Span) {
    // A task of its own, so that a handler that computes for long does not hold up its lease.
    let mut handler = AbortOnDropHandle::new(spawn_in_span(handle(run.clone())));
    let outcome = tokio::select! {
        outcome = &mut handler => Some(outcome.unwrap_or_else(|error| Err(error.into()))),
        () = keep_lease(&run) => return,
        () = run.engine.stop.cancelled() => None,
    };
    drop(handler);
    if let Some(Err(error)) = &outcome {
        note_failure(span, error.code().name());
    }
    // If it cannot be recorded, the lease expires and the run is taken up again.
    if let Err(error) = record(&run, outcome).await {
        tracing::warn!(?error, "the end of an attempt was not recorded");
    }
}

async fn handle(run: Arc<Run>) -> Result<Json> {
    let Attempt { operation, arguments, crashes, failures, .. } = &run.claim;
    let (handle, retries) = (operation.handler.get::<Handler<Run>>()?, operation.retries.unwrap_or_default());
    let spent = operation.outside_effects && crashes + failures > retries.into();
    if spent || *crashes > MOST_CRASHES {
        let why = if spent { "it has outside effects, so it is not repeated" } else { "that has happened too often" };
        return Err(Error::conflict(format!("The server stopped in the middle of this run, and {why}.")));
    }
    run.requester().await?;
    run.load_decisions().await?;
    let result = guarded(operation.timeout, run.engine.keyring.lend(handle(&run, arguments.clone()))).await.map_err(
        |error| match error.code() {
            Code::Timeout if error.cause().is_none() => Error::new(
                Code::Timeout,
                format!("The run passed its time limit of {} s.", operation.timeout.as_secs()),
            ),
            _ => error,
        },
    )?;
    let result = match result {
        Reply::Value(result) => result,
        Reply::Answer(answer) => answer.into_members()?.into(),
    };
    match result.to_string().len() {
        ..=limits::BODY_BYTES => Ok(result),
        _ => Err(Error::invalid("The result is too large to keep. The operation should store it as an artifact.")),
    }
}

/// Stores the report, and extends the lease. Gives `false` where the run is no longer this worker's.
async fn renew(run: &Run, db: &Session, has_news: bool) -> Result<bool> {
    let (report, now) = (run.report().clone(), run.engine.now());
    match run.store_sources(db).await {
        Err(error) if error.code() == Code::Conflict => return erase_run(db, run.id()).await.map(|_| false),
        stored => drop(stored?),
    }
    let (done, total) = report.progress.map(|(done, total)| (done.cast_signed(), total.cast_signed())).unzip();
    let values = [
        RunRow::due_at.set(now + run.claim.policy.lease),
        RunRow::phase.set(report.phase),
        RunRow::done.set(done),
        RunRow::total.set(total),
        RunRow::usage.set(serde_json::to_string(&report.usage)?),
        RunRow::events.set(serde_json::to_string(&report.events)?),
    ];
    Ok(db.apply(run.update(values.into_iter().chain(has_news.then(|| RunRow::updated_at.set(now))))).await? == 1)
}

/// Returns when the run has been cancelled or taken over.
async fn keep_lease(run: &Run) {
    let every = (run.claim.policy.lease / 3).to_std().unwrap_or(TICK).min(4 * TICK);
    let (mut renewed, mut stored) = (Instant::now(), 0);
    loop {
        sleep(TICK.min(every)).await;
        let revision = run.report().revision;
        if revision == stored && renewed.elapsed() < every {
            continue;
        }
        let renewal = async {
            let db = run.engine.store.urgent_writer().await?;
            let is_held = renew(run, &db, revision != stored).await?;
            db.commit().await.map(|()| is_held)
        };
        match renewal.await {
            Ok(true) => (renewed, stored) = (Instant::now(), revision),
            Ok(false) => return,
            Err(error) => tracing::warn!(?error, "a lease was not renewed"),
        }
    }
}

/// No outcome means that the server is stopping.
async fn record(run: &Run, outcome: Option<Result<Json>>) -> Result<()> {
    let Attempt { id, lease, operation, failures, .. } = run.claim;
    let retries = operation.retries.unwrap_or_default().into();
    // What becomes of it: its state, the failures to add, and the pause before it is due again.
    let (state, outcome, again) = match outcome {
        Some(Ok(result)) => (RunState::Completed, Some(result), None),
        Some(Err(error)) => {
            let problem = error.publish(&id.to_string());
            // A refusal would only come again. A database that is out of reach says nothing about the run.
            let is_outage = error.code() == Code::Unavailable && !operation.outside_effects && failures < MOST_CRASHES;
            let is_retried = is_outage || (error.code().status() >= 500 && failures < retries);
            let pause = is_retried.then(|| TimeDelta::seconds(1 << failures.min(8)));
            pause.inspect(|_| run.event(&format!("Attempt {} failed: {}", run.attempt(), error.detail())));
            (
                if is_retried { RunState::Pending } else { RunState::Failed },
                Some(problem),
                pause.map(|pause| (1_i64, pause)),
            )
        }
        // Left as running, it counts as a crash.
        None if operation.outside_effects => (RunState::Running, None, Some((0, TimeDelta::zero()))),
        None => (RunState::Pending, None, Some((0, TimeDelta::zero()))),
    };
    let db = run.engine.store.writer().await?;
    renew(run, &db, true).await?;
    if let Some((failed, pause)) = again {
        db.apply(run.update([
            RunRow::status.set(state),
            RunRow::failures.add(failed),
            RunRow::due_at.set(run.engine.now() + pause),
            RunRow::lease.set(None),
        ]))
        .await?;
    } else if end_run(&db, id, Some(lease), state, outcome.as_ref()).await? {
        tracing::info!(operation = operation.name, %state, "a run ended");
    }
    db.commit().await
}

//! The queue: a run is stored in its caller's transaction, and a worker holds it by a lease.
//!
//! `due_at` is when a worker may take a run: at once, after a pause before a retry or for approval, or when a lease expires. It is
//! null once the run has ended. Every change is conditional on the state, so exactly one final state wins.

use std::sync::Arc;

use chrono::TimeDelta;
use onefold_macros::boxed;
use sea_orm::sea_query::{Expr, ExprTrait, LockBehavior, LockType};
use serde_json::{Value as Json, json};
use tokio::sync::Notify;
use uuid::Uuid;

use super::table::{RunRow, RunState, StepRow, stored_now};
use crate::{
    engine::{Engine, Jobs, Sources, Surface, Work, encrypt_secret, traces::traceparent},
    modules::{approvals::withdraw_proposals, files::withdraw_artifacts, identity::Delegation},
    schema::{Caller, Code, Error, Object, Operation, Result, mask_secrets, members_of},
    sql::{Assignment, lookup},
    store::Session,
};

#[derive(Clone, Copy)]
pub struct QueuePolicy {
    pub workers: u8,
    pub lease: TimeDelta,
    pub per_user: u32,
    pub kept: TimeDelta,
}

impl QueuePolicy {
    pub const USUAL: Self = Self { workers: 4, lease: TimeDelta::seconds(15), per_user: 250, kept: TimeDelta::days(7) };
}

pub struct Queue {
    pub policy: QueuePolicy,
    /// Tells this process's workers of a new run. Other replicas find it when they next look.
    pub(super) news: Arc<Notify>,
}

impl Queue {
    pub fn new(policy: QueuePolicy) -> Self {
        Self { policy, news: Arc::default() }
    }

    /// Takes the arguments as the handler gets them, and as they are shown.
    pub(super) async fn store(
        &self,
        work: &Work,
        (id, operation): (Uuid, &Operation),
        user: &Caller,
        arguments: [Json; 2],
        more: impl IntoIterator<Item = Assignment>,
    ) -> Result<()> {
        let [arguments, shown] = arguments.map(|arguments| arguments.to_string());
        let arguments = if work.engine().keyring.is_required { encrypt_secret(work, &arguments)? } else { arguments };
        let values = [
            RunRow::id.set(id),
            RunRow::operation.set(operation.name),
            RunRow::user_id.set(user.id),
            RunRow::tenant_id.set(user.tenant),
            RunRow::client.set(user.client.clone()),
            RunRow::mandate.set(serde_json::to_string(&Delegation::of(user))?),
            RunRow::arguments.set(arguments),
            RunRow::shown_arguments.set(shown),
            RunRow::traceparent.set(traceparent()),
            RunRow::created_at.set(work.now()),
            RunRow::updated_at.set(work.now()),
        ];
        work.db().apply(RunRow::TABLE.insert(values.into_iter().chain(more))).await?;
        work.state().runs_started += 1;
        if work.state().runs_started == 1 {
            let news = self.news.clone();
            work.after_commit(async move {
                news.notify_one();
                Ok(())
            });
        }
        Ok(())
    }
}

/// One attempt at a run.
pub struct Attempt {
    pub policy: QueuePolicy,
    pub id: Uuid,
    pub lease: Uuid,
    pub operation: &'static Operation,
    pub delegation: Delegation,
    pub surface: Surface,
    pub arguments: Json,
    pub change_id: Uuid,
    pub attempt: i64,
    /// Earlier attempts that failed, and that lost their worker.
    pub failures: i64,
    pub crashes: i64,
    pub events: String,
    /// The last purge before this attempt.
    pub last_purge: i64,
    pub is_bulk: bool,
    /// The span that started it.
    pub traceparent: Option<String>,
}

pub fn erased_run() -> Error {
    Error::conflict("A record that this run used has been purged, so what the run made is erased.")
}

impl Jobs for Queue {
    #[boxed]
    async fn enqueue(&self, work: &Work, operation: &Operation, arguments: Json) -> Result<Object> {
        let (user, db, id, most) = (work.user()?, work.db(), Uuid::now_v7(), self.policy.per_user);
        db.lock_id(user.id).await?;
        if db.first(RunRow::TABLE.count([RunRow::user_id.eq(user.id), RunRow::due_at.is_set()])).await?
            >= Some(most.into())
        {
            return Err(Error::new(
                Code::RateLimited,
                format!("You have {most} unfinished runs. Wait for some, or cancel some."),
            ));
        }
        let mut shown = arguments.clone();
        mask_secrets(&operation.input, &mut shown);
        let more = [
            RunRow::surface.set(work.surface().name()),
            RunRow::change_id.set(work.change_id()),
            RunRow::due_at.set(work.now()),
        ];
        self.store(work, (id, operation), user, [arguments, shown], more).await?;
        Ok(members_of(json!({"run_id": id, "status": RunState::Pending})))
    }

    #[boxed]
    async fn wake(&self, db: &Session, id: Uuid) -> Result<()> {
        let waiting = [RunRow::id.eq(id), RunRow::status.eq(RunState::Pending)];
        db.apply(RunRow::TABLE.update([RunRow::due_at.set(stored_now())], waiting)).await.map(drop)
    }
}

/// Ends a run that has not ended, and says whether it did. With a lease, only while that still holds the run.
pub async fn end_run(
    db: &Session,
    id: Uuid,
    lease: Option<Uuid>,
    state: RunState,
    outcome: Option<&Json>,
) -> Result<bool> {
    // The arguments may hold secrets, and the steps' results are of no more use.
    let now = stored_now();
    let ended = [
        RunRow::status.set(state),
        RunRow::outcome.set(outcome.map(Json::to_string)),
        RunRow::finished_at.set(now),
        RunRow::updated_at.set(now),
        RunRow::due_at.set(None),
        RunRow::lease.set(None),
        RunRow::arguments.set(None),
    ];
    let unfinished =
        [RunRow::id.eq(id), RunRow::due_at.is_set()].into_iter().chain(lease.map(|lease| RunRow::lease.eq(lease)));
    let has_ended = db.apply(RunRow::TABLE.update(ended, unfinished)).await? == 1;
    if has_ended {
        db.apply(StepRow::TABLE.delete([StepRow::run_id.eq(id)])).await?;
        withdraw_proposals(db, Some(id), "Its run has ended.").await?;
    }
    Ok(has_ended)
}

/// Gives how many there were.
pub async fn fail_runs(db: &Session, which: Expr, why: &Error) -> Result<usize> {
    let ids = db.all(lookup(RunRow::id, [which])).await?;
    for id in &ids {
        end_run(db, *id, None, RunState::Failed, Some(&why.publish(""))).await?;
    }
    Ok(ids.len())
}

pub async fn fail_unfinished_runs(db: &Session, why: &Error) -> Result<usize> {
    fail_runs(db, RunRow::due_at.is_set(), why).await
}

pub async fn count_unfinished_runs(db: &Session) -> Result<i64> {
    Ok(db.first(RunRow::TABLE.count([RunRow::due_at.is_set()])).await?.unwrap_or_default())
}

/// Erases all that a run has kept which may hold a purged record's values. A run that has not ended fails.
/// It says whether there is such a run.
pub async fn erase_run(db: &Session, id: Uuid) -> Result<bool> {
    let why = erased_run().publish("");
    end_run(db, id, None, RunState::Failed, Some(&why)).await?;
    let erased = [
        RunRow::outcome.set_to(Expr::case(RunRow::status.ne(RunState::Completed), why.to_string())),
        RunRow::shown_arguments.set("{}"),
        RunRow::phase.set(None),
        RunRow::usage.set("{}"),
        RunRow::events.set("[]"),
    ];
    let exists = db.apply(RunRow::TABLE.update(erased, [RunRow::id.eq(id)])).await? == 1;
    withdraw_artifacts(db, id).await.map(|()| exists)
}

/// Takes the run that has been due longest, of an operation that this binary has, and not among `busy`: a
/// lease of this process may have expired only because its renewal is waiting for the database.
pub async fn claim_run(engine: &Engine, policy: QueuePolicy, busy: &[Uuid], is_bulk: bool) -> Result<Option<Attempt>> {
    let known =
        engine.registry.operations.iter().filter(|operation| operation.is_background()).map(|operation| operation.name);
    let wanted =
        [RunRow::operation.is_in(known), RunRow::id.is_in(busy.iter().copied()).not(), RunRow::is_bulk.is(is_bulk)];
    let due = |now| {
        lookup(RunRow::id, wanted.clone().into_iter().chain([RunRow::due_at.lte(now)]))
            .ascending(RunRow::due_at)
            .limit(1)
    };
    // Looking first keeps an idle worker away from SQLite's write lock.
    if engine.store.reader().first(due(engine.now())).await?.is_none() {
        return Ok(None);
    }
    let db = engine.store.writer().await?;
    let last_purge = Sources::last_purge(&db).await?;
    let (now, lease) = (engine.now(), Uuid::new_v4());
    let mut next = due(now);
    next.0.lock_with_behavior(LockType::Update, LockBehavior::SkipLocked);
    let Some(id) = db.first(next).await? else {
        return db.commit().await.map(|()| None);
    };
    let crashed = Expr::case(RunRow::status.eq(RunState::Running), 1).finally(0);
    let taken = [
        RunRow::crashes.set_to(RunRow::crashes.expr().add(crashed)),
        RunRow::status.set(RunState::Running),
        RunRow::attempts.add(1),
        RunRow::lease.set(lease),
        RunRow::due_at.set(now + policy.lease),
        RunRow::updated_at.set(now),
        RunRow::started_at.set_to(RunRow::started_at.expr().if_null(now)),
    ];
    let columns = (
        RunRow::operation,
        RunRow::mandate,
        RunRow::surface,
        RunRow::arguments,
        RunRow::change_id,
        RunRow::attempts,
        RunRow::failures,
        RunRow::crashes,
        RunRow::events,
        RunRow::traceparent,
    );
    let row = db.apply_returning(RunRow::TABLE.update(taken, [RunRow::id.eq(id)]), columns).await?;
    db.commit().await?;
    let Some((name, delegation, surface, arguments, change_id, attempt, failures, crashes, events, traceparent)) = row
    else {
        return Ok(None);
    };
    Ok(Some(Attempt {
        operation: engine.registry.operation(&name).ok_or_else(|| Error::internal("a run's operation is missing"))?,
        delegation: serde_json::from_str(&delegation)?,
        surface: Surface::named(&surface),
        arguments: serde_json::from_str(&engine.keyring.decrypt(&arguments.unwrap_or_default())?)?,
        policy,
        id,
        lease,
        change_id,
        attempt,
        failures,
        crashes,
        events,
        last_purge,
        is_bulk,
        traceparent,
    }))
}

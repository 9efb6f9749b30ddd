//! The queue: a run is stored in its caller's transaction, and a worker holds it by a lease.
//!
//! `due_at` is when a worker may take a run: at once, after a pause before a retry, or when a lease lapses. It is
//! null once the run has ended. Every change is conditional on the state, so exactly one final state wins.

use chrono::TimeDelta;
use serde_json::{Map, Value as Json, json};
use tokio::sync::Notify;
use uuid::Uuid;

use super::RunState;
use crate::{
    Code, Cx, Error, Result, Timestamp,
    engine::{Engine, Sources, Surface},
    identity::Mandate,
    registry::Operation,
    store::{Dialect, Session},
    value::mask_secrets,
};

#[derive(Clone, Copy)]
pub struct Policy {
    pub workers: u8,
    pub lease: TimeDelta,
    pub per_user: u32,
    pub kept: TimeDelta,
}

impl Policy {
    pub const USUAL: Self = Self { workers: 4, lease: TimeDelta::seconds(15), per_user: 250, kept: TimeDelta::days(7) };
}

pub struct Queue {
    pub policy: Policy,
    /// Tells this process's workers of a new run. Other replicas find it when they next look.
    pub(super) news: Notify,
}

impl Queue {
    pub fn new(policy: Policy) -> Self {
        Self { policy, news: Notify::new() }
    }
}

/// One attempt at a run.
pub(super) struct Claim {
    pub id: Uuid,
    pub lease: Uuid,
    pub operation: &'static Operation,
    pub mandate: Mandate,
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
}

impl Cx {
    /// Stores a run of the operation. It starts only if this transaction commits.
    pub(crate) async fn enqueue(
        &self,
        operation: &Operation,
        arguments: Json,
        change_id: Uuid,
    ) -> Result<Map<String, Json>> {
        let (user, engine, id) = (self.user()?, self.engine().clone(), Uuid::now_v7());
        self.db().take_turns(user.id).await?;
        let unfinished = "SELECT count(*) FROM onefold_runs WHERE user_id = $1 AND due_at IS NOT NULL";
        let most = engine.site.queue.policy.per_user;
        if self.db().one::<i64>(unfinished, vec![user.id.into()]).await? >= Some(most.into()) {
            return Err(Error::new(
                Code::RateLimited,
                format!("You have {most} unfinished runs. Wait for some, or cancel some."),
            ));
        }
        let mut shown = arguments.clone();
        mask_secrets(&operation.input, &mut shown);
        let arguments = arguments.to_string();
        let arguments = if engine.keyring.is_required { self.encrypt(&arguments)? } else { arguments };
        let insert = "INSERT INTO onefold_runs \
            (id, operation, user_id, tenant_id, client, surface, mandate, arguments, shown_arguments, change_id, \
            created_at, updated_at, due_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11, $11)";
        let values = vec![
            id.into(),
            operation.name.into(),
            user.id.into(),
            user.tenant.into(),
            user.client.clone().into(),
            self.surface().name().into(),
            serde_json::to_string(&user.mandate()?)?.into(),
            arguments.into(),
            shown.to_string().into(),
            change_id.into(),
            self.now().into(),
        ];
        self.db().run(insert, values).await?;
        self.after_commit(async move {
            engine.site.queue.news.notify_one();
            Ok(())
        });
        Ok(crate::object(json!({"run_id": id, "status": RunState::Pending})))
    }
}

/// Ends a run that has not ended, and says whether it did. With a lease, only while that still holds the run.
pub(super) async fn end(
    db: &Session,
    id: Uuid,
    lease: Option<Uuid>,
    state: RunState,
    outcome: Option<&Json>,
) -> Result<bool> {
    // The arguments may hold secrets, and the steps' results are of no more use.
    let end = "UPDATE onefold_runs SET status = $3, outcome = $4, finished_at = $5, updated_at = $5, \
        due_at = NULL, lease = NULL, arguments = NULL WHERE id = $1 AND due_at IS NOT NULL AND ($2 IS NULL OR lease = $2)";
    let values =
        vec![id.into(), lease.into(), state.as_str().into(), outcome.map(Json::to_string).into(), super::now().into()];
    let has_ended = db.run(end, values).await? == 1;
    if has_ended {
        db.run("DELETE FROM onefold_run_steps WHERE run_id = $1", vec![id.into()]).await?;
    }
    Ok(has_ended)
}

/// Gives how many there were.
pub async fn fail_unfinished(db: &Session, why: &Error) -> Result<usize> {
    let rows = db.fetch("SELECT id FROM onefold_runs WHERE due_at IS NOT NULL", Vec::new()).await?;
    for row in &rows {
        end(db, row.try_get_by_index(0)?, None, RunState::Failed, Some(&why.publish(""))).await?;
    }
    Ok(rows.len())
}

pub(super) fn erased() -> Error {
    Error::conflict("A record that this run used has been purged, so what the run made is erased.")
}

/// Erases all that a run has kept which may hold a purged record's values. A run that has not ended fails.
/// It says whether there is such a run.
pub async fn erase(db: &Session, id: Uuid) -> Result<bool> {
    let why = erased().publish("");
    end(db, id, None, RunState::Failed, Some(&why)).await?;
    let erase = "UPDATE onefold_runs SET outcome = CASE WHEN status <> 'completed' THEN $2 END, \
        shown_arguments = '{}', phase = NULL, usage = '{}', \
        events = '[]' WHERE id = $1";
    let exists = db.run(erase, vec![id.into(), why.to_string().into()]).await? == 1;
    let artifacts = "UPDATE onefold_files SET ready = FALSE, expires_at = $2 WHERE run_id = $1";
    db.run(artifacts, vec![id.into(), super::now().into()]).await.map(|_| exists)
}

impl Engine {
    /// Takes the run that has been due longest, of an operation that this binary has, and not among `busy`: a
    /// lease of this process may have lapsed only because its renewal is waiting for the database.
    pub(super) async fn claim_run(&self, busy: &[Uuid]) -> Result<Option<Claim>> {
        let known = self.registry.operations.iter().filter(|operation| operation.is_background());
        let known: Vec<_> = known.map(|operation| format!("'{}'", operation.name)).collect();
        let others: String = (0..busy.len()).map(|at| format!(" AND id <> ${}", at + 2)).collect();
        let due = format!(
            "SELECT id FROM onefold_runs WHERE due_at <= $1 AND operation IN ({}){others} ORDER BY due_at LIMIT 1",
            known.join(", ")
        );
        let at =
            |now: Timestamp| [now.into()].into_iter().chain(busy.iter().map(|id| (*id).into())).collect::<Vec<_>>();
        // Looking first keeps an idle worker away from SQLite's write lock.
        if self.store.reader().one::<Uuid>(&due, at(super::now())).await?.is_none() {
            return Ok(None);
        }
        let db = self.store.writer().await?;
        let last_purge = Sources::last_purge(&db).await?;
        let (now, lease) = (super::now(), Uuid::new_v4());
        let skipping = if db.dialect() == Dialect::Postgres { " FOR UPDATE SKIP LOCKED" } else { "" };
        let Some(id) = db.one::<Uuid>(&(due + skipping), at(now)).await? else {
            return db.commit().await.map(|()| None);
        };
        let take = "UPDATE onefold_runs SET crashes = crashes + CASE WHEN status = 'running' THEN 1 ELSE 0 END, \
            status = 'running', attempts = attempts + 1, lease = $2, due_at = $3, updated_at = $4, \
            started_at = COALESCE(started_at, $4) WHERE id = $1 \
            RETURNING operation, mandate, surface, arguments, change_id, attempts, failures, crashes, events";
        let values = vec![id.into(), lease.into(), (now + self.site.queue.policy.lease).into(), now.into()];
        let row = db.one::<(String, String, String, String, _, _, _, _, _)>(take, values).await?;
        db.commit().await?;
        let Some((name, mandate, surface, arguments, change_id, attempt, failures, crashes, events)) = row else {
            return Ok(None);
        };
        Ok(Some(Claim {
            operation: self.registry.operation(&name).ok_or_else(|| Error::internal("a run's operation is missing"))?,
            mandate: serde_json::from_str(&mandate)?,
            surface: Surface::named(&surface),
            arguments: serde_json::from_str(&self.keyring.decrypt(&arguments)?)?,
            id,
            lease,
            change_id,
            attempt,
            failures,
            crashes,
            events,
            last_purge,
        }))
    }

    /// Removes the runs that are past keeping, and lets go of the artifacts of runs that are gone.
    pub(crate) async fn sweep_runs(&self) -> Result<()> {
        let (db, kept) = (self.store.writer().await?, self.site.queue.policy.kept);
        db.run("DELETE FROM onefold_runs WHERE finished_at < $1", vec![(super::now() - kept).into()]).await?;
        let orphans = "UPDATE onefold_files SET expires_at = $1 WHERE run_id IS NOT NULL AND expires_at IS NULL \
            AND NOT EXISTS (SELECT 1 FROM onefold_runs r WHERE r.id = run_id)";
        db.run(orphans, vec![super::now().into()]).await?;
        // Such as a run of an operation that has since been removed.
        let stale = vec![(super::now() - Policy::USUAL.kept).into()];
        for row in db.fetch("SELECT id FROM onefold_runs WHERE due_at < $1", stale).await? {
            let problem = Error::new(Code::Timeout, "No worker took this run for a week.").publish("");
            end(&db, row.try_get_by_index(0)?, None, RunState::Failed, Some(&problem)).await?;
        }
        db.commit().await
    }
}

//! Starts a run as a service identity, and stops runs that set one another off without end.

use serde_json::Value as Json;
use uuid::Uuid;

use super::{
    queue::{Queue, end_run},
    table::{RunRow, RunState},
};
use crate::{
    engine::{Surface, Work},
    modules::identity::declared_identity,
    schema::{AuthMethod, Caller, Error, Operation, Result, ServiceRun, Timestamp},
};

/// Of the runs that one change starts, those after so many wait for all others.
const PROMPT_RUNS: usize = 20;
/// How often an operation may be in one chain, and how many runs may repeat one in all the branches of a chain.
const ROUNDS: usize = 5;
const REPEATS: i64 = 1_000;

pub struct Start {
    pub operation: &'static Operation,
    /// As the handler gets them, and as they are shown.
    pub arguments: [Json; 2],
    pub tenant: Option<Uuid>,
    pub due_at: Timestamp,
    pub surface: Surface,
    /// What has set it off. The audit gives it as the client.
    pub cause: String,
}

impl Start {
    /// At once, and set off by the change under way.
    pub fn by_change(work: &Work, surface: Surface, operation: &'static Operation, arguments: [Json; 2]) -> Self {
        Self {
            operation,
            arguments,
            tenant: None,
            due_at: work.now(),
            surface,
            cause: format!("change {}", work.change_id()),
        }
    }
}

/// Gives the run's id.
#[onefold_macros::boxed]
pub async fn start_run(
    work: &Work,
    Start { operation, arguments, tenant, due_at, surface, cause }: Start,
) -> Result<Uuid> {
    let (db, id) = (work.db(), Uuid::now_v7());
    let automation = operation.automation.as_ref().ok_or_else(|| Error::internal("the operation has no `acts_as`"))?;
    // A run that comes back a while later is no loop.
    let parent =
        work.caller().and_then(Caller::service_run).filter(|_| due_at < work.now() + chrono::TimeDelta::minutes(1));
    let (mut chain, first) = parent.map_or((Vec::new(), id), |parent| (parent.chain.clone(), parent.first));
    let rounds = chain.iter().filter(|name| *name == operation.name).count();
    chain.push(operation.name.into());
    let is_loop = rounds >= ROUNDS
        || (rounds > 0 && db.first(RunRow::TABLE.count([RunRow::repeats.eq(first)])).await? >= Some(REPEATS));
    let stopped = is_loop.then(|| format!("A loop was stopped: {}.", chain.join(" set off ")));
    let is_bulk = parent.is_some_and(|parent| parent.is_bulk)
        || (surface != Surface::Schedule && work.state().runs_started >= PROMPT_RUNS);
    let run = ServiceRun { id, operation: operation.name.into(), tenant, chain, first, is_bulk };
    let user_id = declared_identity(work, automation.identity).await?;
    let user = Caller { proof: AuthMethod::Service(run.into()), client: Some(cause), tenant, ..Caller::admin(user_id) };
    let more = [
        RunRow::surface.set(surface.name()),
        RunRow::change_id.set(Uuid::now_v7()),
        RunRow::due_at.set(due_at),
        RunRow::is_bulk.set(is_bulk),
        RunRow::repeats.set((rounds > 0 && !is_loop).then_some(first)),
    ];
    work.engine().module::<Queue>()?.store(work, (id, operation), &user, arguments, more).await?;
    if let Some(why) = stopped {
        tracing::error!(run = %id, "{why}");
        end_run(db, id, None, RunState::Failed, Some(&Error::conflict(why).publish(""))).await?;
    }
    Ok(id)
}

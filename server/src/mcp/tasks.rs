//! Shows runs as tasks, to clients that declare the tasks extension. A task's id is its run's.

use rmcp::model::{CallToolResult, DetailedTask, Task, TaskPayload, TaskStatus};
use serde_json::{Value as Json, json};

use crate::{
    Error, Result,
    engine::{Engine, Visitor},
    runs::{RunState, RunStatus},
};

const POLL_MS: u64 = 1_000;

pub struct Tasks<'a> {
    pub engine: &'a Engine,
    pub visitor: &'a Visitor,
}

impl Tasks<'_> {
    async fn call(&self, tool: &str, id: &str) -> Result<Json> {
        let arguments = crate::object(json!({"run_id": id}));
        self.engine.call(self.visitor, self.engine.tool(self.visitor, tool)?, arguments).await.map(Json::Object)
    }

    async fn run(&self, id: &str) -> Result<RunStatus> {
        let id = id.parse().map_err(|_| Error::not_found("No task has this id."))?;
        self.engine.reading(self.visitor, "get_run_status").run_status(id).await
    }

    fn task(&self, run: &RunStatus) -> Task {
        let [created, updated] = [run.created_at, run.updated_at].map(|time| time.to_rfc3339());
        // The time to live counts from the creation, and a run is kept from its end.
        let kept = run.finished_at.map(|end| end - run.created_at + self.engine.site.queue.policy.kept);
        let progress = run.progress.as_ref().map(|progress| format!(" ({} of {})", progress.done, progress.total));
        let phase = run.phase.as_deref().filter(|_| run.status == RunState::Running).unwrap_or(run.status.as_str());
        let mut task = Task::new(run.run_id, TaskStatus::Working, created, updated).with_poll_interval_ms(POLL_MS);
        task.ttl_ms = kept.map(|kept| kept.num_milliseconds().unsigned_abs());
        task.with_status_message(format!("{phase}{}", progress.unwrap_or_default()))
    }

    pub async fn started(&self, id: &str) -> Result<Task> {
        Ok(self.task(&self.run(id).await?))
    }

    pub async fn get(&self, id: &str) -> Result<DetailedTask> {
        let run = self.run(id).await?;
        // The extension keeps `failed` for faults of the protocol: a tool's own error is a completed result.
        let result = match run.status {
            RunState::Pending | RunState::Running => {
                return Ok(DetailedTask::new(self.task(&run), TaskPayload::Working));
            }
            RunState::Cancelled => return Ok(DetailedTask::new(self.task(&run), TaskPayload::Cancelled)),
            RunState::Completed => CallToolResult::structured(self.call("get_run_result", id).await?),
            RunState::Failed => super::handler::failure(&json!(run.error)),
        };
        Ok(DetailedTask::new(self.task(&run), TaskPayload::Completed { result: crate::object(json!(result)) }))
    }

    pub async fn cancel(&self, id: &str) -> Result<()> {
        self.call("cancel_run", id).await.map(drop)
    }
}

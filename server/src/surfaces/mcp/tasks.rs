//! Shows runs as tasks, to clients that declare the tasks extension. A task's id is its run's.

use serde_json::{Value as Json, json};

use super::{
    message::Message,
    reply::{tool_error, tool_result},
};
use crate::{
    engine::{Engine, Requester},
    modules::runs::{CANCEL_RUN, GET_RUN_RESULT, GET_RUN_STATUS, Queue, RunState, RunStatus, run_status},
    schema::{Error, Result, members_of},
    surfaces::tool_call::call_tool,
};

const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const POLL_MS: u64 = 1_000;

pub fn capability() -> Json {
    json!({"extensions": {EXTENSION: {}}})
}

pub fn are_taken_by(message: &Message) -> bool {
    message.capabilities["extensions"][EXTENSION].is_object()
}

pub struct Tasks<'a> {
    pub engine: &'a Engine,
    pub requester: &'a Requester,
}

impl Tasks<'_> {
    async fn call(&self, tool: &str, id: &str) -> Result<Json> {
        let arguments = members_of(json!({"run_id": id}));
        call_tool(self.engine, self.requester, self.engine.tool(self.requester, tool)?, arguments)
            .await?
            .into_answer()?
            .into_members()
            .map(Json::Object)
    }

    async fn run(&self, id: &str) -> Result<RunStatus> {
        let id = id.parse().map_err(|_| Error::not_found("No task has this id."))?;
        run_status(&self.engine.reader(self.requester, GET_RUN_STATUS), id).await
    }

    fn task(&self, run: &RunStatus, status: &str) -> Json {
        let [created, updated] = [run.created_at, run.updated_at].map(|time| time.to_rfc3339());
        // The time to live counts from the creation, and a run is kept from its end.
        let kept = run
            .finished_at
            .zip(self.engine.module::<Queue>().ok())
            .map(|(end, queue)| end - run.created_at + queue.policy.kept);
        let progress = run.progress.as_ref().map(|progress| format!(" ({} of {})", progress.done, progress.total));
        let phase = run.phase.as_deref().filter(|_| run.status == RunState::Running).unwrap_or(run.status.as_str());
        json!({
            "taskId": run.run_id,
            "status": status,
            "statusMessage": format!("{phase}{}", progress.unwrap_or_default()),
            "createdAt": created,
            "lastUpdatedAt": updated,
            "ttlMs": kept.map(|kept| kept.num_milliseconds().unsigned_abs()),
            "pollIntervalMs": POLL_MS,
        })
    }

    pub async fn started(&self, id: &str) -> Result<Json> {
        Ok(self.task(&self.run(id).await?, "working"))
    }

    pub async fn get(&self, id: &str) -> Result<Json> {
        let run = self.run(id).await?;
        // The extension keeps `failed` for faults of the protocol: a tool's own error is a completed result.
        let mut result = match run.status {
            RunState::Pending | RunState::Running => return Ok(self.task(&run, "working")),
            RunState::Cancelled => return Ok(self.task(&run, "cancelled")),
            RunState::Completed => tool_result(self.call(GET_RUN_RESULT, id).await?),
            RunState::Failed => tool_error(json!(run.error)),
        };
        result["resultType"] = "complete".into();
        let mut task = self.task(&run, "completed");
        task["result"] = result;
        Ok(task)
    }

    pub async fn cancel(&self, id: &str) -> Result<()> {
        self.call(CANCEL_RUN, id).await.map(drop)
    }
}

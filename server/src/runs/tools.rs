//! The seven tools that follow a run. Only an application with background operations has them.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use sea_orm::sea_query::ExprTrait;
use serde_json::Value as Json;
use tokio::io::AsyncReadExt;
use uuid::Uuid;

use super::{
    RunState, RunStatus, queue,
    status::{RunDetails, column},
};
use crate::{
    Cx, Error, File, Result, input, limits,
    links::{Link, Purpose},
    operation, output,
};

#[input]
pub struct ListRuns {
    status: Option<RunState>,
    operation: Option<String>,
    /// Admins only.
    all_users: Option<bool>,
    #[field(range = 1..=50, default = limits::DEFAULT_PAGE)]
    limit: usize,
    cursor: Option<String>,
}

#[output]
pub struct Runs {
    runs: Vec<RunStatus>,
    next_cursor: Option<String>,
    #[serde(flatten)]
    notes: serde_json::Map<String, Json>,
}

/// List your background runs, newest first.
#[operation(access = signed_in, read_only)]
async fn list_runs(cx: &Cx, input: ListRuns) -> Result<Runs> {
    let before = input.cursor.map(|cursor| cursor.parse::<Uuid>()).transpose();
    let conds = [
        before.map_err(|_| Error::field("cursor", "Is not a next_cursor of list_runs."))?.map(|id| column("id").lt(id)),
        input.status.map(|status| column("status").eq(status.as_str())),
        input.operation.map(|name| column("operation").eq(name)),
    ];
    let mut runs =
        cx.runs(input.all_users == Some(true), conds.into_iter().flatten().collect(), input.limit + 1).await?;
    let has_more = runs.len() > input.limit;
    runs.truncate(input.limit);
    let next_cursor = runs.last().filter(|_| has_more).map(|last| last.run_id.to_string());
    let note = (runs.is_empty() && cx.is_tool_call()).then(|| ("_note".into(), "No runs match.".into()));
    Ok(Runs { runs, next_cursor, notes: note.into_iter().collect() })
}

#[input]
pub struct WhichRun {
    run_id: Uuid,
}

/// Get a run's status and progress.
#[operation(access = signed_in, read_only)]
async fn get_run_status(cx: &Cx, input: WhichRun) -> Result<RunStatus> {
    cx.run_status(input.run_id).await
}

#[output]
pub struct RunResult {
    run_id: Uuid,
    status: RunState,
    /// As the operation describes it.
    result: Json,
}

/// Get the result of a completed run.
#[operation(access = signed_in, read_only)]
async fn get_run_result(cx: &Cx, input: WhichRun) -> Result<RunResult> {
    let (RunStatus { run_id, status, .. }, outcome) = cx.run_outcome(input.run_id).await?;
    let more = match status {
        RunState::Completed => return Ok(RunResult { run_id, status, result: outcome }),
        RunState::Pending | RunState::Running => "Ask again later.",
        RunState::Failed | RunState::Cancelled => outcome["detail"].as_str().unwrap_or_default(),
    };
    Err(Error::conflict(format!("There is no result: the run's status is {status}. {more}").trim_end()))
}

/// Get a run's arguments, attempts, usage and events.
#[operation(access = signed_in, read_only)]
async fn get_run_details(cx: &Cx, input: WhichRun) -> Result<RunDetails> {
    cx.run_details(input.run_id).await
}

#[output]
pub struct Cancellation {
    run_id: Uuid,
    status: RunState,
    /// False where the run had ended already.
    cancelled: bool,
}

/// Stop a run. What it has written stays.
#[operation(access = signed_in, idempotent)]
async fn cancel_run(cx: &Cx, WhichRun { run_id }: WhichRun) -> Result<Cancellation> {
    cx.run_status(run_id).await?;
    let cancelled = queue::end(cx.db(), run_id, None, RunState::Cancelled, None).await?;
    Ok(Cancellation { run_id, status: cx.run_status(run_id).await?.status, cancelled })
}

#[output]
pub struct Artifacts {
    artifacts: Vec<File>,
}

/// List the files that a run has made.
#[operation(access = signed_in, read_only)]
async fn list_run_artifacts(cx: &Cx, input: WhichRun) -> Result<Artifacts> {
    Ok(Artifacts { artifacts: cx.artifacts(input.run_id).await? })
}

#[input]
pub struct WhichArtifact {
    run_id: Uuid,
    artifact_id: Uuid,
    /// Give a link even for a small one.
    link: Option<bool>,
}

#[output]
pub struct Artifact {
    #[serde(flatten)]
    file: File,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    #[serde(flatten)]
    link: Option<Link>,
}

/// Get a run's file: as base64 if small, else as a link.
#[operation(access = signed_in, read_only)]
async fn download_run_artifact(
    cx: &Cx,
    WhichArtifact { run_id, artifact_id, link }: WhichArtifact,
) -> Result<Artifact> {
    let file = cx.artifact(run_id, artifact_id).await?;
    if link == Some(true) || file.size > limits::INLINE_BYTES {
        return Ok(Artifact {
            file,
            base64: None,
            link: Some(cx.link(Purpose::Artifact { run_id, artifact_id }).await?),
        });
    }
    let mut bytes = Vec::new();
    cx.read_file(&file).await?.read_to_end(&mut bytes).await?;
    Ok(Artifact { file, base64: Some(STANDARD.encode(bytes)), link: None })
}

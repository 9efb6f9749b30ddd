//! The seven tools that follow a run. Only an application with background operations has them.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use onefold_macros::{input, operation, output};
use serde_json::Value as Json;
use tokio::io::AsyncReadExt;
use uuid::Uuid;

use super::{
    queue::end_run,
    status::{
        RunDetails, RunStatus, find_runs, is_own, run_artifact, run_artifacts, run_details, run_outcome, run_status,
    },
    table::{RunRow, RunState},
};
use crate::{
    engine::Cx,
    modules::{
        files::open_file,
        links::{Link, LinkPurpose, make_link},
    },
    schema::{Error, File, Result, limits},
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
#[operation(access = signed_in, read_only, route = "GET /api/v1/runs")]
async fn list_runs(Cx { work }: &Cx, input: ListRuns) -> Result<Runs> {
    let before = input.cursor.map(|cursor| cursor.parse::<Uuid>()).transpose();
    let conds = [
        before.map_err(|_| Error::field("cursor", "Is not a next_cursor of list_runs."))?.map(|id| RunRow::id.lt(id)),
        input.status.map(|status| RunRow::status.eq(status)),
        input.operation.map(|name| RunRow::operation.eq(name)),
    ];
    let mut runs =
        find_runs(work, input.all_users == Some(true), conds.into_iter().flatten().collect(), input.limit + 1).await?;
    let has_more = runs.len() > input.limit;
    runs.truncate(input.limit);
    let next_cursor = runs.last().filter(|_| has_more).map(|last| last.run_id.to_string());
    let note = (runs.is_empty() && work.is_tool_call()).then(|| ("_note".into(), "No runs match.".into()));
    Ok(Runs { runs, next_cursor, notes: note.into_iter().collect() })
}

#[input]
pub struct WhichRun {
    run_id: Uuid,
}

/// Get a run's status and progress.
#[operation(access = signed_in, read_only, route = "GET /api/v1/runs/{run_id}")]
async fn get_run_status(Cx { work }: &Cx, input: WhichRun) -> Result<RunStatus> {
    run_status(work, input.run_id).await
}

#[output]
pub struct RunResult {
    run_id: Uuid,
    status: RunState,
    /// As the operation describes it.
    result: Json,
}

/// Get the result of a completed run.
#[operation(access = signed_in, read_only, route = "GET /api/v1/runs/{run_id}/result")]
async fn get_run_result(Cx { work }: &Cx, input: WhichRun) -> Result<RunResult> {
    let (RunStatus { run_id, status, .. }, outcome) = run_outcome(work, input.run_id).await?;
    let more = match status {
        RunState::Completed => return Ok(RunResult { run_id, status, result: outcome }),
        RunState::Pending | RunState::Running => "Ask again later.",
        RunState::Failed | RunState::Cancelled => outcome["detail"].as_str().unwrap_or_default(),
    };
    Err(Error::conflict(format!("There is no result: the run's status is {status}. {more}").trim_end()))
}

/// Get a run's arguments, attempts, usage and events.
#[operation(access = signed_in, read_only, route = "GET /api/v1/runs/{run_id}/details")]
async fn get_run_details(Cx { work }: &Cx, input: WhichRun) -> Result<RunDetails> {
    run_details(work, input.run_id).await
}

#[output]
pub struct Cancellation {
    run_id: Uuid,
    status: RunState,
    /// False where the run had ended already.
    cancelled: bool,
}

/// Stop a run. What it has written stays.
#[operation(access = signed_in, idempotent, route = "POST /api/v1/runs/{run_id}/cancel")]
async fn cancel_run(Cx { work }: &Cx, WhichRun { run_id }: WhichRun) -> Result<Cancellation> {
    if !is_own(work, &run_status(work, run_id).await?) {
        return Err(Error::forbidden("This run is only shared with you. An admin can cancel it."));
    }
    let cancelled = end_run(work.db(), run_id, None, RunState::Cancelled, None).await?;
    Ok(Cancellation { run_id, status: run_status(work, run_id).await?.status, cancelled })
}

#[output]
pub struct Artifacts {
    artifacts: Vec<File>,
}

/// List the files that a run has made.
#[operation(access = signed_in, read_only, route = "GET /api/v1/runs/{run_id}/artifacts")]
async fn list_run_artifacts(Cx { work }: &Cx, input: WhichRun) -> Result<Artifacts> {
    Ok(Artifacts { artifacts: run_artifacts(work, input.run_id).await? })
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
#[operation(access = signed_in, read_only, route = "GET /api/v1/runs/{run_id}/artifacts/{artifact_id}")]
async fn download_run_artifact(
    Cx { work }: &Cx,
    WhichArtifact { run_id, artifact_id, link }: WhichArtifact,
) -> Result<Artifact> {
    let file = run_artifact(work, run_id, artifact_id).await?;
    if link == Some(true) || file.size > limits::INLINE_BYTES {
        return Ok(Artifact {
            file,
            base64: None,
            link: Some(make_link(work, LinkPurpose::Artifact { run_id, artifact_id }).await?),
        });
    }
    let mut bytes = Vec::new();
    open_file(work.engine(), &file).await?.read_to_end(&mut bytes).await?;
    Ok(Artifact { file, base64: Some(STANDARD.encode(bytes)), link: None })
}

/// The tools that MCP's tasks, and the console's pages, stand for.
pub const LIST_RUNS: &str = "list_runs";
pub const GET_RUN_STATUS: &str = "get_run_status";
pub const GET_RUN_RESULT: &str = "get_run_result";
pub const CANCEL_RUN: &str = "cancel_run";

//! Reads runs, as far as the caller may see them.

use std::collections::BTreeMap;

use onefold_macros::{input, output};
use sea_orm::{
    QueryResult,
    sea_query::{Expr, ExprTrait, Order, Query},
};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::{
    queue::erased_run,
    table::{RunRow, RunState},
};
use crate::{
    engine::{Sources, Work, withhold},
    modules::{
        approvals::{Proposal, ProposalRow, is_pending, note_untrusted_sources},
        files::artifacts_of,
        identity::{Delegation, UserRow},
    },
    schema::{Error, File, Result, Timestamp, limits, members_of},
    sql::{Projection, Sql, lookup},
    store::Session,
};

#[output]
pub struct Progress {
    pub done: i64,
    pub total: i64,
}

#[input]
pub struct Event {
    pub at: Timestamp,
    pub message: String,
}

#[output]
pub struct RunStatus {
    pub run_id: Uuid,
    pub operation: String,
    pub status: RunState,
    pub phase: Option<String>,
    pub progress: Option<Progress>,
    /// For a run that failed: its problem document.
    pub error: Option<serde_json::Map<String, Json>>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub updated_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    /// The email of the user who started it.
    pub user: String,
    pub client: Option<String>,
    pub surface: String,
    /// Where it waits for approval: the proposal, and the page on which a person decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_url: Option<String>,
}

#[output]
pub struct RunDetails {
    #[serde(flatten)]
    pub status: RunStatus,
    /// With secrets masked.
    pub arguments: serde_json::Map<String, Json>,
    pub attempts: i64,
    pub usage: BTreeMap<String, f64>,
    pub events: Vec<Event>,
    /// Names the run's writes in the audit and for undo.
    pub change_id: Uuid,
}

fn json_in<T: serde::de::DeserializeOwned>(stored: impl Into<Option<String>>) -> Result<T> {
    Ok(serde_json::from_str(stored.into().as_deref().unwrap_or("null"))?)
}

fn status_in(row: &QueryResult) -> Result<RunStatus> {
    let counts: [Option<i64>; 2] = [RunRow::done.of(row)?, RunRow::total.of(row)?];
    Ok(RunStatus {
        run_id: RunRow::id.of(row)?,
        operation: RunRow::operation.of(row)?,
        status: RunRow::status.of(row)?,
        phase: RunRow::phase.of(row)?,
        progress: counts[0].zip(counts[1]).map(|(done, total)| Progress { done, total }),
        error: json_in(row.try_get_by::<Option<String>, _>("error")?)?,
        created_at: RunRow::created_at.of(row)?,
        started_at: RunRow::started_at.of(row)?,
        updated_at: RunRow::updated_at.of(row)?,
        finished_at: RunRow::finished_at.of(row)?,
        user: UserRow::email.of(row)?,
        client: RunRow::client.of(row)?,
        surface: RunRow::surface.of(row)?,
        proposal_id: None,
        approval_url: None,
    })
}

/// The application's own runs that it shares with the caller.
fn shared_with(work: &Work) -> impl Iterator<Item = Expr> {
    work.engine().registry.automations().filter_map(|(operation, automation)| {
        let (rule, view, these) = (automation.share.as_ref()?, work.view(), RunRow::operation.eq(operation.name));
        if view.admitted_anywhere(rule) {
            return Some(these);
        }
        Some(
            these
                .and(RunRow::tenant_id.is_in(view.tenants_passing(rule).filter(|_| !view.is_admin())?.iter().copied())),
        )
    })
}

/// Whether the run is the caller's to manage, and not only shared with them.
pub fn is_own(work: &Work, status: &RunStatus) -> bool {
    work.caller().is_some_and(|caller| caller.is_admin() || caller.email == status.user)
}

/// Newest first. A credential that is narrowed to a tenant sees only the runs that were narrowed likewise, since
/// any other may tell of other tenants.
async fn run_rows(
    work: &Work,
    everyones: bool,
    conds: Vec<Expr>,
    more: Vec<(&'static str, &'static str)>,
    limit: usize,
) -> Result<Vec<QueryResult>> {
    let user = work.user()?;
    if everyones && !user.is_admin() {
        return Err(Error::forbidden("Only an admin may see the runs of all users."));
    }
    let own = (!everyones).then(|| Sql::any(shared_with(work).chain([RunRow::user_id.eq(user.id)]).collect()));
    let conds = conds.into_iter().chain(own).chain(user.tenant.map(|only| RunRow::tenant_id.eq(only)));
    let mut select = Query::select();
    use RunRow as Row;
    let status = (
        Row::id,
        Row::operation,
        Row::status,
        Row::phase,
        Row::done,
        Row::total,
        Row::client,
        Row::surface,
        UserRow::email,
    );
    select
        .columns(status.columns())
        .columns((Row::created_at, Row::started_at, Row::updated_at, Row::finished_at).columns())
        .columns(more);
    select.expr_as(Expr::case(Row::status.is(RunState::Failed), Row::outcome.expr()), "error");
    select.from(Row::TABLE.name).inner_join(UserRow::TABLE.name, Row::user_id.equals(UserRow::id));
    select.and_where(Sql::all(conds.collect())).order_by_expr(Row::id.expr(), Order::Desc).limit(limit as u64);
    work.db().query(work.db().build(&select)).await
}

async fn run_row(work: &Work, id: Uuid, more: Vec<(&'static str, &'static str)>) -> Result<QueryResult> {
    let row = run_rows(work, work.user()?.is_admin(), vec![RunRow::id.eq(id)], more, 1).await?.pop();
    row.ok_or_else(|| Error::not_found(format!("No run has the id {id}.")))
}

/// As [`run_row`], for what the handler has produced: that takes the right to call it, now.
async fn run_output(
    work: &Work,
    id: Uuid,
    mut more: Vec<(&'static str, &'static str)>,
) -> Result<(RunStatus, QueryResult)> {
    more.extend(RunRow::mandate.columns());
    let row = run_row(work, id, more).await?;
    check_fit_for_agent(work, id, &row).await?;
    let status = status_in(&row)?;
    match work.view().registry.operation(&status.operation).filter(|known| !work.view().admitted_by(&known.access)) {
        Some(operation) => Err(Error::forbidden(format!("You may no longer call {}.", operation.name))),
        None => Ok((status, row)),
    }
}

/// A person's run has read with a person's rights.
async fn check_fit_for_agent(work: &Work, id: Uuid, row: &QueryResult) -> Result<()> {
    let (view, starter) = (work.view(), json_in::<Delegation>(RunRow::mandate.of(row)?)?);
    if view.is_agent()
        && !starter.is_agent
        && Sources::entities_of(work, id).await?.into_iter().any(|entity| view.keeps_from_agents(entity))
    {
        return Err(Error::forbidden(
            "This run was not started by an agent, and has read what is kept from agents. Start your own.",
        ));
    }
    note_untrusted_sources(work, id).await
}

pub async fn find_runs(work: &Work, everyones: bool, conds: Vec<Expr>, limit: usize) -> Result<Vec<RunStatus>> {
    run_rows(work, everyones, conds, Vec::new(), limit).await?.iter().map(status_in).collect()
}

pub async fn runs_changed_after(work: &Work, everyones: bool, time: Timestamp) -> Result<Vec<RunStatus>> {
    find_runs(work, everyones, vec![RunRow::updated_at.gt(time)], limits::SELECTED_RECORDS).await
}

pub async fn run_status(work: &Work, id: Uuid) -> Result<RunStatus> {
    let mut status = status_in(&run_row(work, id, Vec::new()).await?)?;
    if status.status == RunState::Pending {
        let waits =
            Proposal::find(work.view().registry, work.db(), vec![ProposalRow::run_id.eq(id), is_pending()], 1).await?;
        let link = waits.first().map(|proposal| proposal.link(work.engine()));
        (status.proposal_id, status.approval_url) = link.map(|link| (link.id, link.url)).unzip();
    }
    Ok(status)
}

pub async fn run_outcome(work: &Work, id: Uuid) -> Result<(RunStatus, Json)> {
    let (status, row) = run_output(work, id, RunRow::outcome.columns()).await?;
    if status.status == RunState::Completed && RunRow::outcome.of(&row)?.is_none() {
        return Err(erased_run());
    }
    let mut outcome: Json = json_in(RunRow::outcome.of(&row)?)?;
    if let Some(operation) =
        work.view().registry.operation(&status.operation).filter(|_| status.status == RunState::Completed)
    {
        outcome = withhold(work, operation, members_of(json!({"result": outcome})))
            .shift_remove("result")
            .unwrap_or_default();
    }
    Ok((status, outcome))
}

pub async fn run_details(work: &Work, id: Uuid) -> Result<RunDetails> {
    let (status, row) = run_output(
        work,
        id,
        (RunRow::shown_arguments, RunRow::attempts, RunRow::usage, RunRow::events, RunRow::change_id).columns(),
    )
    .await?;
    Ok(RunDetails {
        arguments: if is_own(work, &status) { json_in(RunRow::shown_arguments.of(&row)?)? } else { Default::default() },
        status,
        attempts: RunRow::attempts.of(&row)?,
        usage: json_in(RunRow::usage.of(&row)?)?,
        events: json_in(RunRow::events.of(&row)?)?,
        change_id: RunRow::change_id.of(&row)?,
    })
}

pub async fn run_artifacts(work: &Work, run_id: Uuid) -> Result<Vec<File>> {
    run_output(work, run_id, Vec::new()).await?;
    artifacts_of(work.db(), run_id).await
}

pub async fn run_artifact(work: &Work, run_id: Uuid, id: Uuid) -> Result<File> {
    let found = run_artifacts(work, run_id).await?.into_iter().find(|file| file.id == id);
    found.ok_or_else(|| Error::not_found(format!("This run has no artifact with the id {id}.")))
}

/// When a run last changed.
pub async fn last_run_change(db: &Session) -> Result<Option<Timestamp>> {
    db.first(lookup(RunRow::updated_at, []).descending(RunRow::updated_at).limit(1)).await
}

//! Reads runs, as far as the caller may see them.

use std::collections::BTreeMap;

use sea_orm::{
    QueryResult,
    sea_query::{Expr, ExprTrait, Order, Query},
};
use serde_json::Value as Json;
use uuid::Uuid;

use crate::{Cx, Error, File, Result, Timestamp, enumeration, input, output, query::Sql};

#[enumeration]
pub enum RunState {
    Pending,
    Running,
    Completed,
    Failed,
    Cancelled,
}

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

const STATUS_COLUMNS: [&str; 12] = [
    "id",
    "operation",
    "status",
    "phase",
    "done",
    "total",
    "created_at",
    "started_at",
    "updated_at",
    "finished_at",
    "client",
    "surface",
];

pub(super) fn column(name: &'static str) -> Expr {
    Expr::col(("onefold_runs", name))
}

fn json_in<T: serde::de::DeserializeOwned>(row: &QueryResult, name: &str) -> Result<T> {
    Ok(serde_json::from_str(row.try_get_by::<Option<String>, _>(name)?.as_deref().unwrap_or("null"))?)
}

fn status_in(row: &QueryResult) -> Result<RunStatus> {
    let counts: [Option<i64>; 2] = [row.try_get_by("done")?, row.try_get_by("total")?];
    Ok(RunStatus {
        run_id: row.try_get_by("id")?,
        operation: row.try_get_by("operation")?,
        status: row.try_get_by("status")?,
        phase: row.try_get_by("phase")?,
        progress: counts[0].zip(counts[1]).map(|(done, total)| Progress { done, total }),
        error: json_in(row, "error")?,
        created_at: row.try_get_by("created_at")?,
        started_at: row.try_get_by("started_at")?,
        updated_at: row.try_get_by("updated_at")?,
        finished_at: row.try_get_by("finished_at")?,
        user: row.try_get_by("email")?,
        client: row.try_get_by("client")?,
        surface: row.try_get_by("surface")?,
    })
}

impl Cx {
    /// Newest first. A credential that is narrowed to a tenant sees only the runs that were narrowed likewise, since
    /// any other may tell of other tenants.
    async fn run_rows(
        &self,
        everyones: bool,
        conds: Vec<Expr>,
        more: &[&'static str],
        limit: usize,
    ) -> Result<Vec<QueryResult>> {
        let user = self.user()?;
        if everyones && !user.is_admin() {
            return Err(Error::forbidden("Only an admin may see the runs of all users."));
        }
        let own = (!everyones).then(|| column("user_id").eq(user.id));
        let conds = conds.into_iter().chain(own).chain(user.tenant.map(|only| column("tenant_id").eq(only)));
        let mut select = Query::select();
        select
            .columns(STATUS_COLUMNS.iter().chain(more).map(|name| ("onefold_runs", *name)))
            .column(("onefold_user", "email"));
        select.expr_as(Expr::cust("CASE WHEN status = 'failed' THEN outcome END"), "error");
        select.from("onefold_runs").inner_join("onefold_user", column("user_id").equals(("onefold_user", "id")));
        select.and_where(Sql::all(conds.collect())).order_by_expr(column("id"), Order::Desc).limit(limit as u64);
        self.db().query(self.db().build(&select)).await
    }

    async fn run_row(&self, id: Uuid, more: &[&'static str]) -> Result<QueryResult> {
        let row = self.run_rows(self.user()?.is_admin(), vec![column("id").eq(id)], more, 1).await?.pop();
        row.ok_or_else(|| Error::not_found(format!("No run has the id {id}.")))
    }

    /// As [`Cx::run_row`], for what the handler has produced: that takes the right to call it, now.
    async fn run_output(&self, id: Uuid, more: &[&'static str]) -> Result<(RunStatus, QueryResult)> {
        let row = self.run_row(id, more).await?;
        let status = status_in(&row)?;
        match self.view().registry.operation(&status.operation).filter(|known| !self.view().admitted_by(&known.access))
        {
            Some(operation) => Err(Error::forbidden(format!("You may no longer call {}.", operation.name))),
            None => Ok((status, row)),
        }
    }

    pub(super) async fn runs(&self, everyones: bool, conds: Vec<Expr>, limit: usize) -> Result<Vec<RunStatus>> {
        self.run_rows(everyones, conds, &[], limit).await?.iter().map(status_in).collect()
    }

    pub(crate) async fn runs_changed_after(&self, everyones: bool, time: Timestamp) -> Result<Vec<RunStatus>> {
        self.runs(everyones, vec![column("updated_at").gt(time)], crate::limits::SELECTED_RECORDS).await
    }

    pub(crate) async fn run_status(&self, id: Uuid) -> Result<RunStatus> {
        status_in(&self.run_row(id, &[]).await?)
    }

    pub(super) async fn run_outcome(&self, id: Uuid) -> Result<(RunStatus, Json)> {
        let (status, row) = self.run_output(id, &["outcome"]).await?;
        if status.status == RunState::Completed && row.try_get_by::<Option<String>, _>("outcome")?.is_none() {
            return Err(super::queue::erased());
        }
        Ok((status, json_in(&row, "outcome")?))
    }

    pub(super) async fn run_details(&self, id: Uuid) -> Result<RunDetails> {
        let (status, row) =
            self.run_output(id, &["shown_arguments", "attempts", "usage", "events", "change_id"]).await?;
        Ok(RunDetails {
            status,
            arguments: json_in(&row, "shown_arguments")?,
            attempts: row.try_get_by("attempts")?,
            usage: json_in(&row, "usage")?,
            events: json_in(&row, "events")?,
            change_id: row.try_get_by("change_id")?,
        })
    }

    pub(super) async fn artifacts(&self, run_id: Uuid) -> Result<Vec<File>> {
        self.run_output(run_id, &[]).await?;
        let select = "SELECT id, name, size, content_type FROM onefold_files WHERE run_id = $1 AND expires_at IS NULL ORDER BY name";
        let files = self.db().fetch(select, vec![run_id.into()]).await?.into_iter().map(|row| {
            let (id, name, size, content_type) = row.try_get_many_by_index::<(_, _, i64, _)>()?;
            Ok(File { id, name, size: size.cast_unsigned(), content_type })
        });
        files.collect()
    }

    pub(crate) async fn artifact(&self, run_id: Uuid, id: Uuid) -> Result<File> {
        let found = self.artifacts(run_id).await?.into_iter().find(|file| file.id == id);
        found.ok_or_else(|| Error::not_found(format!("This run has no artifact with the id {id}.")))
    }
}

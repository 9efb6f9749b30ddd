//! Fires schedules. Whichever replica moves a schedule's next time on starts its runs, in the same transaction.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use onefold_macros::{input, operation, output};
use serde_json::json;
use uuid::Uuid;

use super::{
    automatic::{Start, start_run},
    table::{RunRow, RunState},
};
use crate::{
    engine::{Cx, Engine, Requester, Surface, UnitOptions, Work},
    modules::tenancy::TenantRow,
    schema::{Error, Operation, Registry, Result, Schedule, Timestamp, spelling},
    sql::{Table, lookup, table},
};

table!(ScheduleRow = Table::new("onefold_schedules"), { operation: String, times: String, next_at: Timestamp, last_at: Timestamp | null });

fn schedules(registry: &'static Registry) -> impl Iterator<Item = (&'static Operation, Schedule)> {
    registry.automations().filter_map(|(operation, automation)| Some((operation, automation.schedule?)))
}

pub async fn keep_schedules(engine: &Engine) {
    if schedules(engine.registry).next().is_some() {
        let is_new = &AtomicBool::new(true);
        let tick = || async {
            fire_due(engine, is_new.load(Ordering::Relaxed)).await?;
            Ok(is_new.swap(false, Ordering::Relaxed))
        };
        engine.repeat(Duration::from_secs(1), "keeping the schedules", tick).await;
    }
}

/// Only a process that `is_new` changes a schedule's times, so that two versions of the application do not take turns.
#[onefold_macros::boxed]
pub async fn fire_due(engine: &Engine, is_new: bool) -> Result<()> {
    use ScheduleRow as Row;
    let (stored, now) =
        (engine.store.reader().all(lookup((Row::operation, Row::times, Row::next_at), [])).await?, engine.now());
    for (operation, schedule) in schedules(engine.registry) {
        let times = format!("{} {}", schedule.cron, schedule.zone);
        let next = || schedule.next_after(now).map(|next| Row::next_at.set(next)).map_err(Error::internal);
        match stored.iter().find(|(name, ..)| name == operation.name) {
            Some((_, known, due)) if *known == times && *due <= now => {
                let moved = [next()?];
                let fire = |work: Work| async move {
                    if work
                        .db()
                        .apply(Row::TABLE.update(moved, [Row::operation.eq(operation.name), Row::next_at.eq(*due)]))
                        .await?
                        == 1
                    {
                        start_runs(&work, operation, format!("due {}", due.format("%FT%TZ"))).await?;
                    }
                    Ok(())
                };
                engine.write(UnitOptions::new(&Requester::new(None, Surface::Schedule), "schedule"), fire).await?;
            }
            Some((_, known, _)) if *known == times || !is_new => {}
            _ => {
                let values = [Row::operation.set(operation.name), Row::times.set(&times), next()?];
                engine
                    .store
                    .apply(Row::TABLE.insert(values.clone()).or_update(Row::operation, values, [Row::times.ne(&times)]))
                    .await?;
            }
        }
    }
    Ok(())
}

/// One run, or with a tenant role one in each tenant, but none where the last has not ended.
async fn start_runs(work: &Work, operation: &'static Operation, cause: String) -> Result<Vec<Uuid>> {
    let (db, mut ids, this) = (work.db(), Vec::new(), || [ScheduleRow::operation.eq(operation.name)]);
    // It locks the schedule.
    db.apply(ScheduleRow::TABLE.update([ScheduleRow::operation.set(operation.name)], this())).await?;
    let unfinished = lookup(
        RunRow::tenant_id,
        [RunRow::operation.eq(operation.name), RunRow::due_at.is_set(), RunRow::surface.eq(Surface::Schedule.name())],
    );
    let unfinished: HashSet<_> = db.all(unfinished).await?.into_iter().collect();
    if !unfinished.is_empty() {
        tracing::warn!(
            operation = operation.name,
            runs = unfinished.len(),
            "a schedule is skipped where its last run has not ended"
        );
    }
    let tenants = match operation.automation.as_ref().and_then(|automation| automation.tenant_role()) {
        Some(_) => db.all(lookup(TenantRow::id.or_null(), []).ascending(TenantRow::id)).await?,
        None => vec![None],
    };
    for tenant in tenants.into_iter().filter(|tenant| !unfinished.contains(tenant)) {
        let start = Start::by_change(work, Surface::Schedule, operation, [json!({}), json!({})]);
        ids.push(start_run(work, Start { tenant, cause: cause.clone(), ..start }).await?);
    }
    if !ids.is_empty() {
        db.apply(ScheduleRow::TABLE.update([ScheduleRow::last_at.set(work.now())], this())).await?;
    }
    Ok(ids)
}

#[output]
pub struct ScheduleStatus {
    operation: String,
    title: String,
    description: String,
    cron: String,
    zone: String,
    /// When it last started runs.
    last_at: Option<Timestamp>,
    /// Of those runs: one that has failed, or else the first.
    last_run_id: Option<Uuid>,
    last_status: Option<RunState>,
    next_at: Option<Timestamp>,
}

#[output]
pub struct Schedules {
    schedules: Vec<ScheduleStatus>,
}

/// List the schedules, with their last and next times.
#[operation(read_only, rest_only, route = "GET /api/v1/system/schedules")]
async fn list_schedules(Cx { work }: &Cx) -> Result<Schedules> {
    work.user()?.need_all_tenants()?;
    let mut all = Vec::new();
    for (operation, schedule) in schedules(work.engine().registry) {
        let times = lookup((ScheduleRow::last_at, ScheduleRow::next_at), [ScheduleRow::operation.eq(operation.name)]);
        let (last_at, next_at) = work.db().first(times).await?.unzip();
        let mut runs = Vec::new();
        if let Some(at) = last_at.flatten() {
            let last = [RunRow::operation.eq(operation.name), RunRow::created_at.eq(at)];
            runs = work.db().all(lookup((RunRow::id, RunRow::status), last).ascending(RunRow::id)).await?;
        }
        let (last_run_id, last_status) = runs.into_iter().min_by_key(|(_, status)| *status != RunState::Failed).unzip();
        let [operation, title, description, cron, zone] =
            [operation.name, operation.title, operation.description, schedule.cron, schedule.zone].map(Into::into);
        all.push(ScheduleStatus {
            operation,
            title,
            description,
            cron,
            zone,
            last_at: last_at.flatten(),
            last_run_id,
            last_status,
            next_at,
        });
    }
    all.sort_by(|a, b| a.operation.cmp(&b.operation));
    Ok(Schedules { schedules: all })
}

#[input]
pub struct WhichSchedule {
    operation: String,
}

#[output]
pub struct Started {
    /// One for each tenant, where it has a tenant role.
    run_ids: Vec<Uuid>,
}

/// Start a schedule's runs now, unless they are under way. Its next time stays.
#[operation(outside_effects, rest_only, route = "POST /api/v1/system/schedules/{operation}/runs")]
async fn run_schedule(Cx { work }: &Cx, input: WhichSchedule) -> Result<Started> {
    work.user()?.need_all_tenants()?;
    let known: Vec<_> = schedules(work.engine().registry).map(|(operation, _)| operation).collect();
    let Some(operation) = known.iter().find(|operation| operation.name == input.operation) else {
        let names: Vec<_> = known.iter().map(|operation| operation.name).collect();
        return Err(Error::not_found(spelling::unknown("schedule", &input.operation, &names)));
    };
    let run_ids = start_runs(work, operation, format!("started by {}", work.user()?.email)).await?;
    if run_ids.is_empty() {
        return Err(Error::conflict("Nothing was started: its last run has not ended, or there is no tenant for it."));
    }
    Ok(Started { run_ids })
}

//! The tables of runs.

use onefold_macros::enumeration;
use uuid::Uuid;

use crate::{
    schema::Timestamp,
    sql::{Table, table},
};

table!(RunRow = Table::new("onefold_runs"), {
    id: Uuid, operation: String, user_id: Uuid, tenant_id: Uuid | null, client: String | null, surface: String,
    mandate: String, arguments: String | null, shown_arguments: String, change_id: Uuid, status: RunState,
    due_at: Timestamp | null, lease: Uuid | null, attempts: i64, failures: i64, crashes: i64, phase: String | null,
    done: i64 | null, total: i64 | null, usage: String, events: String, outcome: String | null, created_at: Timestamp,
    started_at: Timestamp | null, updated_at: Timestamp, finished_at: Timestamp | null, is_bulk: bool,
    repeats: Uuid | null, traceparent: String | null,
});
table!(StepRow = Table::new("onefold_run_steps"), { run_id: Uuid, name: Vec<u8>, result: String });

#[enumeration]
pub enum RunState {
    Pending,
    Running,
    Completed,
    Failed,
    Cancelled,
}

/// As finely as both databases keep it.
pub fn stored_now() -> Timestamp {
    chrono::SubsecRound::trunc_subsecs(chrono::Utc::now(), 6)
}

//! Background operations: a queue in the database, the workers that take from it, and the tools that follow a run.

mod approval;
mod automatic;
mod enqueue;
mod module;
mod queue;
mod run;
mod schedules;
mod status;
mod table;
mod tools;
mod triggers;
mod worker;

pub use enqueue::{Enqueue, Job};
pub use queue::{Queue, QueuePolicy, count_unfinished_runs, fail_unfinished_runs};
pub use run::Run;
pub use status::{RunStatus, last_run_change, run_artifact, run_status, runs_changed_after};
pub use table::RunState;
pub use tools::{CANCEL_RUN, GET_RUN_RESULT, GET_RUN_STATUS, LIST_RUNS};
pub use triggers::triggering_write;

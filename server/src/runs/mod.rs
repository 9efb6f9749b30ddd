//! Background operations: a queue in the database, the workers that take from it, and the tools that follow a run.

mod queue;
mod run;
mod status;
mod tools;
mod worker;

pub use queue::{Policy, Queue, erase, fail_unfinished};
pub use run::Run;
pub use status::{RunState, RunStatus};
pub use worker::work;

/// As finely as both databases keep it.
fn now() -> crate::Timestamp {
    chrono::SubsecRound::trunc_subsecs(chrono::Utc::now(), 6)
}

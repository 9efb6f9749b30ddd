//! Holds back the changes that need a person, keeps each as a proposal, and applies it once it is approved.
//!
//! A unit of work that needs approval is rolled back. It is then rehearsed twice, for its plan and its fingerprint.
//! Approval runs it again, and lets it commit only with that fingerprint. The `inbox` module takes people's decisions.

mod apply;
mod budget;
mod detect;
mod gate;
mod module;
mod plan;
mod proposal;
mod propose;
mod reason;
mod related;
mod review;
mod reviewer;
mod tool;
mod untrusted;
mod waiver;

pub use apply::{apply, mark_stale};
pub use budget::spend_elsewhere;
pub use gate::note_request;
pub use module::Approvals;
pub use plan::Plan;
pub use proposal::{Proposal, ProposalRow, Request, Status, end_proposals, is_pending, withdraw_proposals};
pub use propose::{Draft, LIFETIME, propose};
pub use reason::Reason;
pub use reviewer::Reviewer;
pub use untrusted::{has_read_untrusted, note_untrusted_sources};
pub use waiver::Waiver;

//! The unit of work: its transaction, journal, idempotency, previews and approvals.

pub(super) mod approval;
pub(super) mod fingerprint;
pub(super) mod gate;
pub(super) mod group;
pub(super) mod idempotency;
pub(super) mod isolation;
pub(super) mod journal;
pub(super) mod preview;
pub(super) mod recovery;
pub(super) mod rehearsal;
pub(super) mod sources;
mod state;
pub(super) mod transaction;
pub(super) mod work;

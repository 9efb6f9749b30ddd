//! What the gate keeps of one unit of work.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use tokio::sync::{Mutex, MutexGuard};
use uuid::Uuid;

use super::{budget::Usage, plan::Plan, reason::Reason, reviewer::Reviewer, waiver::Covers};
use crate::{
    engine::{Fingerprint, Work},
    schema::{Error, Result},
};

#[derive(Default)]
pub struct Review {
    /// Set in the rehearsal for a proposal.
    pub plan: Option<Plan>,
    /// Set where a proposal is applied: the fingerprint that the unit must have.
    pub expected: Option<String>,
    /// Those who have approved, and what their yes covers beyond that fingerprint.
    pub reviewers: Vec<Reviewer>,
    pub covers: Covers,

    pub reasons: IndexSet<Reason>,
    pub fingerprint: Fingerprint,
    pub usage: Usage,
    /// Whether it has called an operation that may write without the journal's knowledge.
    pub has_own_writes: bool,
    /// Whether it goes beyond what is safe after untrusted text.
    pub is_unsafe: bool,
    /// The tenants that it writes in, and those that an operation with no preview could.
    pub tenants: BTreeSet<Uuid>,
    pub acts_outside: bool,
    /// That of the call, as its proposal would have it.
    pub call_key: Option<Vec<u8>>,
    pub has_passed: bool,
}

impl Review {
    pub async fn of(work: &Work) -> Result<MutexGuard<'_, Self>> {
        let kept = work.unit.review.get_or_init(|| Box::new(Mutex::<Self>::default()));
        Ok(kept.downcast_ref::<Mutex<Self>>().ok_or_else(|| Error::internal("there are two gates"))?.lock().await)
    }

    pub fn is_approved(&self, reason: &Reason) -> bool {
        self.reviewers.iter().any(|reviewer| reviewer.may_approve(reason))
    }
}

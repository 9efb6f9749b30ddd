//! What an earlier yes covers in the later steps of a run.

use uuid::Uuid;

use super::{
    proposal::{Proposal, ProposalRow},
    reason::Reason,
    review::Review,
    reviewer::Reviewer,
};
use crate::{
    engine::{Approved, Engine, Work},
    schema::{Operation, Result},
};

#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Eq, Ord)]
pub enum Covers {
    #[default]
    Nothing,
    /// A person has let a run go over the budget. They are not asked again for each step.
    Budget,
    /// An operation with outside effects can be neither previewed nor paused, so it is approved as a whole. That covers
    /// all but the declared approvals that its approvers could not give.
    Call,
}

#[derive(Clone)]
pub struct Waiver {
    approved: Approved,
    covers: Covers,
    reviewers: Vec<Reviewer>,
}

impl Waiver {
    /// From the proposal that started the run, and those of its steps.
    pub async fn of_run(engine: &Engine, operation: &Operation, run_id: Uuid, change_id: Uuid) -> Result<Option<Self>> {
        let covers = |proposal: &Proposal| match proposal.run_id {
            None if operation.outside_effects => Some(Covers::Call),
            None => Some(Covers::Nothing),
            Some(id) => {
                (id == run_id && proposal.terms.reasons.contains(&Reason::OverBudget)).then_some(Covers::Budget)
            }
        };
        let of_change = vec![ProposalRow::change_id.eq(change_id)];
        let applied = Proposal::find(engine.registry, &engine.store.reader(), of_change, i32::MAX as usize).await?;
        let widest =
            applied.iter().filter_map(|proposal| Some((covers(proposal)?, proposal))).max_by_key(|(covers, _)| *covers);
        let Some((covers, proposal)) = widest else { return Ok(None) };
        let approved = Approved { proposal_id: proposal.id, approvers: proposal.approvers.clone() };
        let reviewers = if covers == Covers::Call { Reviewer::approvers(engine, proposal).await? } else { Vec::new() };
        Ok(Some(Self { approved, covers, reviewers }))
    }

    /// Call at the start of a step. One that is itself being approved needs none.
    pub async fn cover(&self, work: &Work) -> Result<()> {
        let mut review = Review::of(work).await?;
        if review.expected.is_none() {
            (review.covers, review.reviewers) = (self.covers, self.reviewers.clone());
            work.state().approved = Some(self.approved.clone());
        }
        Ok(())
    }
}

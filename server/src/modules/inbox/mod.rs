//! Proposals as people meet them: lists them, shows what each would do, and takes decisions.
//!
//! None of this is an operation, so no token, argument or tool leads here.

mod decide;
mod listing;
mod notices;
mod showing;

pub use decide::{approve, reject};
pub use listing::{Summary, count_waiting, list_proposals};
pub use notices::Notices;
pub use showing::{Shown, show_proposal};
use uuid::Uuid;

use crate::{
    engine::{Engine, JournalEntry, Requester, Work},
    modules::approvals::{Plan, Proposal, ProposalRow, Reason, Reviewer},
    schema::{AuthMethod, Error, Record, Result},
};

/// A context for a person at the console, or for the operator.
fn as_person(engine: &Engine, requester: &Requester) -> Result<Work> {
    let work = engine.reader(requester, "proposal");
    match work.user()? {
        caller if !caller.is_agent && matches!(caller.proof, AuthMethod::Session | AuthMethod::Operator) => Ok(work),
        _ => Err(Error::forbidden("Only a person decides on a proposal, in the console or on the command line.")),
    }
}

/// A proposal, once one person has looked at it.
struct Case {
    proposal: Proposal,
    plan: Option<Plan>,
    writes: Vec<(JournalEntry, Vec<Reason>)>,
    reviewer: Reviewer,
    /// Each write's record as they see it.
    sights: Vec<Option<Record>>,
}

impl Case {
    async fn of(work: &Work, proposal: Proposal) -> Result<Self> {
        let plan = proposal.plan(work.db()).await?;
        let writes = plan.as_ref().map(|plan| plan.writes(work.engine().registry)).unwrap_or_default();
        let mut reviewer = Reviewer::new(work.engine(), work.user()?.clone(), &proposal);
        let sights = reviewer.look(work, &writes).await?;
        Ok(Self { proposal, plan, writes, reviewer, sights })
    }

    /// One that is none of their business does not exist.
    async fn open(work: &Work, id: Uuid) -> Result<Self> {
        let missing = || Error::not_found(format!("No proposal for you has the id {id}."));
        let proposal = Proposal::newest(work.engine().registry, work.db(), ProposalRow::id.eq(id)).await?;
        let case = Self::of(work, proposal.ok_or_else(missing)?).await?;
        (case.is_privileged() || case.is_asked()).then_some(case).ok_or_else(missing)
    }

    /// Whether they are the proposer's user, or an admin.
    fn is_privileged(&self) -> bool {
        self.reviewer.is_proposer || self.reviewer.caller.is_admin()
    }

    fn is_asked(&self) -> bool {
        self.proposal.terms.reasons.iter().any(|reason| self.reviewer.is_asked(reason))
    }

    fn may_approve(&self) -> bool {
        self.proposal.terms.reasons.iter().any(|reason| self.reviewer.may_approve(reason))
    }

    fn why_not(&self) -> &'static str {
        match self.reviewer.lacks_sight() {
            true => "You cannot approve this, because it changes what you may not read.",
            false => "Someone else must approve this.",
        }
    }

    /// The reasons that none of those who have approved it could approve now.
    async fn open_reasons(&self, work: &Work) -> Result<Vec<Reason>> {
        let mut open = self.proposal.terms.reasons.clone();
        for mut approver in Reviewer::approvers(work.engine(), &self.proposal).await? {
            approver.look(work, &self.writes).await?;
            open.retain(|reason| !approver.may_approve(reason));
        }
        Ok(open)
    }
}
pub use showing::proposed_changes;

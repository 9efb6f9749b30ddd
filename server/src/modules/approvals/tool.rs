//! `get_proposal`.

use onefold_macros::{input, operation, output};
use uuid::Uuid;

use super::{
    proposal::{Proposal, ProposalRow, Status},
    untrusted::note_untrusted_sources,
};
use crate::{
    engine::{Cx, Work, authorize_replay},
    schema::{Error, Object, Result, Timestamp, excerpt},
    sql::lookup,
};

#[input]
pub struct WhichProposal {
    proposal_id: String,
}

#[output]
pub struct Decision {
    proposal_id: String,
    status: Status,
    /// The reviewer's, where it is rejected. Where it is stale, what has changed.
    reason: Option<String>,
    /// Once it is applied: what the call has returned.
    result: Option<Object>,
    approval_url: String,
    expires_at: Timestamp,
}

/// Get the status and result of a call that needed approval.
#[operation(access = signed_in, read_only, route = "GET /api/v1/proposals/{proposal_id}")]
async fn get_proposal(Cx { work }: &Cx, input: WhichProposal) -> Result<Decision> {
    let (caller, view) = (work.user()?, work.view());
    let own = ProposalRow::id.eq(input.proposal_id.parse::<Uuid>().unwrap_or_default());
    // Its result was made for the proposer, so a credential that may see less does not get it.
    let is_theirs = |Proposal { user_id, terms, .. }: &Proposal| {
        *user_id == caller.id
            && (terms.delegation.is_agent || !caller.is_agent)
            && caller.tenant.is_none_or(|only| terms.only_tenant == Some(only))
    };
    let proposal = Proposal::newest(view.registry, work.db(), own).await?.filter(is_theirs);
    let proposal = proposal
        .ok_or_else(|| Error::not_found(format!("No proposal of yours has the id {}.", excerpt(&input.proposal_id))))?;
    note_untrusted_sources(work, proposal.id).await?;
    let (result, link) = (result_of(work, &proposal).await?, proposal.link(work.engine()));
    let Proposal { status, reason, expires_at, .. } = proposal;
    Ok(Decision { proposal_id: link.id, status, reason, result, approval_url: link.url, expires_at })
}

/// `None` also where the caller may no longer see it.
async fn result_of(work: &Work, proposal: &Proposal) -> Result<Option<Object>> {
    let kept = work.db().first(lookup((ProposalRow::result, ProposalRow::witnesses), [proposal.this()])).await?;
    let Some((Some(result), Some(witnesses))) = kept.filter(|_| proposal.status == Status::Applied) else {
        return Ok(None);
    };
    let operation = work.view().registry.operation(&proposal.terms.operation);
    match authorize_replay(work, &witnesses).await {
        Err(error) if error.code().status() >= 500 => Err(error),
        Ok(()) if operation.is_none_or(|operation| work.view().admitted_by(&operation.access)) => {
            Ok(serde_json::from_str(&result)?)
        }
        _ => Ok(None),
    }
}

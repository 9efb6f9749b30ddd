//! The proposals that concern one person.

use sea_orm::sea_query::ExprTrait;
use serde::Serialize;
use uuid::Uuid;

use super::{Case, as_person};
use crate::{
    engine::{Engine, Requester, Work},
    modules::{
        approvals::{Proposal, ProposalRow as Row, Reason, Reviewer, Status, is_pending},
        identity::UserRow,
    },
    schema::{Result, Timestamp, limits},
    sql::lookup,
};

/// Proposals that one request looks at.
const LOOKED_AT: usize = 500;

#[derive(Serialize)]
pub struct Summary {
    pub proposal_id: Uuid,
    pub status: Status,
    pub operation: String,
    pub title: String,
    pub entity: Option<String>,
    /// The email of the user whose credential made it.
    pub proposer: String,
    pub client: Option<String>,
    pub is_agent: bool,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    /// Whether it waits for this person.
    pub waits: bool,
}

#[derive(Serialize)]
pub struct Listing {
    pub proposals: Vec<Summary>,
    pub next_cursor: Option<Uuid>,
}

/// Whoever takes part in a proposal is named to the others.
pub async fn email_of(work: &Work, id: Uuid) -> Result<String> {
    Ok(work.db().first(lookup(UserRow::email, [UserRow::id.eq(id)])).await?.unwrap_or_else(|| id.to_string()))
}

pub async fn summary(work: &Work, proposal: &Proposal, is_asked: bool) -> Result<Summary> {
    let Proposal { id, status, terms, created_at, expires_at, .. } = proposal;
    let operation = work.engine().registry.operation(&terms.operation);
    Ok(Summary {
        proposal_id: *id,
        status: *status,
        operation: terms.operation.clone(),
        title: operation.map_or(terms.operation.as_str(), |operation| operation.title).into(),
        entity: terms.entity.clone().filter(|name| work.view().entity(name).is_ok()),
        proposer: email_of(work, proposal.user_id).await?,
        client: terms.delegation.client.clone(),
        is_agent: terms.delegation.is_agent,
        created_at: *created_at,
        expires_at: *expires_at,
        waits: is_asked
            && *status == Status::Pending
            && !proposal.has_started
            && !proposal.approvers.contains(&work.user()?.id),
    })
}

async fn find(
    engine: &Engine,
    person: &Requester,
    has_ended: bool,
    before: Option<Uuid>,
    limit: usize,
) -> Result<Listing> {
    let work = as_person(engine, person)?;
    let caller = work.user()?;
    let in_reach =
        Row::tenant_id.is_null().or(Row::tenant_id.is_in(caller.memberships.iter().map(|(tenant, _)| *tenant)));
    let conds = [
        Some(if has_ended { is_pending().not() } else { is_pending() }),
        before.map(|id| Row::id.lt(id)),
        (!caller.is_admin()).then(|| Row::user_id.eq(caller.id).or(Row::is_shared.expr().and(in_reach))),
    ];
    let found =
        Proposal::find(engine.registry, work.db(), conds.into_iter().flatten().collect(), LOOKED_AT + 1).await?;
    let (mut proposals, mut last) = (Vec::new(), None);
    for (at, proposal) in found.into_iter().enumerate() {
        if at == LOOKED_AT || proposals.len() == limit {
            return Ok(Listing { proposals, next_cursor: last });
        }
        last = Some(proposal.id);
        // A plan may be large, so it is read only where it decides, and is not charged beyond its turn.
        let (work, reviewer) = (as_person(engine, person)?, Reviewer::new(engine, caller.clone(), &proposal));
        let is_on_records = |reason| matches!(Reason::declaration(reason, engine.registry), Some((_, Some(_))));
        let case = match !caller.is_admin() && proposal.terms.reasons.iter().any(is_on_records) {
            true => Case::of(&work, proposal).await?,
            false => Case { proposal, plan: None, writes: Vec::new(), reviewer, sights: Vec::new() },
        };
        if case.is_privileged() || case.is_asked() {
            proposals.push(summary(&work, &case.proposal, case.is_asked()).await?);
        }
    }
    Ok(Listing { proposals, next_cursor: None })
}

/// Those that are pending, or those that have ended, newest first.
pub async fn list_proposals(
    engine: &Engine,
    person: &Requester,
    has_ended: bool,
    cursor: Option<Uuid>,
) -> Result<Listing> {
    find(engine, person, has_ended, cursor, limits::DEFAULT_PAGE).await
}

/// Among the newest 100 that concern them.
pub async fn count_waiting(engine: &Engine, person: &Requester) -> Result<usize> {
    Ok(find(engine, person, false, None, 100).await?.proposals.iter().filter(|proposal| proposal.waits).count())
}

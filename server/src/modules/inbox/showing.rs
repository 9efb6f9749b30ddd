//! One proposal, as far as one person may see it.

use serde::Serialize;
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::{
    Case, as_person,
    listing::{Summary, email_of, summary},
};
use crate::{
    engine::{Engine, JournalEntry, Requester, Verb, shown_change},
    modules::approvals::{ProposalRow, Reason, Status},
    schema::{Action, Record, Result},
    sql::lookup,
};

#[derive(Serialize)]
pub struct Why {
    pub text: String,
    pub is_approved: bool,
}

/// Writes beyond those that are listed.
#[derive(Serialize)]
pub struct More {
    pub entity: &'static str,
    pub action: Verb,
    pub count: usize,
}

#[derive(Serialize)]
pub struct Shown {
    #[serde(flatten)]
    pub summary: Summary,
    pub reasons: Vec<Why>,
    /// As in a dry run.
    pub changes: Vec<Json>,
    pub more: Vec<More>,
    /// Each operation that it calls, with its arguments.
    pub calls: Vec<Json>,
    pub notes: Vec<String>,
    pub is_irreversible: bool,
    pub may_approve: bool,
    pub may_reject: bool,
    /// Why they may not approve one that is pending.
    pub why_not: Option<&'static str>,
    pub approved_by: Vec<String>,
    pub rejected_by: Option<String>,
    pub reason: Option<String>,
    pub change_id: Option<Uuid>,
    pub run_id: Option<Uuid>,
}

fn change(entry: &JournalEntry, seen: &Record) -> Option<Json> {
    let shows_a_difference = entry.fields().iter().any(|field| seen.cell(field).is_some() || field.is_secret());
    // Whoever approves a purge sees what it would erase.
    let mut change = shown_change(&JournalEntry { purge: false, ..entry.clone() }, seen);
    change["action"] = json!(entry.verb());
    change["secrets"] = entry.blind.iter().filter(|field| field.is_secret()).map(|field| field.name).collect();
    let shows_state =
        |name: &&str| seen.entity.transitions().any(|(field, each)| each.name == *name && seen.cell(field).is_some());
    change["transition"] = json!(entry.origin.transition.filter(shows_state));
    (entry.action != Action::Update || shows_a_difference).then_some(change)
}

impl Case {
    /// Only of kinds whose listed writes they all see.
    fn more(&self) -> Vec<More> {
        let tallies = self.plan.iter().flat_map(|plan| &plan.tallies).filter(|tally| tally.all > tally.kept);
        let more = tallies.filter_map(|tally| {
            let seen = self
                .writes
                .iter()
                .zip(&self.sights)
                .filter_map(|((entry, _), seen)| Some((entry, seen.as_ref()?.entity)));
            let seen: Vec<_> = seen
                .filter(|(entry, entity)| entry.verb() == tally.verb && entity.audit_name == tally.entity)
                .collect();
            let entity = seen.first().filter(|_| seen.len() == tally.kept)?.1.name;
            Some(More { entity, action: tally.verb, count: tally.all - tally.kept })
        });
        more.collect()
    }
}

pub async fn show_proposal(engine: &Engine, person: &Requester, id: Uuid) -> Result<Shown> {
    let work = as_person(engine, person)?;
    let case = Case::open(&work, id).await?;
    let Case { proposal, reviewer, plan, .. } = &case;
    let open = if proposal.status == Status::Applied { Vec::new() } else { case.open_reasons(&work).await? };
    let describe = |reason: &Reason| {
        let lifts = *reason == Reason::OverBudget && proposal.run_id.is_some();
        reason.describe(&reviewer.view())
            + if lifts { " Approval lets the rest of this run write without that limit." } else { "" }
    };
    let reasons =
        proposal.terms.reasons.iter().map(|reason| Why { text: describe(reason), is_approved: !open.contains(reason) });
    let changes = case.writes.iter().zip(&case.sights).filter_map(|((entry, _), seen)| change(entry, seen.as_ref()?));
    let calls = plan.iter().filter(|_| case.is_privileged() || case.may_approve()).flat_map(|plan| &plan.calls);
    let outcome = lookup((ProposalRow::rejected_by, ProposalRow::change_id), [proposal.this()]);
    let (rejected_by, change_id) = work.db().first(outcome).await?.unwrap_or_default();
    let mut approved_by = Vec::new();
    for id in &proposal.approvers {
        approved_by.push(email_of(&work, *id).await?);
    }
    let is_open = proposal.status == Status::Pending && !proposal.has_started;
    // With nothing left open, applying it has failed for a passing cause, and may be tried again.
    let may_approve = case.may_approve() && (open.is_empty() || open.iter().any(|reason| reviewer.may_approve(reason)));
    Ok(Shown {
        summary: summary(&work, proposal, case.is_asked()).await?,
        reasons: reasons.collect(),
        changes: changes.collect(),
        more: case.more(),
        calls: calls.map(|call| json!(call)).collect(),
        // These, and why it is stale, were worded for the proposer.
        notes: plan.iter().filter(|_| case.is_privileged()).flat_map(|plan| plan.notes.clone()).collect(),
        reason: proposal.reason.clone().filter(|_| case.is_privileged() || proposal.status == Status::Rejected),
        is_irreversible: proposal.terms.reasons.iter().any(|reason| reason.is_final(engine.registry)),
        may_approve: is_open && may_approve,
        may_reject: is_open && (case.is_privileged() || case.may_approve()),
        why_not: (is_open && !may_approve).then(|| case.why_not()),
        approved_by,
        rejected_by: match rejected_by {
            Some(id) => Some(email_of(&work, id).await?),
            None => None,
        },
        change_id,
        run_id: proposal.run_id,
    })
}

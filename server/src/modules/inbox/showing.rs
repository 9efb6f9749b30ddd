//! One proposal, as far as one person may see it.

use serde::Serialize;
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::{
    Case, as_person,
    listing::{Summary, email_of, summary},
};
use crate::{
    engine::{Engine, JournalEntry, Requester, Verb, Work, fetch_records, shown_change},
    modules::approvals::{ProposalRow, Reason, Status},
    schema::{Action, Object, Record, Result, members_of},
    sql::{Cond, Select, lookup},
};

/// Writes for whose label other records are read.
const LABELLED: usize = 25;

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
    /// As in a dry run, each with a `label`.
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

/// What a person knows a record by: its label, or else those of the records that it refers to.
async fn label(work: &Work, seen: &Record) -> Result<Option<String>> {
    if let Some(label) = seen.label() {
        return Ok(Some(label));
    }
    let mut labels = Vec::new();
    for step in
        work.view().steps(seen.entity).into_iter().filter(|step| step.hop.here.reference.is_some() && !step.hop.many)
    {
        let (target, cond) = (step.hop.target, Cond::beyond(step.hop, seen));
        let named =
            Select::visible(&work.view(), target, |field| field.label || target.key.contains(&field.index), cond);
        labels.extend(fetch_records(work, &named).await?.first().and_then(Record::label));
    }
    Ok((!labels.is_empty()).then(|| labels.join(", ")))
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
    let mut changes = Vec::new();
    for ((entry, _), seen) in case.writes.iter().zip(&case.sights) {
        let Some((seen, mut change)) = seen.as_ref().and_then(|seen| Some((seen, change(entry, seen)?))) else {
            continue;
        };
        change["label"] = if changes.len() < LABELLED { label(&work, seen).await? } else { seen.label() }.into();
        changes.push(change);
    }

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
        changes,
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

/// What a proposal would write, as far as its proposer may see that.
pub async fn proposed_changes(engine: &Engine, proposer: &Requester, id: Uuid) -> Result<Object> {
    let work = engine.reader(proposer, "proposal");
    let (case, view) = (Case::open(&work, id).await?, work.view());
    let sights = case.writes.iter().zip(&case.sights).filter_map(|((entry, _), seen)| Some((entry, seen.as_ref()?)));
    let changes =
        sights.filter(|(_, seen)| seen.entity.exposure <= view.depth).filter_map(|(entry, seen)| change(entry, seen));
    let more: Vec<_> = case.more().into_iter().filter(|more| view.entity(more.entity).is_ok()).collect();
    Ok(members_of(json!({"changes": changes.collect::<Json>(), "more": more})))
}

//! Watches a unit of work, and decides whether it may go on.

use onefold_macros::boxed;
use serde_json::Value as Json;

use super::{
    Approvals,
    budget::{Usage, within_budget},
    detect,
    proposal::{Request, Status, end_proposals},
    propose::{Draft, answer, earlier_proposal, propose},
    reason::{Reason, describe_all},
    related::{Related, subject},
    review::Review,
    untrusted::{has_read_untrusted, is_safe, record_read},
    waiver::Covers,
};
use crate::{
    engine::{Call, Engine, Entity as _, Gate, JournalEntry, Next, Work, answer_write},
    modules::tenancy::Invitation,
    schema::{Action, CHANGED, Caller, Code, Error, Operation, RUNS_MODULE, Record, Result, SafeWrite},
};

impl Gate for Approvals {
    #[boxed]
    async fn on_operation(&self, work: &Work, operation: &'static Operation, arguments: &Json) -> Result<()> {
        note_request(work, || Request::Call { arguments: arguments.clone(), idempotency_key: None }).await?;
        let (mut review, view) = (Review::of(work).await?, work.view());
        // The tools for records do nothing but write them, and those writes are seen one by one.
        if operation.is_generic() && operation.module != RUNS_MODULE && !operation.outside_effects {
            return Ok(());
        }
        let reasons = detect::in_call(work, operation, arguments).await?;
        if !reasons.is_empty() && (operation.outside_effects || operation.is_background() || !operation.writes()) {
            review.tenants.extend(view.tenants_passing(&operation.access).unwrap_or_default().iter());
        }
        review.reasons.extend(reasons);
        review.plan.iter_mut().for_each(|plan| plan.add_call(operation, arguments));
        if operation.writes() {
            let policy = view.registry.after_untrusted.as_ref();
            review.has_own_writes = true;
            review.is_unsafe |=
                policy.is_some_and(|policy| !policy.safe.contains(&SafeWrite::Operation(operation.name)));
        }
        Ok(())
    }

    #[boxed]
    async fn on_writes(&self, work: &Work, entries: &[JournalEntry]) -> Result<()> {
        let (review, policy) = (&mut *Review::of(work).await?, work.view().registry.after_untrusted.as_ref());
        let has_conditions = entries.iter().filter_map(subject).any(|record| !record.entity.approvals.is_empty());
        let related = if has_conditions { Related::of(entries) } else { Related::default() };
        let mut writes = Vec::new();
        for entry in entries {
            let mut reasons = detect::in_write(work, entry, &related).await?;
            let known = review.reasons.len();
            review.reasons.extend(reasons.iter().cloned());
            // Whoever accepts an invitation uses it up, and may not be one who can read it.
            let is_invitation = |record: &Record| record.entity.builtin && record.entity.name == Invitation::__NAME;
            reasons.retain(|_| {
                entry.action != Action::Delete || entry.purge || !subject(entry).is_some_and(is_invitation)
            });
            if let Some(plan) = &mut review.plan {
                plan.add_write(entry, &reasons, review.reasons.len() > known);
            }
            *if entry.action == Action::Delete { &mut review.usage.deletes } else { &mut review.usage.writes } += 1;
            review.is_unsafe |= policy.is_some_and(|policy| !is_safe(policy, entry));
            review.tenants.extend(subject(entry).and_then(Record::tenant));
            writes.extend((!review.reviewers.is_empty()).then(|| (entry.clone(), reasons)));
        }
        for reviewer in &mut review.reviewers {
            reviewer.look(work, &writes).await?;
        }
        if review.plan.is_some() || review.expected.is_some() {
            review.fingerprint.add(work, entries.iter().filter_map(|entry| Some((entry, subject(entry)?))));
        }
        Ok(())
    }

    #[boxed]
    async fn check(&self, work: &Work, next: Next) -> Result<()> {
        let review = &mut *Review::of(work).await?;
        if review.has_passed {
            return Ok(());
        }
        match review.expected.take() {
            Some(expected) => check_approved(review, &expected)?,
            None => check_unapproved(work, review, next).await?,
        }
        review.has_passed = next == Next::Commit;
        Ok(())
    }

    #[boxed]
    async fn propose(&self, engine: &Engine, call: &Call) -> Result<Error> {
        let Call { operation, arguments, controls, .. } = call;
        let request = Request::Call { arguments: arguments.clone(), idempotency_key: controls.idempotency_key.clone() };
        let entity = arguments["entity"].as_str().filter(|_| operation.is_generic()).map(str::to_owned);
        propose(engine, Draft { entity, ..Draft::new(call.options(), request) }, |work| answer_write(work, call)).await
    }

    #[boxed]
    async fn on_untrusted(&self, engine: &Engine, caller: &Caller) -> Result<()> {
        record_read(engine, caller).await
    }
}

/// Call before a unit's first write, so that an earlier proposal of the same request is found.
pub async fn note_request(work: &Work, request: impl FnOnce() -> Request) -> Result<()> {
    let Some(agent) = work.caller().filter(|caller| caller.is_agent) else { return Ok(()) };
    let mut review = Review::of(work).await?;
    if review.call_key.is_none() {
        review.call_key = Some(request().key(work.engine(), agent, work.unit.operation)?);
    }
    Ok(())
}

/// The same call may have had to wait before. It must be neither made twice, nor made against a person's no.
async fn settle_earlier(work: &Work, call_key: Vec<u8>) -> Result<()> {
    match earlier_proposal(work.engine(), work.db(), call_key).await? {
        Some(earlier) if earlier.status == Status::Rejected => {
            Err(answer(work.engine(), &work.unit.requester, &earlier))
        }
        Some(earlier) => {
            let why = "The same call has since gone through without approval.";
            end_proposals(work.engine(), work.db(), earlier.this(), Status::Stale, Some(why)).await.map(drop)
        }
        None => Ok(()),
    }
}

fn check_approved(review: &mut Review, expected: &str) -> Result<()> {
    if !review.fingerprint.matches(expected) {
        return Err(Error::conflict(format!("{CHANGED}.")));
    } else if !review.reasons.iter().all(|reason| review.is_approved(reason)) {
        return Err(Error::conflict(
            "It now needs more than was approved, or has effects that its approver cannot see.",
        ));
    }
    // Any further writes are those of the outside effects' handler, which nothing could preview.
    (review.reasons, review.covers) = (Default::default(), Covers::Call);
    Ok(())
}

async fn check_unapproved(work: &Work, review: &mut Review, next: Next) -> Result<()> {
    let (has_acted, has_own_sql) = {
        let state = work.state();
        (state.has_acted, state.has_own_sql)
    };
    if has_own_sql && work.view().is_agent() {
        review.reasons.insert(Reason::OwnSql);
    }
    if let Some(caller) = work.caller().filter(|_| review.is_unsafe)
        && has_read_untrusted(work.engine(), work.db(), caller).await?
    {
        review.reasons.insert(Reason::AfterUntrusted);
    }
    if review.covers == Covers::Call {
        let is_open =
            |reason: &Reason| reason.declaration(work.view().registry).is_some() && !review.is_approved(reason);
        review.reasons = review.reasons.iter().filter(|reason| is_open(reason)).cloned().collect();
    }
    if let Some(caller) = work.caller().filter(|_| review.covers == Covers::Nothing) {
        let is_unseen = review.has_own_writes && review.usage == Usage::default();
        let usage = if is_unseen { Usage { writes: 1, deletes: 0 } } else { review.usage };
        let spends = review.reasons.is_empty() && next == Next::Commit && !work.is_rehearsal();
        if !within_budget(work.db(), caller, usage, spends).await? {
            review.reasons.insert(Reason::OverBudget);
        }
    }
    if review.plan.is_some() {
        review.acts_outside = next == Next::OutsideEffects;
        let detail = "This needs approval, and nothing after an operation with outside effects can be previewed. \
                      Make it the last step, or a call of its own.";
        return if review.acts_outside && work.state().has_more_steps { Err(Error::invalid(detail)) } else { Ok(()) };
    }
    if review.reasons.is_empty() {
        return match review.call_key.take().filter(|_| !work.is_rehearsal()) {
            Some(key) => settle_earlier(work, key).await,
            None => Ok(()),
        };
    }
    let why = describe_all(&review.reasons, &work.callers_view());
    if work.unit.dry_run {
        work.state().awaits_approval = true;
        work.add_note(format!("This needs a person's approval. {why}"));
        return Ok(());
    }
    work.user()?;
    Err(match has_acted {
        true => Error::forbidden(format!(
            "{why} An operation with outside effects cannot wait for that once it has begun, so nothing was stored."
        )),
        false => Error::new(
            Code::ApprovalRequired,
            format!("This needs a person's approval, which only a call can wait for. {why}"),
        ),
    })
}

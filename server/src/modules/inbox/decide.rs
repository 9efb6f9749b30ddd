//! Takes a person's yes or no.

use chrono::Utc;
use sea_orm::sea_query::ExprTrait;
use serde_json::Value as Json;
use uuid::Uuid;

use super::{Case, as_person};
use crate::{
    engine::{Engine, Module, Requester, Surface, answer_write},
    modules::{
        approvals::{Proposal, ProposalRow as Row, Request, Status, apply, end_proposals, is_pending, mark_stale},
        identity::resume_caller,
        transfer::import_approved,
    },
    schema::{Caller, Error, Object, Operation, Result, limits, members_of},
    sql::lookup,
};

fn check_open(proposal: &Proposal) -> Result<()> {
    match proposal.status {
        Status::Pending if proposal.has_started => {
            Err(Error::conflict("This proposal is approved, and is being applied."))
        }
        Status::Pending => Ok(()),
        status => Err(Error::conflict(format!("This proposal is {status}."))),
    }
}

/// Applies it, once each of its reasons has a yes. It succeeds also where the proposal turns out stale.
pub async fn approve(engine: &Engine, person: &Requester, id: Uuid) -> Result<()> {
    let work = as_person(engine, person)?;
    let mut case = Case::open(&work, id).await?;
    check_open(&case.proposal)?;
    if !case.may_approve() {
        return Err(Error::forbidden(case.why_not()));
    }
    case.proposal.approvers = add_approver(engine, &case).await?;
    if !case.open_reasons(&work).await?.is_empty() {
        return Ok(());
    }
    let proposal = case.proposal;
    drop(work);
    let Err(error) = Box::pin(run(engine, &proposal, &case.reviewer.caller)).await else { return Ok(()) };
    // The error is worded for the proposer, so the approver gets only how the proposal stands.
    match Proposal::newest(engine.registry, &engine.store.reader(), proposal.this()).await? {
        Some(now) if now.status == Status::Stale => {
            error.cause().inspect(|cause| tracing::error!(cause, "an approved proposal failed"));
            Ok(())
        }
        now => now.as_ref().map_or(Ok(()), check_open).and(Err(error)),
    }
}

/// Gives all who have approved it.
async fn add_approver(engine: &Engine, Case { proposal, reviewer, .. }: &Case) -> Result<Vec<Uuid>> {
    let db = engine.store.writer().await?;
    db.lock_id(proposal.id).await?;
    let stored = db.first(lookup(Row::approvers, [proposal.this()])).await?;
    let mut approvers: Vec<Uuid> = serde_json::from_str(stored.as_deref().unwrap_or("[]"))?;
    if !approvers.contains(&reviewer.caller.id) {
        approvers.push(reviewer.caller.id);
    }
    let added =
        Row::TABLE.update([Row::approvers.set(serde_json::to_string(&approvers)?)], [proposal.this(), is_pending()]);
    if db.apply(added).await? == 0 {
        return Err(Error::conflict("This proposal has been decided already."));
    }
    engine.check_access(Some(&reviewer.caller)).await?;
    db.commit().await.map(|()| approvers)
}

/// With the proposer's rights as they are now.
async fn run(engine: &Engine, proposal: &Proposal, approver: &Caller) -> Result<()> {
    let prepared = async {
        let caller = resume_caller(engine, &proposal.terms.delegation.as_seen_by(engine, approver)?).await?;
        Ok((
            Requester::new(Some(caller.into()), Surface::named(&proposal.terms.surface)),
            proposal.request(engine).await?,
        ))
    };
    let refused = async |error| Err(mark_stale(engine, proposal, error).await);
    match prepared.await {
        Ok((requester, (Request::Call { arguments, idempotency_key }, _))) => {
            let mut arguments = members_of(arguments);
            arguments.extend(idempotency_key.map(|key| (Operation::IDEMPOTENCY_KEY.into(), key.into())));
            let operation = engine.tool(&requester, &proposal.terms.operation);
            match operation.and_then(|operation| engine.prepare(requester, operation, arguments)) {
                Ok(mut call) => {
                    call.controls.confirm = true;
                    let result = |result: &Object| Json::Object(result.clone());
                    apply(engine, proposal, call.options(), |work| answer_write(work, &call), result).await.map(drop)
                }
                Err(error) => refused(error).await,
            }
        }
        Ok((requester, (Request::Import(import), file_id))) => {
            match import_approved(engine, &requester, proposal, import, file_id).await {
                Err(error) => refused(error).await,
                done => done,
            }
        }
        Ok((_, (Request::Step { run_id, .. }, _))) => {
            // Only the run's handler can make the step, so its worker applies it.
            let db = engine.store.writer().await?;
            db.apply(Row::TABLE.update([Row::started_at.set(Utc::now())], [proposal.this(), is_pending()])).await?;
            for jobs in engine.modules().filter_map(Module::jobs) {
                jobs.wake(&db, run_id).await?;
            }
            db.commit().await
        }
        Err(error) => refused(error).await,
    }
}

pub async fn reject(engine: &Engine, person: &Requester, id: Uuid, reason: &str) -> Result<()> {
    let case = Case::open(&as_person(engine, person)?, id).await?;
    check_open(&case.proposal)?;
    if !(case.is_privileged() || case.may_approve()) {
        return Err(Error::forbidden("You cannot decide on this, because it changes what you may not read."));
    } else if reason.chars().count() > limits::REASON_CHARS || reason.contains('\0') {
        return Err(Error::field("reason", format!("Must be text of at most {} characters.", limits::REASON_CHARS)));
    }
    let (db, this) = (engine.store.writer().await?, || case.proposal.this().and(Row::started_at.is_null()));
    let reason = Some(reason.trim()).filter(|reason| !reason.is_empty());
    if end_proposals(engine, &db, this(), Status::Rejected, reason).await? == 0 {
        return Err(Error::conflict("This proposal has been decided already."));
    }
    db.apply(Row::TABLE.update([Row::rejected_by.set(case.reviewer.caller.id)], [this()])).await?;
    engine.check_access(Some(&case.reviewer.caller)).await?;
    db.commit().await
}

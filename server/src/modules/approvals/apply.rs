//! Runs an approved proposal, once.

use chrono::Utc;
use serde_json::{Value as Json, json};

use super::{
    proposal::{Proposal, ProposalRow as Row, Status, end_proposals, ending, is_pending},
    review::Review,
    reviewer::Reviewer,
};
use crate::{
    engine::{Approved, Engine, Next, UnitOptions, Work, pass_gate, track_sources, tracked_sources, witnesses_of},
    modules::files::withdraw_file,
    schema::{Code, Error, Result, limits},
};

fn decided() -> Error {
    Error::conflict("This proposal has been decided already.")
}

/// Runs `job` as the proposer, and commits only the effects that were shown. `result` gives what the proposer is told.
/// A refusal makes the proposal stale. After a passing failure it can be approved again.
pub async fn apply<T, F: Future<Output = Result<T>>>(
    engine: &Engine,
    proposal: &Proposal,
    options: UnitOptions<'_>,
    job: impl FnOnce(Work) -> F + Clone,
    result: fn(&T) -> Json,
) -> Result<T> {
    // No rollback takes outside effects back, so the one try is noted first.
    let start = Row::TABLE
        .update([Row::started_at.set(Utc::now())], [proposal.this(), is_pending(), Row::started_at.is_null()]);
    if proposal.terms.acts_outside && engine.store.apply(start).await? == 0 {
        return Err(decided());
    }
    let approved = move |work: Work| async move {
        open(&work, proposal).await?;
        let value = job(work.clone()).await?;
        close(&work, proposal, result(&value)).await.map(|()| value)
    };
    match engine.write(options, approved).await {
        Err(error) => Err(mark_stale(engine, proposal, error).await),
        applied => applied,
    }
}

/// Unless the error is one that passes. Gives it back.
pub async fn mark_stale(engine: &Engine, proposal: &Proposal, error: Error) -> Error {
    let passes = error.code().status() >= 500 || error.code() == Code::RateLimited || error.is_lost_race();
    if passes && !proposal.terms.acts_outside {
        return error;
    }
    let marked = async {
        let db = engine.store.writer().await?;
        end_proposals(engine, &db, proposal.this(), Status::Stale, Some(error.detail())).await?;
        db.commit().await
    };
    marked.await.err().unwrap_or(error)
}

/// Whoever else applies it waits here, and then finds it decided.
#[onefold_macros::boxed]
async fn open(work: &Work, proposal: &Proposal) -> Result<()> {
    work.db().lock_purges(false).await?;
    let applied = ending(Status::Applied, None).into_iter().chain([Row::change_id.set(work.change_id())]);
    let claimed =
        work.db().apply_returning(Row::TABLE.update(applied, [proposal.this(), is_pending()]), Row::file_id).await?;
    if let Some(id) = claimed.ok_or_else(decided)? {
        withdraw_file(work.db(), id).await?;
    }
    track_sources(work);
    work.state().approved = Some(Approved { proposal_id: proposal.id, approvers: proposal.approvers.clone() });
    let mut review = Review::of(work).await?;
    review.expected = Some(proposal.terms.fingerprint.clone());
    review.reviewers = Reviewer::approvers(work.engine(), proposal).await?;
    Ok(())
}

#[onefold_macros::boxed]
async fn close(work: &Work, proposal: &Proposal, result: Json) -> Result<()> {
    work.settle().await?;
    pass_gate(work, Next::Commit).await?;
    let short = || json!({"_change_id": work.change_id(), "_note": "The result is too large to keep."}).to_string();
    let result = Some(result.to_string()).filter(|result| result.len() <= limits::BODY_BYTES).unwrap_or_else(short);
    let kept = [Row::result.set(result), Row::witnesses.set(witnesses_of(work).await?)];
    work.db().apply(Row::TABLE.update(kept, [proposal.this()])).await?;
    tracked_sources(work).store(work.db(), proposal.id).await
}

//! Lets a run wait where a step needs approval, and go on by what a person has decided.

use std::sync::{Arc, PoisonError};

use serde_json::json;

use super::{
    run::Run,
    table::{RunRow, RunState, stored_now},
};
use crate::{
    engine::{UnitOptions, Work},
    modules::approvals::{Draft, LIFETIME, Proposal, ProposalRow, Request, Status, Waiver, apply, propose},
    schema::{Error, Result},
};

#[derive(Clone, Default)]
pub struct Decisions {
    /// The step of this name is approved, and has yet to be made.
    approved: Option<(String, Arc<Proposal>)>,
    waiver: Option<Waiver>,
}

impl Run {
    /// Call before the handler. It fails where the run has waited in vain.
    #[onefold_macros::boxed]
    pub(super) async fn load_decisions(&self) -> Result<()> {
        let (engine, claim, mut approved) = (&self.engine, &self.claim, None);
        if let Some(last) =
            Proposal::newest(engine.registry, &engine.store.reader(), ProposalRow::run_id.eq(claim.id)).await?
        {
            match last.status {
                Status::Rejected => {
                    let reason = last.reason.map(|reason| format!(" Their reason: {reason:?}.")).unwrap_or_default();
                    return Err(Error::forbidden(format!("A person has rejected a step of this run.{reason}")));
                }
                Status::Expired => {
                    return Err(Error::forbidden("A step of this run needed approval, and nobody gave it in time."));
                }
                Status::Pending if last.has_started => {
                    if let (Request::Step { name, .. }, _) = last.request(engine).await? {
                        approved = Some((name, last.into()));
                    }
                }
                _ => {}
            }
        }
        let waiver = Waiver::of_run(engine, claim.operation, claim.id, claim.change_id).await?;
        *self.decisions.lock().unwrap_or_else(PoisonError::into_inner) = Decisions { approved, waiver };
        Ok(())
    }

    pub(super) async fn write_or_wait<T, F: Future<Output = Result<T>>>(
        &self,
        options: UnitOptions<'_>,
        step: &str,
        job: impl FnOnce(Work) -> F + Clone,
    ) -> Result<T> {
        let Decisions { approved, waiver } = self.decisions.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let (engine, waiver, run_id) = (&self.engine, &waiver, self.id());
        let job = move |work: Work| async move {
            if let Some(waiver) = waiver {
                waiver.cover(&work).await?;
            }
            job(work).await
        };
        if let Some((_, proposal)) = approved.filter(|(name, _)| name == step) {
            match Box::pin(apply(engine, &proposal, options, job.clone(), |_| json!({}))).await {
                // It is stale now, and the step is judged anew.
                Err(error) if error.code().status() < 500 => self.load_decisions().await?,
                applied => return self.load_decisions().await.and(applied),
            }
        }
        match engine.write(options, job.clone()).await {
            Err(error) if error.needs_proposal() => {}
            outcome => return outcome,
        }
        // Without its lease the handler can write no more, whatever it makes of the error.
        let pause = || {
            self.update([
                RunRow::status.set(RunState::Pending),
                RunRow::phase.set("Waiting for approval".to_owned()),
                RunRow::due_at.set(engine.now() + LIFETIME + chrono::TimeDelta::minutes(1)),
                RunRow::updated_at.set(stored_now()),
                RunRow::lease.set(None),
            ])
        };
        let draft = Draft { pause: Some(&pause), ..Draft::new(options, Request::Step { run_id, name: step.into() }) };
        Err(Box::pin(propose(engine, draft, job)).await?)
    }
}

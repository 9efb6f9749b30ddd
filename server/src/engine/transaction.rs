//! Opens a call's transaction, and ends it: the writes and their audit entries commit together or not at all.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use chrono::{SubsecRound, Utc};
use futures_util::FutureExt;
use uuid::Uuid;

use super::{
    Cx, Engine, Visitor,
    cx::{Call, Standing},
};
use crate::{Code, Error, Result, store::Session};

const EFFECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs an application's code, turning a panic or a time-out into an error.
pub(super) async fn guarded<T>(limit: Duration, job: impl Future<Output = Result<T>>) -> Result<T> {
    match tokio::time::timeout(limit, AssertUnwindSafe(job).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(panic)) => {
            let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
            Err(Error::internal(format!("panicked: {}", message.unwrap_or_default())))
        }
        Err(_) => {
            let detail = format!("The call ran past its time limit of {} s, and nothing was changed.", limit.as_secs());
            Err(Error::new(Code::Timeout, detail))
        }
    }
}

impl Engine {
    pub(super) fn call_on(&self, db: Session, visitor: &Visitor, operation: &'static str, writes: bool) -> Call {
        Call {
            engine: self.clone(),
            surface: visitor.surface,
            standing: Standing { caller: visitor.caller.clone(), later: Default::default() },
            operation,
            db,
            writes,
            now: Utc::now().trunc_subsecs(6),
            change_id: if writes { Uuid::now_v7() } else { Uuid::nil() },
            dry_run: false,
            confirmed: true,
            ledger: Default::default(),
        }
    }

    /// Runs the runtime's own job, such as an import, as one change. The audit calls it `operation`.
    pub async fn transact<T>(
        &self,
        visitor: &Visitor,
        operation: &'static str,
        job: impl AsyncFnOnce(&Cx) -> Result<T>,
    ) -> Result<T> {
        let cx = Cx::root(self.call_on(self.store.writer().await?, visitor, operation, true));
        let outcome = job(&cx.in_code()).await;
        cx.finish(outcome).await
    }
}

impl Cx {
    /// The outcome of a job, unless one of its writes failed half way.
    pub(super) fn unless_doomed<T>(&self, outcome: Result<T>) -> Result<T> {
        let doomed = self.ledger().doomed.take();
        outcome.and_then(|value| doomed.map_or(Ok(value), Err))
    }

    /// Commits, unless the outcome is an error or this is a dry run.
    pub(super) async fn finish<T>(self, outcome: Result<T>) -> Result<T> {
        let commits = !self.call.dry_run;
        let outcome = match self.unless_doomed(outcome) {
            Ok(value) if commits => self.flush().await.map(|()| value),
            other => other,
        };
        let effects = std::mem::take(&mut self.ledger().after_commit);
        // An effect may hold a context, and with it the transaction.
        let effects = if commits && outcome.is_ok() { effects } else { Vec::new() };
        let call = Arc::into_inner(self.call)
            .ok_or_else(|| Error::internal("a `Cx` outlived its call; keep none in a task or an effect"))?;
        if !commits || outcome.is_err() {
            call.db.rollback().await;
            return outcome;
        }
        call.db.commit().await?;
        for effect in effects {
            if let Err(error) = guarded(EFFECT_TIMEOUT, effect).await {
                tracing::error!(operation = call.operation, ?error, "an effect failed after the commit");
            }
        }
        outcome
    }
}

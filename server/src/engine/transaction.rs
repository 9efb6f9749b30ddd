//! Opens a call's transaction, and ends it: the writes and their audit entries commit together or not at all.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use chrono::{SubsecRound, Utc};
use futures_util::{FutureExt, future::BoxFuture};
use uuid::Uuid;

use super::{
    Cx, Engine, Visitor,
    cx::{Call, Ledger, Standing},
};
use crate::{Code, Error, Result, store::Session};

const EFFECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs an application's code, turning a panic or a time-out into an error.
pub async fn guarded<T>(limit: Duration, job: impl Future<Output = Result<T>>) -> Result<T> {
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
    pub(super) fn call_on(
        &self,
        db: impl Into<Arc<Session>>,
        visitor: &Visitor,
        operation: &'static str,
        writes: bool,
    ) -> Call {
        Call {
            engine: self.clone(),
            surface: visitor.surface,
            standing: Standing { caller: visitor.caller.clone(), later: Default::default() },
            operation,
            db: db.into(),
            writes,
            now: Utc::now().trunc_subsecs(6),
            change_id: if writes { Uuid::now_v7() } else { Uuid::nil() },
            dry_run: false,
            confirmed: true,
            ledger: Default::default(),
        }
    }

    /// A context on `db`. It may write if it has a change's id. End it with [`Cx::finish`].
    pub(crate) fn within(
        &self,
        db: Session,
        visitor: &Visitor,
        operation: &'static str,
        change_id: Option<Uuid>,
    ) -> Cx {
        Cx::root(Call {
            change_id: change_id.unwrap_or_default(),
            ..self.call_on(db, visitor, operation, change_id.is_some())
        })
    }

    /// A context in which each statement reads by itself.
    pub(crate) fn reading(&self, visitor: &Visitor, operation: &'static str) -> Cx {
        self.within(self.store.reader(), visitor, operation, None)
    }

    /// A context for one change. End it with [`Cx::finish`].
    pub(crate) async fn writing(&self, visitor: &Visitor, operation: &'static str, dry_run: bool) -> Result<Cx> {
        let cx = Cx::root(Call { dry_run, ..self.call_on(self.store.writer().await?, visitor, operation, true) });
        cx.check_access().await.map(|()| cx)
    }

    /// Runs the runtime's own job as one change. The audit calls it `operation`.
    pub async fn transact<T>(
        &self,
        visitor: &Visitor,
        operation: &'static str,
        job: impl AsyncFnOnce(&Cx) -> Result<T>,
    ) -> Result<T> {
        let cx = self.writing(visitor, operation, false).await?;
        let outcome = self.keyring.lend(job(&cx.in_code())).await;
        cx.finish(outcome).await
    }
}

impl Cx {
    /// The outcome of a job, unless one of its writes failed half way.
    pub(super) fn unless_doomed<T>(&self, outcome: Result<T>) -> Result<T> {
        let doomed = self.ledger().doomed.take();
        outcome.and_then(|value| doomed.map_or(Ok(value), Err))
    }

    /// The caller may have lost their access while the call waited for the database, or ran.
    pub(super) async fn check_access(&self) -> Result<()> {
        self.engine().check_access(self.call.standing.caller.as_deref()).await
    }

    async fn conclude(&self) -> Result<()> {
        self.settle().await?;
        if self.call.dry_run {
            return self.check_access().await;
        }
        self.publish_entries().await?;
        if self.ledger().uses_key {
            self.engine().keyring.hold(self.db()).await?;
        }
        self.check_access().await?;
        // Last, since no rollback takes it back.
        self.continue_generated_keys().await
    }

    /// Commits, unless the outcome is an error or this is a dry run.
    pub(crate) async fn finish<T>(self, outcome: Result<T>) -> Result<T> {
        let commits = !self.call.dry_run;
        let outcome = match self.unless_doomed(outcome) {
            Ok(value) if self.call.writes => self.conclude().await.map(|()| value),
            other => other,
        };
        let commits = commits && outcome.is_ok();
        let on_commit = std::mem::take(&mut self.ledger().after_commit);
        let at_end = std::mem::take(&mut self.ledger().at_end);
        // An effect may hold a context, and with it the transaction, so these go now.
        let on_commit = Some(on_commit).filter(|_| commits).unwrap_or_default();
        self.ledger().before_commit.clear();
        let (operation, has_acted) = (self.call.operation, self.ledger().has_acted);
        let db = Arc::into_inner(self.call)
            .and_then(|call| Arc::into_inner(call.db))
            .ok_or_else(|| Error::internal("a `Cx` outlived its call; keep none in a task or an effect"))?;
        let outcome = if commits { db.commit().await.and(outcome) } else { (db.rollback().await, outcome).1 };
        let has_committed = commits && outcome.is_ok();
        run_effects(operation, on_commit.into_iter().filter(|_| has_committed).chain(at_end).collect()).await;
        outcome.map_err(|error| if has_acted { error.after_acting() } else { error })
    }

    /// Ends a call whose writes someone else rolls back. They run what it gives, once they have.
    pub(super) fn abandon(self) -> Vec<BoxFuture<'static, Result<()>>> {
        let Ledger { at_end, .. } = std::mem::take(&mut *self.ledger());
        at_end
    }
}

pub(super) async fn run_effects(operation: &str, effects: Vec<BoxFuture<'static, Result<()>>>) {
    for effect in effects {
        if let Err(error) = guarded(EFFECT_TIMEOUT, effect).await {
            tracing::error!(operation, ?error, "an effect failed after the transaction");
        }
    }
}

//! The unit of work under every write: a call, a group of calls, `transact`, a run's step, an import, an undo.
//!
//! Its writes, audit entries and idempotency record commit together or not at all. Its effects run only after a commit, and
//! the files of a unit that fails are removed.

use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::FutureExt;
use onefold_macros::boxed;
use uuid::Uuid;

use super::{
    isolation::{Attempts, await_earlier_readers, await_readers},
    journal::publish_entries,
    recovery::mark_commit,
    state::{Unit, UnitState},
    work::Work,
};
use crate::{
    engine::{Engine, Next, Requester, continue_generated_keys, pass_gate},
    schema::{Code, Error, Result},
    sql::WordTable,
    store::Session,
};

/// How often a write runs before a deadlock or a lost race is reported.
const ATTEMPTS: u32 = 20;
const EFFECT_TIMEOUT: Duration = Duration::from_secs(30);
/// After so many rows the planner's statistics may be out of date.
pub const MANY_ROWS: u64 = 500;

#[derive(Clone, Copy)]
pub struct UnitOptions<'a> {
    pub requester: &'a Requester,
    /// What the audit calls it.
    pub operation: &'static str,
    /// Set where it is a further part of a change that has begun.
    pub change_id: Option<Uuid>,
    pub dry_run: bool,
    pub is_confirmed: bool,
    pub timeout: Duration,
}

impl<'a> UnitOptions<'a> {
    pub fn new(requester: &'a Requester, operation: &'static str) -> Self {
        Self { requester, operation, change_id: None, dry_run: false, is_confirmed: true, timeout: Duration::MAX }
    }
}

/// Runs an application's code, turning a panic or a time-out into an error.
pub async fn guarded<T>(limit: Duration, job: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, catch_panic(job)).await.unwrap_or_else(|_| {
        let detail = format!("The call ran past its time limit of {} s, and nothing was changed.", limit.as_secs());
        Err(Error::new(Code::Timeout, detail))
    })
}

pub fn catch_panic<T>(job: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(job).catch_unwind().map(|outcome| {
        outcome.unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
            Err(Error::of_arithmetic(&*panic)
                .unwrap_or_else(|| Error::internal(format!("panicked: {}", message.unwrap_or_default()))))
        })
    })
}

impl Engine {
    /// Each of its statements reads by itself.
    pub fn reader(&self, requester: &Requester, operation: &'static str) -> Work {
        Unit::new(self, self.store.reader().into(), UnitOptions::new(requester, operation), false).into()
    }

    /// Runs a job on one state of the database.
    pub async fn read<T, F: Future<Output = Result<T>>>(
        &self,
        options: UnitOptions<'_>,
        job: impl FnOnce(Work) -> F,
    ) -> Result<T> {
        run_unit(Unit::new(self, self.store.snapshot().await?.into(), options, false).into(), options.timeout, job)
            .await
    }

    /// Runs a job as one change, and again where it has lost a race.
    pub async fn write<T, F: Future<Output = Result<T>>>(
        &self,
        options: UnitOptions<'_>,
        job: impl FnOnce(Work) -> F + Clone,
    ) -> Result<T> {
        self.write_after(Attempts::default(), options, job).await
    }

    /// As [`Engine::write`], with what earlier attempts have come to.
    pub(in crate::engine) async fn write_after<T, F: Future<Output = Result<T>>>(
        &self,
        attempts: Attempts,
        options: UnitOptions<'_>,
        job: impl FnOnce(Work) -> F + Clone,
    ) -> Result<T> {
        let attempts = &Arc::new(attempts);
        retrying(move || self.write_in(Some(attempts.clone()), options, job.clone())).await
    }

    /// As [`Engine::write`], for a job that cannot be run again.
    pub async fn write_once<T, F: Future<Output = Result<T>>>(
        &self,
        options: UnitOptions<'_>,
        job: impl FnOnce(Work) -> F,
    ) -> Result<T> {
        self.write_in(None, options, job).await
    }

    async fn write_in<T, F: Future<Output = Result<T>>>(
        &self,
        attempts: Option<Arc<Attempts>>,
        options: UnitOptions<'_>,
        job: impl FnOnce(Work) -> F,
    ) -> Result<T> {
        let db = self.store.record_writer().await?;
        if attempts.as_ref().is_none_or(|attempts| attempts.has_run_code.load(Ordering::Relaxed)) {
            db.take_turn().await?;
        }
        let unit = Unit { attempts: attempts.clone(), ..Unit::new(self, db.into(), options, true) };
        let outcome = run_unit(unit.into(), options.timeout, job).await;
        attempts.iter().for_each(|attempts| attempts.has_lost.store(true, Ordering::Relaxed));
        outcome
    }
}

pub async fn retrying<T, F: Future<Output = Result<T>>>(mut write: impl FnMut() -> F) -> Result<T> {
    for attempts in 1..ATTEMPTS {
        match write().await {
            Err(error) if error.is_lost_race() => {}
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..=2 << attempts.min(6)))).await;
    }
    write().await
}

async fn run_unit<T, F: Future<Output = Result<T>>>(
    work: Work,
    timeout: Duration,
    job: impl FnOnce(Work) -> F,
) -> Result<T> {
    let outcome = attempt(&work, timeout, job).await;
    let has_acted = work.state().has_acted;
    let ended = finish(work, outcome.is_ok()).await;
    outcome
        .and_then(|value| ended.map(|()| value))
        .map_err(|error| if has_acted { error.after_acting() } else { error })
}

#[boxed]
async fn finish(work: Work, has_succeeded: bool) -> Result<()> {
    let (db, commits) = (work.unit.db.clone(), has_succeeded && !work.unit.dry_run);
    let prepared = match (has_succeeded && work.unit.writes, commits) {
        (true, true) => prepare_commit(&db, std::slice::from_ref(&work)).await,
        (true, false) => work.check_access().await,
        (false, _) => Ok(()),
    };
    let ended = end_transaction(db, vec![work], commits && prepared.is_ok()).await;
    prepared.and(ended)
}

/// Runs a job and what it has left for the end. Of one that fails, no effect stays.
pub async fn attempt<T, F: Future<Output = Result<T>>>(
    work: &Work,
    timeout: Duration,
    job: impl FnOnce(Work) -> F,
) -> Result<T> {
    let whole = async {
        await_earlier_readers(work).await?;
        // The caller may have lost their access while the call waited for the database.
        work.check_access().await?;
        let value = job(work.clone()).await?;
        work.settle().await?;
        pass_gate(work, Next::Commit).await.map(|()| value)
    };
    guarded(timeout, work.engine().keyring.lend(whole)).await.map_err(|error| {
        // The others of its group may still commit.
        let mut state = work.state();
        state.after_commit.clear();
        state.given_keys.clear();
        // Code may have caught a lost race, and failed in another way.
        let error = state.failure.take().filter(Error::is_lost_race).unwrap_or(error);
        match &work.unit.attempts {
            // Only row by row can it be told which record is at fault.
            Some(attempts) if error.is_of_set() && error.code().status() != 503 && work.unit.writes => {
                if attempts.avoids_sets.swap(true, Ordering::Relaxed) {
                    work.db().after_write(error)
                } else {
                    error.lost_race()
                }
            }
            _ if work.unit.writes => work.db().after_write(error),
            _ => error,
        }
    })
}

/// The last steps inside a transaction, for the units that share it.
#[boxed]
pub async fn prepare_commit(db: &Session, units: &[Work]) -> Result<()> {
    db.catch_up().await?;
    let mut reworded = BTreeMap::new();
    for work in units {
        let (state, registry) = (work.state(), work.engine().registry);
        if state.has_own_sql {
            db.expect_long_commit();
        }
        let entities = registry.entities.iter().filter(|_| state.has_own_sql).chain(state.reworded.iter().copied());
        reworded.extend(entities.filter_map(|entity| Some((entity.name, WordTable::of(entity, db.dialect())?))));
    }
    for table in reworded.into_values() {
        db.refresh_words(table).await?;
    }
    await_readers(db, units).await?;
    publish_entries(db, units).await?;
    for work in units {
        if work.state().uses_key {
            work.engine().keyring.hold(db).await?;
        }
        work.check_access().await?;
        mark_commit(work).await?;
    }
    // Last, since no rollback takes it back.
    for work in units {
        continue_generated_keys(work).await?;
    }
    Ok(())
}

/// Commits or rolls back, and then runs the units' effects.
#[boxed]
pub async fn end_transaction(db: Arc<Session>, units: Vec<Work>, commits: bool) -> Result<()> {
    let (mut effects, mut cleanups, mut grown) = (Vec::new(), Vec::new(), None);
    for work in units {
        // What was left for later may hold the transaction, so it goes first.
        let UnitState { after_commit, at_end, mutations, .. } = std::mem::take(&mut *work.state());
        let named = |job| (work.unit.operation, job);
        effects.extend(after_commit.into_iter().filter(|_| commits).map(named));
        cleanups.extend(at_end.into_iter().map(named));
        grown = grown.or_else(|| (mutations >= MANY_ROWS).then(|| work.engine().store.clone()));
    }
    let db = Arc::into_inner(db)
        .ok_or_else(|| Error::internal("a `Cx` outlived its call; keep none in a task or an effect"))?;
    effects.extend(grown.map(|store| ("statistics", async move { store.refresh_statistics().await }.boxed())));
    let ended = if commits {
        db.commit().await
    } else {
        db.rollback().await;
        Ok(())
    };
    effects.retain(|_| commits && ended.is_ok());
    // A commit that has failed may yet take effect, so what a cleanup would find says nothing.
    effects.extend(
        cleanups.into_iter().filter(|_| ended.as_ref().err().is_none_or(|error| error.code() != Code::Unavailable)),
    );
    for (operation, effect) in effects {
        if let Err(error) = guarded(EFFECT_TIMEOUT, effect).await {
            tracing::error!(operation, ?error, "an effect failed after the transaction");
        }
    }
    ended
}

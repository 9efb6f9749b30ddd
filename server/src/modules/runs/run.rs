//! What the handler of a background operation works through.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use chrono::{SubsecRound, Utc};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufRead, AsyncRead};
use uuid::Uuid;

use super::{
    approval::Decisions,
    queue::{Attempt, erased_run},
    status::Event,
    table::{RunRow, StepRow},
};
use crate::{
    engine::{Cx, Engine, Requester, Sources, State, UnitOptions, Work, begin_code, track_sources, tracked_sources},
    modules::{
        files::{FileStream, discard_file, hold_artifact, open_file, store_loose_file},
        identity::resume_caller,
    },
    schema::{Error, File, Result, limits, secrets},
    sql::{Assignment, Mutation, lookup},
    store::Session,
};

/// One attempt at a background operation. It holds no transaction: [`read`](Run::read) and [`write`](Run::write)
/// each open a short one, with the rights that the run's user has at that moment.
///
/// After a crash or a retry the handler starts again from the top. When the run is cancelled, the handler is dropped
/// at its next `await`.
///
/// ```
/// # use onefold::prelude::*;
/// use onefold::UserPatch;
///
/// /// Disable every user without a name.
/// #[operation(background, retries = 2)]
/// pub async fn disable_nameless(run: &Run) -> Result<()> {
///     let users = run.read(async |cx| cx.find(User::NAME.is_null()).await).await?;
///     for (done, user) in (1..).zip(&users) {
///         let patch = UserPatch { disabled: Some(true), ..Default::default() };
///         // A step commits once for the whole run, whatever the number of attempts.
///         run.write(&format!("user {}", user.id), async |cx| cx.update(user.id, patch.clone()).await.map(drop)).await?;
///         run.progress(done, users.len() as u64);
///     }
///     Ok(())
/// }
/// # fn main() {}
/// ```
pub struct Run {
    pub(super) engine: Engine,
    pub(super) claim: Attempt,
    report: Mutex<Report>,
    steps: Mutex<HashSet<String>>,
    /// The records that this attempt has used since they were last stored.
    sources: Arc<Mutex<Sources>>,
    pub(super) decisions: Mutex<Decisions>,
}

/// What the handler has said of its work. The worker stores it as it renews the lease.
#[derive(Clone, Default)]
pub struct Report {
    pub phase: Option<String>,
    pub progress: Option<(u64, u64)>,
    pub usage: BTreeMap<String, f64>,
    pub events: VecDeque<Event>,
    /// Grows with each change.
    pub revision: u64,
}

fn short(text: &str) -> String {
    text.chars().filter(|c| *c != '\0').take(limits::RUN_TEXT_CHARS).collect()
}

fn lost() -> Error {
    Error::conflict("This run has been cancelled, or another worker has taken it over.")
}

impl Run {
    /// The id that callers follow it by.
    pub fn id(&self) -> Uuid {
        self.claim.id
    }

    /// 1 for the first attempt.
    pub fn attempt(&self) -> u32 {
        self.claim.attempt.try_into().unwrap_or(u32::MAX)
    }

    /// The value of this type that was given to [`App::state`](crate::App::state).
    pub fn state<T: Send + Sync + 'static>(&self) -> Result<State<T>> {
        self.engine.state()
    }

    /// Names the part of the work that begins now.
    pub fn phase(&self, name: &str) {
        self.amend().phase = Some(short(name));
    }

    /// Says how much of the work is done, in any unit.
    pub fn progress(&self, done: u64, total: u64) {
        self.amend().progress = Some((done, total));
    }

    /// Adds to a figure of this attempt, such as the rows read or the tokens spent.
    pub fn usage(&self, name: &str, amount: f64) {
        let mut report = self.amend();
        if report.usage.len() < limits::RUN_EVENTS || report.usage.contains_key(name) {
            let figure = report.usage.entry(short(name)).or_default();
            *figure = Some(*figure + amount).filter(|sum| sum.is_finite()).unwrap_or(*figure);
        }
    }

    /// Adds a line to the run's history, of which the last 100 are kept.
    pub fn event(&self, message: &str) {
        let mut report = self.amend();
        if report.events.len() >= limits::RUN_EVENTS {
            report.events.pop_front();
        }
        report.events.push_back(Event { at: Utc::now().trunc_subsecs(3), message: short(message) });
    }

    /// Reads from one state of the database.
    pub async fn read<T>(&self, job: impl AsyncFnOnce(&Cx) -> Result<T>) -> Result<T> {
        let requester = self.requester().await?;
        self.engine
            .read(UnitOptions::new(&requester, self.claim.operation.name), |work| async move {
                self.tracking(&work, job).await
            })
            .await
    }

    /// Writes in one transaction, once for the whole run: a later attempt gets the result that was stored under
    /// `step`, and `job` does not run again. So give each step a name of its own, such as `invoice 7`.
    ///
    /// Nothing commits once the run is cancelled or another worker has it. All of a run's writes are one change in
    /// the audit. The steps of a run that fails or is cancelled stay, and can be undone together.
    ///
    /// Where the step needs approval, the run stops here and waits. It then starts again from the top.
    pub async fn write<T: Serialize + DeserializeOwned>(
        &self,
        step: &str,
        job: impl AsyncFnOnce(&Cx) -> Result<T> + Clone,
    ) -> Result<T> {
        if !self.claim.operation.writes() {
            return Err(Error::internal("an operation that is declared `read_only` tried to write"));
        } else if !self.steps.lock().unwrap_or_else(PoisonError::into_inner).insert(step.to_owned()) {
            return Err(Error::internal(format!("two steps of a run are named `{step}`")));
        }
        let requester = self.requester().await?;
        let options = UnitOptions {
            change_id: Some(self.claim.change_id),
            ..UnitOptions::new(&requester, self.claim.operation.name)
        };
        self.write_or_wait(options, step, move |work| self.write_step(work, step, job)).await
    }

    /// Stores a file for the run's user to fetch. It replaces an earlier one of the same name.
    pub async fn artifact(&self, name: &str, bytes: impl AsyncRead + Send + 'static) -> Result<File> {
        let file = store_loose_file(&self.engine, Uuid::new_v4(), None, FileStream::from_reader(name, bytes)).await?;
        let db = self.engine.store.writer().await?;
        if let Err(error) = async { self.store_sources(&db).await.and(self.fence(&db).await) }.await {
            db.rollback().await;
            return discard_file(&self.engine, file.id).await.and(Err(error));
        }
        hold_artifact(&db, self.id(), &file).await?;
        db.commit().await.map(|()| file)
    }

    /// The bytes of a file from a record or an argument, as a stream.
    pub async fn read_file(&self, file: &File) -> Result<Pin<Box<dyn AsyncBufRead + Send>>> {
        open_file(&self.engine, file).await
    }

    /// Stores bytes as a file, to put in a field within a day. The name's ending gives the media type.
    pub async fn store_file(&self, name: &str, bytes: impl AsyncRead + Send + 'static) -> Result<File> {
        let user_id = self.requester().await?.caller.map(|caller| caller.id);
        store_loose_file(&self.engine, Uuid::new_v4(), user_id, FileStream::from_reader(name, bytes)).await
    }
}

impl Run {
    pub(super) fn new(engine: Engine, claim: Attempt) -> Self {
        let report = Report { events: serde_json::from_str(&claim.events).unwrap_or_default(), ..Report::default() };
        Self {
            engine,
            claim,
            report: Mutex::new(report),
            steps: Mutex::default(),
            sources: Arc::default(),
            decisions: Mutex::default(),
        }
    }

    pub(super) fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn amend(&self) -> MutexGuard<'_, Report> {
        let mut report = self.report();
        report.revision += 1;
        report
    }

    /// The run's user, while they may still call its operation.
    pub(super) async fn requester(&self) -> Result<Requester> {
        let Attempt { delegation, surface, operation, .. } = &self.claim;
        let requester = Requester::new(Some(resume_caller(&self.engine, delegation).await?.into()), *surface);
        match requester.view(self.engine.registry).admitted_by(&operation.access) {
            true => Ok(requester),
            false => Err(Error::forbidden(format!("The run's user may no longer call {}.", operation.name))),
        }
    }

    async fn tracking<T>(&self, work: &Work, job: impl AsyncFnOnce(&Cx) -> Result<T>) -> Result<T> {
        track_sources(work);
        begin_code(work).await?;
        let outcome = job(&work.for_handler(self.claim.operation).typed()).await;
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).extend(tracked_sources(work));
        outcome
    }

    /// Stores which records the attempt has used, and gives them. It fails where a purge has taken one that was not
    /// yet stored.
    pub(super) async fn store_sources(&self, db: &Session) -> Result<Sources> {
        let sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if !sources.is_empty() {
            db.lock_purges(false).await?;
            sources.store(db, self.id()).await?;
            if Sources::any_purged(db, self.id(), self.claim.last_purge).await? {
                return Err(erased_run());
            }
        }
        Ok(sources)
    }

    /// Changes the run's row, if the lease still holds it.
    pub(super) fn update(&self, values: impl IntoIterator<Item = Assignment>) -> Mutation {
        RunRow::TABLE.update(values, [RunRow::id.eq(self.id()), RunRow::lease.eq(self.claim.lease)])
    }

    /// Locks the run's row until the transaction ends, if the lease still holds it.
    async fn fence(&self, db: &Session) -> Result<()> {
        (db.apply(self.update([RunRow::lease.set(self.claim.lease)])).await? == 1).then_some(()).ok_or_else(lost)
    }

    async fn write_step<T: Serialize + DeserializeOwned>(
        &self,
        work: Work,
        step: &str,
        job: impl AsyncFnOnce(&Cx) -> Result<T>,
    ) -> Result<T> {
        let (db, name) = (work.db(), secrets::hash(step));
        db.lock_purges(false).await?;
        if let Some(result) =
            db.first(lookup(StepRow::result, [StepRow::run_id.eq(self.id()), StepRow::name.eq(name.clone())])).await?
        {
            return Ok(serde_json::from_str(&result)?);
        }
        let result = self.tracking(&work, job).await?;
        let stored = serde_json::to_string(&result)?;
        let (used, unstored) = (self.store_sources(db).await?, self.sources.clone());
        work.after_commit(async move {
            unstored.lock().unwrap_or_else(PoisonError::into_inner).remove(&used);
            Ok(())
        });
        // Last, so that a long step holds up neither a cancel nor the renewal of the lease.
        self.fence(db).await?;
        db.apply(StepRow::TABLE.insert([
            StepRow::run_id.set(self.id()),
            StepRow::name.set(name),
            StepRow::result.set(stored),
        ]))
        .await
        .map(|_| result)
    }
}

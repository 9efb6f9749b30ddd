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

use super::{queue::Claim, status::Event};
use crate::{
    Cx, Error, File, Result, State,
    engine::{Engine, Sources, Visitor, back_off},
    files::Incoming,
    limits,
    store::Session,
};

/// One attempt at a background operation. It holds no transaction: [`read`](Run::read) and [`write`](Run::write)
/// each open a short one, with the rights that the run's user has at that moment.
///
/// After a crash or a retry the handler starts again from the top. When the run is cancelled, the handler is dropped
/// at its next `await`.
pub struct Run {
    pub(super) engine: Engine,
    pub(super) claim: Claim,
    report: Mutex<Report>,
    steps: Mutex<HashSet<String>>,
    /// The records that this attempt has used since they were last stored.
    sources: Arc<Mutex<Sources>>,
}

/// What the handler has said of its work. The worker stores it as it renews the lease.
#[derive(Clone, Default)]
pub(super) struct Report {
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
        let (visitor, operation) = (self.visitor().await?, self.claim.operation);
        let cx = self.engine.within(self.engine.store.snapshot().await?, &visitor, operation.name, None);
        let outcome = self.tracking(&cx, job).await;
        cx.finish(outcome).await
    }

    /// Writes in one transaction, once for the whole run: a later attempt gets the result that was stored under
    /// `step`, and `job` does not run again. So give each step a name of its own, such as `invoice 7`.
    ///
    /// Nothing commits once the run is cancelled or another worker has it. All of a run's writes are one change in
    /// the audit. The steps of a run that fails or is cancelled stay, and can be undone together.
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
        let mut attempt = 0;
        loop {
            let (visitor, Claim { operation, change_id, .. }) = (self.visitor().await?, &self.claim);
            let cx = self.engine.within(self.engine.store.writer().await?, &visitor, operation.name, Some(*change_id));
            let outcome = self.write_once(&cx, step, job.clone()).await;
            attempt += 1;
            match cx.finish(outcome).await {
                Err(error) if back_off(&error, attempt).await => {}
                outcome => return outcome,
            }
        }
    }

    /// Stores a file for the run's user to fetch. It replaces an earlier one of the same name.
    pub async fn artifact(&self, name: &str, bytes: impl AsyncRead + Send + 'static) -> Result<File> {
        let file = self.engine.store_file(Uuid::new_v4(), None, Incoming::from_reader(name, bytes)).await?;
        let db = self.engine.store.writer().await?;
        if let Err(error) = async { self.store_sources(&db).await.and(self.fence(&db).await) }.await {
            db.rollback().await;
            return self.engine.discard_file(file.id).await.and(Err(error));
        }
        let replace = "UPDATE onefold_files SET expires_at = $3 WHERE run_id = $1 AND name = $2";
        db.run(replace, vec![self.id().into(), file.name.as_str().into(), Utc::now().into()]).await?;
        let hold = "UPDATE onefold_files SET run_id = $1, used = TRUE, expires_at = NULL WHERE id = $2";
        db.run(hold, vec![self.id().into(), file.id.into()]).await?;
        db.commit().await.map(|()| file)
    }

    /// The bytes of a file from a record or an argument, as a stream.
    pub async fn read_file(&self, file: &File) -> Result<Pin<Box<dyn AsyncBufRead + Send>>> {
        self.engine.read_file(file).await
    }

    /// Stores bytes as a file, to put in a field within a day. The name's ending gives the media type.
    pub async fn store_file(&self, name: &str, bytes: impl AsyncRead + Send + 'static) -> Result<File> {
        let user_id = self.visitor().await?.caller.map(|caller| caller.id);
        self.engine.store_file(Uuid::new_v4(), user_id, Incoming::from_reader(name, bytes)).await
    }
}

impl Run {
    pub(super) fn new(engine: Engine, claim: Claim) -> Self {
        let report = Report { events: serde_json::from_str(&claim.events).unwrap_or_default(), ..Report::default() };
        Self { engine, claim, report: Mutex::new(report), steps: Mutex::default(), sources: Arc::default() }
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
    pub(super) async fn visitor(&self) -> Result<Visitor> {
        let Claim { mandate, surface, operation, .. } = &self.claim;
        let visitor = Visitor { caller: Some(self.engine.resume(mandate).await?.into()), surface: *surface };
        match visitor.view(self.engine.registry).admitted_by(&operation.access) {
            true => Ok(visitor),
            false => Err(Error::forbidden(format!("The run's user may no longer call {}.", operation.name))),
        }
    }

    async fn tracking<T>(&self, cx: &Cx, job: impl AsyncFnOnce(&Cx) -> Result<T>) -> Result<T> {
        cx.track_sources();
        let outcome = job(&cx.for_handler(self.claim.operation)).await;
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).extend(cx.take_sources());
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
                return Err(super::queue::erased());
            }
        }
        Ok(sources)
    }

    /// Locks the run's row until the transaction ends, if the lease still holds it.
    async fn fence(&self, db: &Session) -> Result<()> {
        let lock = "UPDATE onefold_runs SET lease = lease WHERE id = $1 AND lease = $2";
        (db.run(lock, vec![self.id().into(), self.claim.lease.into()]).await? == 1).then_some(()).ok_or_else(lost)
    }

    async fn write_once<T: Serialize + DeserializeOwned>(
        &self,
        cx: &Cx,
        step: &str,
        job: impl AsyncFnOnce(&Cx) -> Result<T>,
    ) -> Result<T> {
        cx.db().lock_purges(false).await?;
        let this_step = vec![self.id().into(), crate::identity::secrets::hash(step).into()];
        let done = "SELECT result FROM onefold_run_steps WHERE run_id = $1 AND name = $2";
        if let Some(result) = cx.db().one::<String>(done, this_step.clone()).await? {
            return Ok(serde_json::from_str(&result)?);
        }
        let result = self.tracking(cx, job).await?;
        let stored = serde_json::to_string(&result)?;
        let (used, unstored) = (self.store_sources(cx.db()).await?, self.sources.clone());
        cx.after_commit(async move {
            unstored.lock().unwrap_or_else(PoisonError::into_inner).remove(&used);
            Ok(())
        });
        // Last, so that a long step holds up neither a cancel nor the renewal of the lease.
        self.fence(cx.db()).await?;
        let insert = "INSERT INTO onefold_run_steps (run_id, name, result) VALUES ($1, $2, $3)";
        cx.db().run(insert, [this_step, vec![stored.into()]].concat()).await.map(|_| result)
    }
}

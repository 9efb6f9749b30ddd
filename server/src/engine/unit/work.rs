//! A handle on a unit of work, with one authority. The engine's functions take it first.

use std::sync::{Arc, MutexGuard, OnceLock, PoisonError};

use futures_util::TryFutureExt;
use onefold_macros::boxed;
use uuid::Uuid;

use super::{
    state::{CallerState, Deferred, Unit, UnitState},
    transaction::catch_panic,
};
use crate::{
    engine::{Engine, Surface},
    schema::{Action, Caller, Entity, Error, Exposure, Operation, Result, Rule, Test, Timestamp, sign_in},
    sql::{Authority, View},
    store::Session,
};

#[derive(Clone)]
pub struct Work {
    pub unit: Arc<Unit>,
    authority: Authority,
    depth: Exposure,
    /// The rule of the running operation. Elevation reaches the tenants in which it holds.
    reach: &'static Rule,
    pub origin: Origin,
    /// The hook that is running: its entity and its name.
    pub hook: Option<(&'static Entity, &'static str)>,
    /// Whether it follows from the hook on a delete.
    pub follows_delete: bool,
    /// Whether its writes may [wait to be sent in sets](Work::in_sets).
    pub(in crate::engine) takes_sets: bool,
}

impl From<Unit> for Work {
    fn from(unit: Unit) -> Self {
        let (depth, reach) = (unit.requester.surface.depth(unit.callers.caller.as_deref()), &ANY_MEMBERSHIP);
        Self {
            unit: Arc::new(unit),
            authority: Authority::Caller,
            depth,
            reach,
            origin: Origin::default(),
            hook: None,
            follows_delete: false,
            takes_sets: false,
        }
    }
}

/// Why a write is being made, which decides who may undo it.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// The application's operation whose handler is running.
    pub operation: Option<&'static str>,
    pub transition: Option<&'static str>,
    /// It follows from another write, by a cascade or a hook.
    pub derived: bool,
    pub hooks_entered: u8,
}

static ANY_MEMBERSHIP: Rule = Rule { test: Test::Member, text: "member" };

impl Work {
    pub fn caller(&self) -> Option<&Caller> {
        self.unit.callers.latest().caller.as_deref()
    }

    pub fn user(&self) -> Result<&Caller> {
        self.caller().ok_or_else(sign_in)
    }

    pub fn now(&self) -> Timestamp {
        self.unit.now
    }

    pub fn elevated(&self) -> Work {
        Work { authority: Authority::Elevated(self.view().tenants_passing(self.reach)), ..self.clone() }
    }

    /// The context that an operation's handler gets.
    pub fn for_handler(&self, operation: &'static Operation) -> Work {
        if operation.outside_effects {
            let mut state = self.state();
            (state.irreversible, state.has_acted) = (true, true);
        }
        if operation.builtin {
            return self.clone();
        }
        let origin = Origin { operation: Some(operation.name), ..self.origin };
        Work { reach: &operation.access, origin, ..self.in_code() }
    }

    /// For the application's own code, which can name internal entities.
    pub fn in_code(&self) -> Work {
        Work { depth: Exposure::Internal, ..self.clone() }
    }

    pub fn with_origin(&self, origin: Origin) -> Work {
        Work { origin, ..self.clone() }
    }

    /// For a hook, which behaves the same whoever's authority made the write.
    pub fn for_hook(&self, entity: &'static Entity, name: &'static str, action: Action) -> Work {
        let origin =
            Origin { derived: true, transition: None, hooks_entered: self.origin.hooks_entered + 1, ..self.origin };
        let follows_delete = self.follows_delete || action == Action::Delete;
        let hook = Some((entity, name));
        Work { authority: Authority::Caller, origin, hook, follows_delete, takes_sets: false, ..self.in_code() }
    }

    /// For an error that leaves a hook.
    pub fn name_hook(&self, error: Error) -> Error {
        match self.hook {
            Some((entity, name)) if self.callers_view().entity(entity.name).is_ok() => {
                error.in_hook(&format!("the {name} hook of {}", entity.name))
            }
            Some((_, name)) => error.in_hook(&format!("a related record's {name} hook")),
            None => error,
        }
    }

    pub fn system(&self) -> Work {
        Work { authority: Authority::System, ..self.in_code() }
    }

    /// For a write that follows from another.
    pub fn derived(&self) -> Work {
        self.system().with_origin(Origin { derived: true, ..self.origin })
    }

    pub fn view(&self) -> View<'_> {
        View { registry: self.engine().registry, caller: self.caller(), authority: &self.authority, depth: self.depth }
    }

    /// What the caller sees, whatever this context's authority.
    pub fn callers_view(&self) -> View<'_> {
        View::of(self.engine().registry, self.caller(), self.unit.requester.surface.depth(self.caller()))
    }

    /// What the caller sees by whichever way they come. A person may approve in the console what a model then sends.
    pub fn persons_view(&self) -> View<'_> {
        let view = self.callers_view();
        View { depth: view.depth.max(Exposure::RestOnly), ..view }
    }

    /// Lets the rest of the call see that the caller has joined or left a tenant.
    pub fn set_own_role(&self, tenant_id: Uuid, role: Option<&str>) {
        let Some(mut caller) = self.caller().cloned() else { return };
        caller.memberships.retain(|(id, _)| *id != tenant_id);
        caller.memberships.extend(role.map(|role| (tenant_id, role.to_owned())));
        self.unit
            .callers
            .latest()
            .later
            .get_or_init(|| Box::new(CallerState { caller: Some(caller.into()), later: OnceLock::new() }));
    }

    pub fn db(&self) -> &Session {
        &self.unit.db
    }

    pub fn engine(&self) -> &Engine {
        &self.unit.engine
    }

    pub fn surface(&self) -> Surface {
        self.unit.requester.surface
    }

    pub fn change_id(&self) -> Uuid {
        self.unit.change_id
    }

    /// The number of statements that have changed something.
    pub fn mutations(&self) -> u64 {
        self.state().mutations
    }

    /// Tells the caller something beside the changes.
    pub fn add_note(&self, note: String) {
        self.state().notes.push(note);
    }

    pub async fn check_access(&self) -> Result<()> {
        self.engine().check_access(self.unit.callers.caller.as_deref()).await
    }

    fn defer<F: Future<Output = Result<()>> + Send + 'static>(
        &self,
        job: impl FnOnce(Work) -> F + Send + 'static,
    ) -> Deferred {
        let (authority, &Work { depth, reach, origin, hook, follows_delete, .. }) = (self.authority.clone(), self);
        Box::new(move |unit| {
            let work = Work { unit, authority, depth, reach, origin, hook, follows_delete, takes_sets: false };
            Box::pin(catch_panic(job(work.clone())).map_err(move |error| work.name_hook(error)))
        })
    }

    pub fn before_commit<F: Future<Output = Result<()>> + Send + 'static>(
        &self,
        name: String,
        job: impl FnOnce(Work) -> F + Send + 'static,
    ) {
        self.state().before_commit.entry(name).or_insert_with(|| self.defer(job));
    }

    /// As [`Work::before_commit`], after the application's own jobs. The order of the names is that of any locks.
    pub fn check_last<F: Future<Output = Result<()>> + Send + 'static>(
        &self,
        name: String,
        check: impl FnOnce(Work) -> F + Send + 'static,
    ) {
        self.state().last_checks.entry(name).or_insert_with(|| self.defer(check));
    }

    /// Lists the records that an error's sentence names, by entity and id, for a program. A model has the sentence.
    pub fn naming(&self, mut error: Error, records: impl IntoIterator<Item = (&'static str, String)>) -> Error {
        let records = records.into_iter().take(100).map(|(entity, id)| serde_json::json!({"entity": entity, "id": id}));
        let records: Vec<_> = records.collect();
        if !self.is_tool_call() && !records.is_empty() {
            error.add_member("records".into(), records.into());
        }
        error
    }

    /// Runs the jobs that wait, so that an operation in a batch finds what the steps before it have led to.
    #[boxed]
    pub async fn catch_up(&self) -> Result<()> {
        loop {
            let Some((_, job)) = self.state().before_commit.shift_remove_index(0) else { return Ok(()) };
            job(self.unit.clone()).await?;
        }
    }

    /// Runs those jobs and checks. It fails if a write has failed half way, even where the handler went on.
    #[boxed]
    pub async fn settle(&self) -> Result<()> {
        loop {
            let jobs: Vec<_> = {
                let state = &mut *self.state();
                state.failure.take().map_or(Ok(()), Err)?;
                match state.before_commit.is_empty() {
                    true => std::mem::take(&mut state.last_checks).into_values().collect(),
                    false => std::mem::take(&mut state.before_commit).into_values().collect(),
                }
            };
            if jobs.is_empty() {
                return Ok(());
            }
            for job in jobs {
                job(self.unit.clone()).await?;
            }
        }
    }

    pub fn after_commit(&self, effect: impl Future<Output = Result<()>> + Send + 'static) {
        self.state().after_commit.push(Box::pin(effect));
    }

    /// Runs `cleanup` once the transaction is known to have ended, whichever way.
    pub fn at_end(&self, cleanup: impl Future<Output = Result<()>> + Send + 'static) {
        self.state().at_end.push(Box::pin(cleanup));
    }

    /// Whether a model reads the result.
    pub fn is_tool_call(&self) -> bool {
        self.unit.requester.surface.is_tool()
    }

    pub fn state(&self) -> MutexGuard<'_, UnitState> {
        self.unit.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the call commit only with `confirm`. Say it before the first write.
    pub fn require_confirmation(&self) {
        self.state().needs_confirmation = true;
    }

    pub fn lacks_confirmation(&self) -> bool {
        self.state().needs_confirmation && !self.unit.is_confirmed
    }

    /// Whether the transaction is going to be rolled back whatever happens.
    pub fn is_rehearsal(&self) -> bool {
        self.unit.dry_run || self.lacks_confirmation()
    }
}

//! The context of one call: its caller, its transaction, and what it has done so far.

use std::{
    any::TypeId,
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use sea_orm::DatabaseTransaction;
use uuid::Uuid;

use super::{Engine, Surface, journal::Entry};
use crate::{
    Caller, Error, Result, Timestamp,
    query::{Authority, View},
    registry::{Exposure, Operation, Record, Rule, Test},
    store::Session,
};

/// What a handler or a hook works through. All its reads and writes share one transaction, and obey the caller's
/// rules unless it is [elevated](Cx::elevated).
pub struct Cx {
    pub(super) call: Arc<Call>,
    authority: Authority,
    depth: Exposure,
    /// The rule of the running operation. Elevation reaches the tenants in which it holds.
    reach: &'static Rule,
    pub(super) origin: Origin,
}

/// Why a write is being made, which decides who may undo it.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    /// The application's operation whose handler is running.
    pub operation: Option<&'static str>,
    pub transition: Option<&'static str>,
    /// It follows from another write, by a cascade or a hook.
    pub derived: bool,
    pub hooks_entered: u8,
}

pub(super) struct Call {
    pub engine: Engine,
    pub surface: Surface,
    pub standing: Standing,
    pub operation: &'static str,
    /// Only the writes of a group share one.
    pub db: Arc<Session>,
    pub writes: bool,
    pub now: Timestamp,
    pub change_id: Uuid,
    pub dry_run: bool,
    pub confirmed: bool,
    pub ledger: Mutex<Ledger>,
}

/// The caller, and what they have become since by joining or leaving a tenant in this call. It only grows, so that
/// a handler can go on holding an earlier one.
pub(super) struct Standing {
    pub caller: Option<Arc<Caller>>,
    pub later: OnceLock<Box<Standing>>,
}

impl Standing {
    fn latest(&self) -> &Standing {
        std::iter::successors(Some(self), |standing| standing.later.get().map(Box::as_ref)).last().unwrap_or(self)
    }
}

static ANY_MEMBERSHIP: Rule = Rule { test: Test::Member, text: "member" };

pub(super) type Deferred = Box<dyn FnOnce(Arc<Call>) -> BoxFuture<'static, Result<()>> + Send>;

#[derive(Default)]
pub(super) struct Ledger {
    /// The writes, and how many of them are stored in the audit.
    pub entries: Vec<Entry>,
    pub stored: usize,
    /// The bytes of the records that those writes have handled, and of those among them that are abridged.
    pub weight: usize,
    pub abridged_weight: usize,
    /// Records that a write returned without changing them.
    pub unchanged: Vec<Record>,
    /// The number of statements that have changed something.
    pub mutations: u64,
    /// A write failed half way, so the transaction must not commit even if the handler goes on.
    pub doomed: Option<Error>,
    pub needs_confirmation: bool,
    /// The approval that the writes have yet to be held against.
    pub approval: Option<String>,
    pub irreversible: bool,
    pub uses_key: bool,
    /// The records that the call has read or written, where something that it leaves may hold their values.
    pub sources: Option<super::Sources>,
    pub pending: super::consequences::Pending,
    /// What the caller must know beside the changes.
    pub notes: Vec<String>,
    /// For each table, the highest key that was given rather than generated, until its sequence is told.
    pub given_keys: HashMap<&'static str, (&'static str, i64)>,
    pub after_commit: Vec<BoxFuture<'static, Result<()>>>,
    pub at_end: Vec<BoxFuture<'static, Result<()>>>,
    /// How many entries wait in a temporary table, where there is one.
    pub staged: Option<usize>,
    /// Whether a handler with outside effects has begun, so that the call must not run again.
    pub has_acted: bool,
    /// What is to run at the end of the change, by its name.
    pub before_commit: IndexMap<String, Deferred>,
    /// Where a page's records go as JSON text, if the surface can take them so.
    pub page_text: Option<Vec<u8>>,
}

/// A value that the application gave to [`App::state`](crate::App::state). An operation gets it by taking a
/// parameter of this type.
pub struct State<T>(Arc<T>);

impl Engine {
    pub(crate) fn state<T: Send + Sync + 'static>(&self) -> Result<State<T>> {
        let state = self.states.get(&TypeId::of::<T>()).and_then(|state| state.clone().downcast().ok());
        state
            .map(State)
            .ok_or_else(|| Error::internal(format!("`App::state` was given no {}", std::any::type_name::<T>())))
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

impl Cx {
    /// The signed-in user, or `None` in a `public` call without one.
    pub fn caller(&self) -> Option<&Caller> {
        self.call.standing.latest().caller.as_deref()
    }

    /// The signed-in user, or the error that asks the caller to sign in.
    pub fn user(&self) -> Result<&Caller> {
        self.caller().ok_or_else(crate::query::sign_in)
    }

    /// The time of this call. It is the same throughout, and is what the audit records.
    pub fn now(&self) -> Timestamp {
        self.call.now
    }

    /// A context that passes every rule, `never` included, and sees hidden fields and secrets.
    ///
    /// Validation, state machines and the credential's scope still hold, and the audit names the real caller. It
    /// reaches only the tenants in which the caller passes the operation's `access` rule. What is read through it
    /// is not filtered, so take care over what the handler returns.
    pub fn elevated(&self) -> Cx {
        Cx { authority: Authority::Elevated(self.view().tenants_passing(self.reach)), ..self.copy() }
    }

    /// The value of this type that was given to [`App::state`](crate::App::state).
    pub fn state<T: Send + Sync + 'static>(&self) -> Result<State<T>> {
        self.call.engine.state()
    }

    /// Runs `job` once the change has made its other writes, in the same transaction, also in a dry run. Of several
    /// jobs with one name, only the first runs.
    ///
    /// It is for what depends on several records, such as a total: each line's hook names the job after its invoice.
    pub fn before_commit<F>(&self, name: impl Into<String>, job: impl FnOnce(Cx) -> F + Send + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (authority, depth, reach, origin) = (self.authority.clone(), self.depth, self.reach, self.origin);
        let deferred: Deferred = Box::new(move |call| Box::pin(job(Cx { call, authority, depth, reach, origin })));
        self.ledger().before_commit.entry(name.into()).or_insert(deferred);
    }

    /// Runs `effect` once the transaction has committed, and never in a dry run or an attempt that is rolled back.
    ///
    /// Outside effects, such as mail, belong here, because a handler may run more than once. The caller's answer
    /// waits for the effect. If it fails the failure is logged, and the call still succeeds. An effect is lost if
    /// the process dies just after the commit.
    pub fn after_commit(&self, effect: impl Future<Output = Result<()>> + Send + 'static) {
        self.ledger().after_commit.push(Box::pin(effect));
    }

    /// The call's SeaORM transaction, for what the typed methods cannot say.
    ///
    /// **Nothing that goes through it is checked or recorded**: no rule, tenant, scope, soft delete, validation,
    /// hook, version or audit entry. Its writes roll back with the call, but show in no dry run and cannot be undone.
    pub fn transaction(&self) -> Result<&DatabaseTransaction> {
        let mut ledger = self.ledger();
        ledger.uses_key = true;
        ledger.sources.iter_mut().for_each(super::Sources::add_unknown);
        self.call.db.transaction()
    }
}

impl Cx {
    pub(super) fn root(call: Call) -> Self {
        let (depth, reach) = (call.surface.depth(call.standing.caller.as_deref()), &ANY_MEMBERSHIP);
        Self { call: Arc::new(call), authority: Authority::Caller, depth, reach, origin: Origin::default() }
    }

    fn copy(&self) -> Cx {
        Cx { call: self.call.clone(), authority: self.authority.clone(), ..*self }
    }

    /// The context that an operation's handler gets.
    pub(crate) fn for_handler(&self, operation: &'static Operation) -> Cx {
        if operation.outside_effects {
            let mut ledger = self.ledger();
            (ledger.irreversible, ledger.has_acted) = (true, true);
        }
        if operation.builtin {
            return self.copy();
        }
        let origin = Origin { operation: Some(operation.name), ..self.origin };
        Cx { reach: &operation.access, origin, ..self.in_code() }
    }

    /// For the application's own code, which can name internal entities.
    pub(crate) fn in_code(&self) -> Cx {
        Cx { depth: Exposure::Internal, ..self.copy() }
    }

    pub(super) fn with_origin(&self, origin: Origin) -> Cx {
        Cx { origin, ..self.copy() }
    }

    /// For a hook, which behaves the same whoever's authority made the write.
    pub(super) fn for_hook(&self) -> Cx {
        let origin =
            Origin { derived: true, transition: None, hooks_entered: self.origin.hooks_entered + 1, ..self.origin };
        Cx { authority: Authority::Caller, origin, ..self.in_code() }
    }

    pub(crate) fn system(&self) -> Cx {
        Cx { authority: Authority::System, ..self.in_code() }
    }

    /// For a write that follows from another.
    pub(crate) fn derived(&self) -> Cx {
        self.system().with_origin(Origin { derived: true, ..self.origin })
    }

    pub(crate) fn view(&self) -> View<'_> {
        View {
            registry: self.call.engine.registry,
            caller: self.caller(),
            authority: &self.authority,
            depth: self.depth,
        }
    }

    /// What the caller sees, whatever this context's authority.
    pub(crate) fn callers_view(&self) -> View<'_> {
        View::of(self.call.engine.registry, self.caller(), self.call.surface.depth(self.caller()))
    }

    /// Lets the rest of the call see that the caller has joined or left a tenant.
    pub(crate) fn set_own_role(&self, tenant_id: Uuid, role: Option<&str>) {
        let Some(mut caller) = self.caller().cloned() else { return };
        caller.memberships.retain(|(id, _)| *id != tenant_id);
        caller.memberships.extend(role.map(|role| (tenant_id, role.to_owned())));
        self.call
            .standing
            .latest()
            .later
            .get_or_init(|| Box::new(Standing { caller: Some(caller.into()), later: OnceLock::new() }));
    }

    pub(crate) fn db(&self) -> &Session {
        &self.call.db
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.call.engine
    }

    pub(crate) fn surface(&self) -> Surface {
        self.call.surface
    }

    pub(crate) fn change_id(&self) -> Uuid {
        self.call.change_id
    }

    /// The number of statements that have changed something.
    pub(crate) fn mutations(&self) -> u64 {
        self.ledger().mutations
    }

    /// Runs `cleanup` once the transaction has ended, whichever way.
    pub(crate) fn at_end(&self, cleanup: impl Future<Output = Result<()>> + Send + 'static) {
        self.ledger().at_end.push(Box::pin(cleanup));
    }

    /// Whether a model reads the result.
    pub(crate) fn is_tool_call(&self) -> bool {
        self.call.surface.is_tool()
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.call.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the call commit only with `confirm`. Say it before the first write.
    pub(crate) fn require_confirmation(&self) {
        self.ledger().needs_confirmation = true;
    }

    pub(super) fn lacks_confirmation(&self) -> bool {
        self.ledger().needs_confirmation && !self.call.confirmed
    }

    /// Whether the transaction is going to be rolled back whatever happens.
    pub(crate) fn is_rehearsal(&self) -> bool {
        self.call.dry_run || self.lacks_confirmation()
    }
}

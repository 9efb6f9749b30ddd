//! What one unit of work is, and what it has done so far.

use std::{
    any::Any,
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, OnceLock},
};

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use uuid::Uuid;

use super::{
    isolation::{Attempts, Names},
    journal::JournalEntry,
    sources::Sources,
    transaction::UnitOptions,
};
use crate::{
    engine::{Approved, Engine, Fingerprint, Known, Requester},
    schema::{Caller, Entity, Error, Record, Result, Timestamp},
    store::Session,
};

pub struct Unit {
    pub engine: Engine,
    pub requester: Requester,
    pub callers: CallerState,
    pub operation: &'static str,
    /// Only the units of a group, or of a rehearsal, share one.
    pub db: Arc<Session>,
    pub writes: bool,
    pub now: Timestamp,
    pub change_id: Uuid,
    pub dry_run: bool,
    pub is_confirmed: bool,
    /// Missing where it cannot be run again.
    pub attempts: Option<Arc<Attempts>>,
    /// How many rehearsals of it have gone before.
    pub rehearsals: i64,
    pub state: Mutex<UnitState>,
    /// What the gate keeps of it.
    pub review: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Unit {
    pub fn new(engine: &Engine, db: Arc<Session>, options: UnitOptions<'_>, writes: bool) -> Self {
        let UnitOptions { requester, operation, change_id, dry_run, is_confirmed, .. } = options;
        Self {
            engine: engine.clone(),
            requester: requester.clone(),
            callers: CallerState { caller: requester.caller.clone(), later: OnceLock::new() },
            operation,
            db,
            writes,
            now: engine.now(),
            change_id: change_id.or_else(|| writes.then(Uuid::now_v7)).unwrap_or_default(),
            dry_run,
            is_confirmed,
            attempts: None,
            rehearsals: 0,
            state: Mutex::default(),
            review: OnceLock::new(),
        }
    }
}

pub type Deferred = Box<dyn FnOnce(Arc<Unit>) -> BoxFuture<'static, Result<()>> + Send>;

/// The caller, and what they have become since by joining or leaving a tenant in this call. It only grows, so that
/// a handler can go on holding an earlier one.
pub struct CallerState {
    pub caller: Option<Arc<Caller>>,
    pub later: OnceLock<Box<CallerState>>,
}

impl CallerState {
    pub fn latest(&self) -> &CallerState {
        std::iter::successors(Some(self), |callers| callers.later.get().map(Box::as_ref)).last().unwrap_or(self)
    }
}

#[derive(Default)]
pub struct UnitState {
    /// The writes, and how many of them are stored in the audit.
    pub entries: Vec<JournalEntry>,
    pub stored: usize,
    /// How many of them the gate has seen.
    pub reviewed: usize,
    /// Who has approved the change, for the audit.
    pub approved: Option<Approved>,
    /// Whether a batch has steps after the one that is running.
    pub has_more_steps: bool,
    /// The bytes of the records that those writes have handled, and of those among them that are abridged.
    pub weight: usize,
    pub abridged_weight: usize,
    /// Records that a write returned without changing them.
    pub unchanged: Vec<Record>,
    /// The number of statements that have changed something.
    pub mutations: u64,
    /// A write failed half way, so the transaction must not commit even if the handler goes on.
    pub failure: Option<Error>,
    pub needs_confirmation: bool,
    /// In a dry run: whether the real call would wait for a person.
    pub awaits_approval: bool,
    /// The approval that the writes have yet to be held against.
    pub approval: Option<String>,
    pub irreversible: bool,
    /// Whether it has written a table of others, and whether the database has then done more than the audit has.
    pub writes_existing: bool,
    pub has_losses: bool,
    /// The outline of each such table, as it is now.
    pub outlines: std::collections::HashMap<&'static str, (String, String)>,
    /// The [spellings](crate::schema::Record::spellings) that the last write of each such row has replaced, for its entry.
    pub spellings: std::collections::HashMap<(&'static str, String), Vec<(usize, String)>>,
    pub uses_key: bool,
    /// The runs that it has started.
    pub runs_started: usize,
    /// Whether the application's code has taken the transaction, and so may have written around the journal.
    pub has_own_sql: bool,
    pub names: Names,
    pub known: Known,
    /// The writes that the caller can see and the journal no longer has, counted by entity and action.
    pub forgotten: IndexMap<(&'static str, &'static str), usize>,
    /// Of those writes, where an approval is asked for or given.
    pub fingerprint: Fingerprint,
    /// The records that it has deleted, and that hooks may still ask for: each whole, and as the caller saw it.
    pub gone: HashMap<(&'static str, String), (Record, Option<Record>)>,
    /// The entities in which it has written text that is searched.
    pub reworded: Vec<&'static Entity>,
    /// The records that the call has read or written, where something that it leaves may hold their values.
    pub sources: Option<Sources>,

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
    /// The modules' checks of the whole change. They run after that, in the order of their names.
    pub last_checks: BTreeMap<String, Deferred>,
}

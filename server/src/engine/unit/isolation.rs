//! Keeps what an application's code has read true until it commits. SQLite has one writer, and needs none of this.
//!
//! Before code reads by a condition, it locks a name for the records that could pass: an indexed value that the condition
//! asks for, or else the whole entity. Just before any unit commits, it shares the names of the records that it has written.
//! So a write that would change what code has read waits for that code's end, and a read waits only for commits under way.
//!
//! Code takes its locks in any order, so it can deadlock. It therefore waits only briefly, and then runs again in its turn,
//! which one unit has at a time. A write that has had to give way first waits for the code, while it holds no row. Code that cannot run again waits for as long as it must, and the others give way.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use onefold_macros::boxed;
use sha2::{Digest, Sha256};

use super::transaction::MANY_ROWS;
use crate::{
    engine::Work,
    schema::{Entity, Field, Form, Hop, Kind, Op, Record, Result, Value},
    sql::{Cond, Dialect, Select},
    store::{Lock, Session},
};

/// How long a unit waits for a lock at its first attempt, and at later ones. Even in a queue for one row, they add up to
/// less than the second after which PostgreSQL looks for a deadlock, and ends whichever transaction has looked.
const PATIENCE: [Duration; 2] = [Duration::from_millis(30), Duration::from_millis(450)];
/// PostgreSQL has room for about so many locks for each connection.
const MOST_NAMES: usize = 64;

/// What the attempts at one write have come to.
#[derive(Default)]
pub struct Attempts {
    pub has_lost: AtomicBool,
    pub has_run_code: AtomicBool,
    pub avoids_sets: AtomicBool,
    /// What the last one had to share at its commit.
    shared: Mutex<BTreeSet<Lock>>,
}

impl Attempts {
    /// For a write that runs alone after its group has failed. If that gave way to readers, it waits for them first.
    pub(super) fn after_group(&self) -> Self {
        let shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Self { has_lost: (!shared.is_empty()).into(), shared: shared.into(), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Names {
    held: BTreeSet<Lock>,
    /// By entity: the names of the values that were written. It stops growing once it has too many.
    written: BTreeMap<&'static str, BTreeSet<u32>>,
    patience: Option<Duration>,
}

fn name(parts: [&str; 3]) -> u32 {
    Sha256::digest(parts.join("\0")).first_chunk().copied().map_or(0, u32::from_be_bytes)
}

fn whole(entity: &str, alone: bool) -> Lock {
    Lock { name: name([entity, "", ""]), alone }
}

/// Readers of some values share it. A unit that has written too many values to name takes it alone.
fn any_values(entity: &str, alone: bool) -> Lock {
    Lock { name: name([entity, "", "*"]), alone }
}

fn value_name(entity: &Entity, field: &Field, value: &Value) -> u32 {
    name([entity.audit_name, field.audit_name, &field.kind.to_text(value)])
}

/// Floats, times and some texts can be equal and yet be spelled differently.
fn has_names(field: &Field) -> bool {
    (field.indexed || field.reference.is_some())
        && !matches!(field.kind, Kind::F64 | Kind::Numeric | Kind::Timestamp)
        && field.column.existing.is_none_or(|column| column.form != Form::LooseText)
}

/// The field that narrows a condition most, with the values of which a record must have one.
fn narrowest<'c>(entity: &Entity, cond: &'c Cond) -> Option<(&'static Field, &'c [Value])> {
    let width = |(field, _): &(&Field, _)| {
        let is_flag = matches!(field.kind, Kind::Bool | Kind::Enum(_));
        (is_flag, entity.tenant == Some(field.index), entity.key != [field.index])
    };
    match cond {
        Cond::All(parts) => parts.iter().filter_map(|part| narrowest(entity, part)).min_by_key(width),
        Cond::Compare(field, Op::Eq, value) if has_names(field) => Some((field, std::slice::from_ref(value))),
        Cond::In(field, values) if has_names(field) => Some((field, values)),
        _ => None,
    }
}

impl Work {
    fn takes_locks(&self) -> bool {
        self.unit.writes && self.db().dialect() == Dialect::Postgres && !self.is_rehearsal()
    }

    /// Zero stands for no limit, which is for work that cannot be repeated, or only at great cost.
    fn patience(&self) -> Duration {
        let state = self.state();
        let attempts = self.unit.attempts.as_ref().filter(|_| !state.has_acted && state.mutations < MANY_ROWS);
        attempts.map_or(Duration::ZERO, |attempts| PATIENCE[usize::from(attempts.has_lost.load(Ordering::Relaxed))])
    }
}

async fn take(work: &Work, mut locks: BTreeSet<Lock>) -> Result<()> {
    let patience = work.patience();
    let is_known = {
        let names = &mut work.state().names;
        locks.retain(|lock| names.held.insert(*lock));
        names.patience.replace(patience).unwrap_or_default() == patience
    };
    match locks.is_empty() {
        true if is_known => Ok(()),
        false if patience.is_zero() => Box::pin(work.db().await_locks(&locks)).await,
        _ => work.db().take_locks(&locks, patience, false).await,
    }
}

/// Call first in each attempt.
pub async fn await_earlier_readers(work: &Work) -> Result<()> {
    let attempts = work.unit.attempts.iter().filter(|attempts| !attempts.has_run_code.load(Ordering::Relaxed));
    let locks: BTreeSet<_> =
        attempts.flat_map(|attempts| attempts.shared.lock().unwrap_or_else(PoisonError::into_inner).clone()).collect();
    if locks.is_empty() { Ok(()) } else { Box::pin(take(work, locks)).await }
}

/// Call before code runs that may lock records in an order of its own.
#[boxed]
pub async fn begin_code(work: &Work) -> Result<()> {
    work.unit.attempts.iter().for_each(|attempts| attempts.has_run_code.store(true, Ordering::Relaxed));
    if work.unit.writes && work.db().dialect() == Dialect::Postgres {
        take(work, BTreeSet::new()).await
    } else {
        Ok(())
    }
}

/// Call before code reads. `filter` is the part of the statement's condition that the code has given, and not the rules.
#[boxed]
pub async fn hold_read(work: &Work, select: &Select, filter: &Cond) -> Result<()> {
    if !work.takes_locks() {
        return Ok(());
    }
    let (entity, mut locks) = (select.entity, BTreeSet::new());
    let related = &mut |hop: Hop, _| _ = locks.insert(whole(hop.target.audit_name, true));
    filter.each_hop(false, related);
    select
        .terms
        .iter()
        .chain(select.order.iter().flat_map(|order| order.terms()))
        .for_each(|term| term.each_hop(related));
    let all = whole(entity.audit_name, true);
    let values = narrowest(entity, &select.cond).map(|(field, values)| {
        values.iter().map(|value| Lock { name: value_name(entity, field, value), alone: true }).collect::<BTreeSet<_>>()
    });
    let fits = |values: &BTreeSet<Lock>| {
        let held = &work.state().names.held;
        !held.contains(&all) && (values.is_subset(held) || held.len() + values.len() <= MOST_NAMES)
    };
    match values.filter(fits) {
        Some(values) => locks.extend(values.into_iter().chain([any_values(entity.audit_name, false)])),
        None => _ = locks.insert(all),
    }
    take(work, locks).await
}

/// Takes a record as it was before a write, or is after it.
pub fn note_written(work: &Work, record: &Record) {
    if work.takes_locks() {
        let (entity, state) = (record.entity, &mut *work.state());
        let names = state.names.written.entry(entity.audit_name).or_default();
        if names.len() <= MOST_NAMES {
            let named = entity.fields.iter().filter(|field| has_names(field) && !record.get(field).is_null());
            names.extend(named.map(|field| value_name(entity, field, record.get(field))));
        }
    }
}

/// Waits, just before a commit, for the code that has read what these units have changed.
pub async fn await_readers(db: &Session, units: &[Work]) -> Result<()> {
    let mut written = BTreeMap::<_, BTreeSet<_>>::new();
    for (entity, names) in units.iter().flat_map(|work| std::mem::take(&mut work.state().names.written)) {
        written.entry(entity).or_default().extend(names);
    }
    let mut locks = BTreeSet::new();
    for (entity, names) in written {
        match locks.len() + names.len() <= MOST_NAMES {
            true => locks.extend(names.into_iter().map(|name| Lock { name, alone: false })),
            false => _ = locks.insert(any_values(entity, true)),
        }
        locks.insert(whole(entity, false));
    }
    let Some(work) = units.first().filter(|_| !locks.is_empty()) else { return Ok(()) };
    let taken = db.take_locks(&locks, work.patience(), true).await;
    if let Some(attempts) = work.unit.attempts.as_ref().filter(|_| taken.is_err()) {
        *attempts.shared.lock().unwrap_or_else(PoisonError::into_inner) = locks;
    }
    taken
}

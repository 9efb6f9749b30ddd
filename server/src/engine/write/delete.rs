//! Deletes records, with what their references say must follow.

use std::{
    collections::{HashMap, VecDeque},
    sync::atomic::{AtomicI64, Ordering},
};

use chrono::DateTime;
use onefold_macros::boxed;
use sea_orm::sea_query::LockType;

use super::{
    existing::why_read_only,
    hooks::{run_after_hook, run_before_hook},
    numbers::retire_numbers,
    purge::{erase_former_children, erase_record},
    rows::{check_weight, delete_row, reload, update_row},
    update::store_update,
};
use crate::{
    engine::{Work, fetch_lightly, fetch_records, holds, journal_write, reload_whole, spill_journal, visible_part},
    schema::{Action, Error, Hop, OnDelete, Record, Registry, Result, Value, enumerate},
    sql::{Change, Cond, Select},
};

/// Records that one delete may take with it.
const MOST_RECORDS: usize = 100_000;
/// Keys in one statement.
const BATCH: usize = 1_000;

struct Deletion {
    record: Record,
    /// Whether its row goes, rather than to the bin. Whatever cascades from a row that goes must go too.
    for_good: bool,
    derived: bool,
}

/// Everything that a delete touches, with parents before their children.
#[derive(Default)]
struct Plan {
    doomed: Vec<Deletion>,
    weight: usize,
    /// Whether the record that was asked for is a tenant, whose records go with it.
    empties_tenant: bool,
    places: HashMap<(&'static str, String), usize>,
    /// The references that restrict, and those that are set to null, each with the records that hold it and
    /// whether the rows that they refer to go for good.
    restricting: Vec<(Hop, Cond, bool)>,
    clearing: Vec<(Hop, Cond, bool)>,
}

impl Plan {
    /// Whether a referring record goes at least as far as what it refers to, so that its reference does no harm.
    fn goes_too(&self, referrer: &Record, for_good: bool) -> bool {
        self.places.get(&referrer.identity()).is_some_and(|place| self.doomed[*place].for_good || !for_good)
    }

    /// Gives the record's place, if there is anything new to follow from it.
    fn add(&mut self, record: Record, for_good: bool, derived: bool) -> Option<usize> {
        let place = *self.places.entry(record.identity()).or_insert(self.doomed.len());
        match self.doomed.get_mut(place) {
            Some(known) => (for_good && !std::mem::replace(&mut known.for_good, true)).then_some(place),
            None => {
                self.doomed.push(Deletion { record, for_good, derived });
                Some(place)
            }
        }
    }

    /// The places, with each record before those that it refers to. Others' foreign keys are checked at each statement.
    fn order(&self, registry: &'static Registry) -> Vec<usize> {
        let mut referrers = HashMap::<_, Vec<usize>>::new();
        let link = |hop: Hop| (hop.source.name, hop.here.index, hop.target.name);
        for (place, Deletion { record, .. }) in
            self.doomed.iter().enumerate().filter(|(_, doomed)| !doomed.record.entity.mapping.is_owned)
        {
            for hop in registry.references(record.entity) {
                referrers.entry((link(hop), hop.tie(record))).or_default().push(place);
            }
        }
        let (mut order, mut met) = (Vec::new(), vec![false; self.doomed.len()]);
        let mut open: Vec<_> = (0..self.doomed.len()).map(|place| (place, false)).collect();
        while let Some((place, is_ready)) = open.pop() {
            if is_ready {
                order.push(place);
            } else if !std::mem::replace(&mut met[place], true) {
                let record = &self.doomed[place].record;
                open.push((place, true));
                for (hop, _) in registry.referrers(record.entity).filter(|(hop, _)| !hop.target.mapping.is_owned) {
                    let found = hop.tie(record).and_then(|tie| referrers.remove(&(link(hop.reversed()), Some(tie))));
                    open.extend(found.into_iter().flatten().map(|referrer| (referrer, false)));
                }
            }
        }
        order
    }
}

/// A time that no other delete in this process has. A restore brings back the children that share their parent's.
pub fn bin_time(work: &Work) -> Value {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let now = work.now().timestamp_micros();
    let last =
        LAST.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| Some(now.max(last + 1))).unwrap_or_default();
    Value::Timestamp(DateTime::from_timestamp_micros(now.max(last + 1)).unwrap_or(work.now()))
}

pub fn refusal_of(work: &Work, action: Action, record: &Record) -> Error {
    work.view().refusal(format!("You may not {} {}.{}", action.name(), record.title(), why_read_only(record.entity)))
}

pub async fn authorize(work: &Work, action: Action, record: &Record) -> Result<()> {
    let view = work.view();
    view.need_scope(action)?;
    if holds(work, &view.rows(record.entity, action, Change::Still), record).await? {
        Ok(())
    } else {
        Err(refusal_of(work, action, record))
    }
}

/// Takes locked records of one entity. Gives how many records went, of those that the caller could see.
/// A purge must have [begun](crate::engine::begin_purge).
#[boxed]
pub async fn delete_all(work: &Work, records: Vec<Record>, purge: bool) -> Result<usize> {
    for record in &records {
        authorize(work, Action::Delete, record).await?;
    }
    carry_out(work, plan_delete(work, records, purge, Plan::default()).await?, purge).await
}

/// Removes a locked tenant with all its records, those in the bin too. It asks for no right.
#[boxed]
pub async fn delete_tenant(work: &Work, tenant: Record) -> Result<usize> {
    let plan = Plan { empties_tenant: true, ..Plan::default() };
    carry_out(work, plan_delete(work, vec![tenant], false, plan).await?, false).await
}

async fn carry_out(work: &Work, mut plan: Plan, purge: bool) -> Result<usize> {
    let work = &if purge { work.clone() } else { work.in_sets() };
    let derived = work.derived();
    for (hop, referrers, for_good) in &plan.restricting {
        let doomed = plan.doomed.iter().filter(|doomed| doomed.record.entity.name == hop.target.name).count();
        let found =
            fetch_records(work, &Select::keys(hop.target, referrers.clone()).in_key_order().limit(doomed + 1)).await?;
        if found.iter().any(|record| !plan.goes_too(record, *for_good)) {
            return Err(still_referred_to(work, *hop, referrers).await?);
        }
    }

    let (mut sights, mutations) = (Vec::new(), work.mutations());
    for Deletion { record, .. } in &mut plan.doomed {
        sights.push(visible_part(work, &work.persons_view(), record).await?);
        // A hook gets the whole record, also once its row is gone.
        if record.is_abridged && record.entity.hooks.is_some() {
            *record = reload_whole(work, record.clone()).await?;
            plan.weight += record.weight();
            check_weight(work, plan.weight)?;
        }
        if !record.is_deleted() {
            run_before_hook(work, Action::Delete, Some(record), None).await?;
        }
    }
    let mut hooks_have_written = work.mutations() != mutations;
    for (hop, referrers, for_good) in std::mem::take(&mut plan.clearing) {
        let found =
            fetch_lightly(work, &Select::whole(hop.target, referrers.clone()).locked(LockType::NoKeyUpdate), &mut 0)
                .await?;
        for old in found {
            if !plan.goes_too(&old, for_good) {
                hooks_have_written |= old.entity.hooks.is_some();
                spill_journal(work).await?;
                let old = reload_whole(work, old).await?;
                let mut new = old.clone();
                hop.pairs().for_each(|(_, there)| new.set(there, Value::Null));
                let new = store_update(&derived, &old, new, Vec::new()).await?;
                if let Some(place) = plan.places.get(&old.identity()) {
                    plan.doomed[*place].record = new;
                }
            }
        }
    }

    let (time, depth) = (bin_time(work), work.callers_view().depth);
    let seen = sights.iter().flatten().filter(|seen| seen.entity.exposure <= depth).count();
    let has_triggers = plan.doomed.len() > 1 && plan.doomed.iter().any(|doomed| doomed.record.entity.has_triggers());
    // Children first, so that an undo, which runs backwards, brings parents back first.
    for place in plan.order(work.view().registry) {
        let (doomed, seen) = (&plan.doomed[place], sights[place].take());
        spill_journal(work).await?;
        let work = if doomed.derived { &derived } else { work };
        // An undo fires the triggers again, so it needs each row as those before it have left it.
        let changed = if has_triggers && !doomed.record.entity.mapping.is_owned {
            reload(work, &doomed.record).await?
        } else {
            None
        };
        let record = match hooks_have_written {
            _ if changed.is_some() => changed,
            true => reload(work, &doomed.record).await?.filter(|now| now.is_deleted() == doomed.record.is_deleted()),
            false => Some(reload_whole(work, doomed.record.clone()).await?),
        };
        let Some(record) = &record else { continue };
        if work.view().registry.referrers(record.entity).any(|(hop, _)| hop.target.hooks.is_some()) {
            work.state().gone.insert(record.identity(), (record.clone(), seen.clone()));
        }
        if purge {
            retire_numbers(work, record).await?;
            delete_row(work, record).await?;
            erase_record(work, record, seen).await?;
        } else {
            remove_record(work, record, (!doomed.for_good).then(|| time.clone()), seen).await?;
        }
    }
    work.end_sets().await?;
    if purge {
        erase_former_children(work, plan.doomed.iter().map(|doomed| &doomed.record).collect::<Vec<_>>()).await?;
    }
    for Deletion { record, .. } in plan.doomed.iter().rev() {
        if !record.is_deleted() {
            run_after_hook(work, Action::Delete, Some(record), None).await?;
        }
    }
    Ok(seen)
}

/// Moves one record to the bin at `time`, or without a time removes its row.
pub async fn remove_record(work: &Work, old: &Record, time: Option<Value>, seen: Option<Record>) -> Result<()> {
    retire_numbers(work, old).await?;
    let mut binned = None;
    match old.entity.deleted_at().zip(time) {
        Some((field, time)) => {
            let new = binned.insert(old.clone());
            new.set(field, time);
            update_row(work, old, new).await?;
        }
        None => delete_row(work, old).await?,
    }
    journal_write(work, Action::Delete, Some(old), binned.as_ref(), seen);
    Ok(())
}

async fn plan_delete(work: &Work, records: Vec<Record>, purge: bool, mut plan: Plan) -> Result<Plan> {
    let mut generations = VecDeque::from([(records, purge, false)]);
    while let Some((records, inherited, derived)) = generations.pop_front() {
        let Some(entity) = records.first().map(|record| record.entity) else { continue };
        let for_good = inherited || !entity.soft_delete;
        let places: Vec<_> = records.into_iter().filter_map(|record| plan.add(record, for_good, derived)).collect();
        if plan.doomed.len() > MOST_RECORDS {
            return Err(Error::invalid(format!(
                "This would delete more than {MOST_RECORDS} records. Delete the related ones first, in parts."
            )));
        }
        let referrers = work.view().registry.referrers(entity);
        let lookups: Vec<_> = referrers.flat_map(|each| places.chunks(BATCH).map(move |batch| (each, batch))).collect();
        for ((hop, on_delete), batch) in lookups {
            // A record in the bin may go on referring to another in the bin, but not to a row that is gone.
            let referrers = Cond::beyond_any(hop, batch.iter().map(|place| &plan.doomed[*place].record));
            let referrers = referrers.and(if for_good { Cond::TRUE } else { Cond::live(hop.target) });
            let is_own = plan.empties_tenant && !derived && hop.target.tenant == Some(hop.there.index);
            match if is_own { OnDelete::Cascade } else { on_delete } {
                OnDelete::Restrict => plan.restricting.push((hop, referrers, for_good)),
                OnDelete::Database => {}
                OnDelete::SetNull => plan.clearing.push((hop, referrers, for_good)),
                OnDelete::Cascade => {
                    let children =
                        Select::whole(hop.target, referrers).locked(LockType::Update).limit(MOST_RECORDS + 1);
                    generations.push_back((fetch_lightly(work, &children, &mut plan.weight).await?, for_good, true));
                }
            }
        }
    }
    Ok(plan)
}

/// Names the records that stand in the way, as far as the caller may see them.
pub async fn still_referred_to(work: &Work, hop: Hop, referrers: &Cond) -> Result<Error> {
    let view = work.callers_view();
    let Some(step) = view.step(hop) else { return Ok(Error::conflict("Other records still refer to it.")) };
    let visible = fetch_lightly(
        work,
        &Select::whole(hop.target, referrers.clone().and(step.far)).in_key_order().limit(100),
        &mut 0,
    )
    .await?;
    let names = visible
        .iter()
        .map(|record| record.title().trim_end().to_owned() + if record.is_deleted() { " (in the bin)" } else { "" });
    let error = Error::conflict(match visible.len() {
        0 => "Other records still refer to it.".to_owned(),
        found => format!(
            "Records still refer to this {} by {}: {}{}. Change or delete them first.",
            hop.source.name,
            hop.there.name,
            enumerate(names.collect()),
            if found == 100 { " at least" } else { "" }
        ),
    });
    Ok(work.naming(error, visible.iter().map(Record::identity)))
}

//! Deletes records, with what their references say must follow.

use std::{
    collections::{HashMap, VecDeque},
    sync::atomic::{AtomicI64, Ordering},
};

use chrono::DateTime;
use sea_orm::sea_query::LockType;

use super::{Cx, preview::enumerate};
use crate::{
    Error, Result,
    query::{Change, Cond, Select},
    registry::{Action, Hop, OnDelete, Record},
    value::Value,
};

/// Records that one delete may take with it.
const MOST_RECORDS: usize = 100_000;
/// Keys in one statement.
const BATCH: usize = 1_000;

struct Doomed {
    record: Record,
    /// Whether its row goes, rather than to the bin. Whatever cascades from a row that goes must go too.
    for_good: bool,
    derived: bool,
}

/// Everything that a delete touches, with parents before their children.
#[derive(Default)]
struct Plan {
    doomed: Vec<Doomed>,
    weight: usize,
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

    /// Gives whether there is anything new to follow from the record.
    fn add(&mut self, record: Record, for_good: bool, derived: bool) -> bool {
        let place = *self.places.entry(record.identity()).or_insert(self.doomed.len());
        match self.doomed.get_mut(place) {
            Some(known) => for_good && !std::mem::replace(&mut known.for_good, true),
            None => {
                self.doomed.push(Doomed { record, for_good, derived });
                true
            }
        }
    }
}

/// A time that no other delete in this process has. A restore brings back the children that share their parent's.
pub(super) fn bin_time(cx: &Cx) -> Value {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let now = cx.now().timestamp_micros();
    let last =
        LAST.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| Some(now.max(last + 1))).unwrap_or_default();
    Value::Timestamp(DateTime::from_timestamp_micros(now.max(last + 1)).unwrap_or(cx.now()))
}

impl Cx {
    pub(super) fn refusal(&self, action: Action, record: &Record) -> Error {
        self.view().refusal(format!("You may not {} {}.", action.name(), record.title()))
    }

    pub(super) async fn authorize(&self, action: Action, record: &Record) -> Result<()> {
        let view = self.view();
        view.need_scope(action)?;
        if self.holds(&view.rows(record.entity, action, Change::Still), record).await? {
            Ok(())
        } else {
            Err(self.refusal(action, record))
        }
    }

    /// Takes locked records of one entity. Gives how many records went, of those that the caller could see.
    /// A purge must have [begun](Cx::begin_purge).
    pub(crate) async fn delete_records(&self, records: Vec<Record>, purge: bool) -> Result<usize> {
        for record in &records {
            self.authorize(Action::Delete, record).await?;
        }
        let mut plan = self.plan_delete(records, purge).await?;
        let derived = self.derived();
        for (hop, referrers, for_good) in &plan.restricting {
            let doomed = plan.doomed.iter().filter(|doomed| doomed.record.entity.name == hop.target.name).count();
            let found =
                self.fetch(&Select::keys(hop.target, referrers.clone()).in_key_order().limit(doomed + 1)).await?;
            if found.iter().any(|record| !plan.goes_too(record, *for_good)) {
                return Err(self.still_referred_to(*hop, referrers).await?);
            }
        }

        let mut sights = Vec::new();
        for Doomed { record, .. } in &mut plan.doomed {
            sights.push(self.sight(&self.persons_view(), record).await?);
            // A hook gets the whole record, also once its row is gone.
            if record.is_abridged && record.entity.hooks.is_some() {
                *record = self.unabridged(record.clone()).await?;
                plan.weight += record.weight();
                self.check_weight(plan.weight)?;
            }
            if !record.is_deleted() {
                self.before_write(Action::Delete, Some(record), None).await?;
            }
        }
        for (hop, referrers, for_good) in std::mem::take(&mut plan.clearing) {
            let found = self
                .fetch_lightly(&Select::whole(hop.target, referrers.clone()).locked(LockType::NoKeyUpdate), &mut 0)
                .await?;
            for old in found {
                if !plan.goes_too(&old, for_good) {
                    self.shed().await?;
                    let old = self.unabridged(old).await?;
                    let mut new = old.clone();
                    new.set(hop.there, Value::Null);
                    let new = derived.store_update(&old, new, Vec::new()).await?;
                    if let Some(place) = plan.places.get(&old.identity()) {
                        plan.doomed[*place].record = new;
                    }
                }
            }
        }

        let (time, depth) = (bin_time(self), self.callers_view().depth);
        let seen = sights.iter().flatten().filter(|seen| seen.entity.exposure <= depth).count();
        // Children first, so that an undo, which runs backwards, brings parents back first.
        for (doomed, seen) in plan.doomed.iter().zip(sights).rev() {
            self.shed().await?;
            let (cx, record) =
                (if doomed.derived { &derived } else { self }, &self.unabridged(doomed.record.clone()).await?);
            if purge {
                cx.delete_row(record).await?;
                cx.erase(record, seen).await?;
            } else {
                cx.take_away(record, (!doomed.for_good).then(|| time.clone()), seen).await?;
            }
        }
        if purge {
            self.erase_former_children(plan.doomed.iter().map(|doomed| &doomed.record).collect::<Vec<_>>()).await?;
        }
        for Doomed { record, .. } in plan.doomed.iter().rev() {
            if !record.is_deleted() {
                self.after_write(Action::Delete, Some(record), None).await?;
            }
        }
        Ok(seen)
    }

    /// Moves one record to the bin at `time`, or without a time removes its row.
    pub(super) async fn take_away(&self, old: &Record, time: Option<Value>, seen: Option<Record>) -> Result<()> {
        let mut binned = None;
        match old.entity.deleted_at().zip(time) {
            Some((field, time)) => {
                let new = binned.insert(old.clone());
                new.set(field, time);
                self.update_row(old, new).await?;
            }
            None => self.delete_row(old).await?,
        }
        self.note(Action::Delete, Some(old), binned.as_ref(), seen);
        Ok(())
    }

    async fn plan_delete(&self, records: Vec<Record>, purge: bool) -> Result<Plan> {
        let mut plan = Plan::default();
        let mut generations = VecDeque::from([(records, purge, false)]);
        while let Some((records, inherited, derived)) = generations.pop_front() {
            let Some(entity) = records.first().map(|record| record.entity) else { continue };
            let for_good = inherited || !entity.soft_delete;
            let keys = records
                .into_iter()
                .filter_map(|record| Some(record.key()).filter(|_| plan.add(record, for_good, derived)));
            let keys: Vec<Value> = keys.flatten().collect();
            if plan.doomed.len() > MOST_RECORDS {
                return Err(Error::invalid(format!(
                    "This would delete more than {MOST_RECORDS} records. Delete the related ones first, in parts."
                )));
            }
            let referrers = self.view().registry.referrers(entity);
            let lookups: Vec<_> =
                referrers.flat_map(|each| keys.chunks(BATCH).map(move |batch| (each, batch))).collect();
            for ((hop, on_delete), batch) in lookups {
                // A record in the bin may go on referring to another in the bin, but not to a row that is gone.
                let referrers = Cond::one_of(hop.there, batch.to_vec()).and(if for_good {
                    Cond::TRUE
                } else {
                    Cond::live(hop.target)
                });
                match on_delete {
                    OnDelete::Restrict => plan.restricting.push((hop, referrers, for_good)),
                    OnDelete::SetNull => plan.clearing.push((hop, referrers, for_good)),
                    OnDelete::Cascade => {
                        let children =
                            Select::whole(hop.target, referrers).locked(LockType::Update).limit(MOST_RECORDS + 1);
                        generations.push_back((self.fetch_lightly(&children, &mut plan.weight).await?, for_good, true));
                    }
                }
            }
        }
        Ok(plan)
    }

    /// Names the records that stand in the way, as far as the caller may see them.
    pub(super) async fn still_referred_to(&self, hop: Hop, referrers: &Cond) -> Result<Error> {
        let view = self.callers_view();
        let Some(step) = view.step(hop) else { return Ok(Error::conflict("Other records still refer to it.")) };
        let visible = self
            .fetch_lightly(
                &Select::whole(hop.target, referrers.clone().and(step.far)).in_key_order().limit(100),
                &mut 0,
            )
            .await?;
        let names =
            visible.iter().map(|record| record.title() + if record.is_deleted() { " (in the bin)" } else { "" });
        Ok(Error::conflict(match visible.len() {
            0 => "Other records still refer to it.".to_owned(),
            found => format!(
                "Records still refer to this {} by {}: {}{}. Change or delete them first.",
                hop.source.name,
                hop.there.name,
                enumerate(names.collect()),
                if found == 100 { " at least" } else { "" }
            ),
        }))
    }
}

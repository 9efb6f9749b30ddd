//! Reverses whole changes from their audit entries, newest first, as a new change.
//!
//! Every write that a cascade or a hook made has an entry of its own, so an undo follows no cascade and runs no hook.

use std::collections::{BTreeMap, HashMap};

use sea_orm::sea_query::{ExprTrait, LockType, Order};
use uuid::Uuid;

use super::{
    history::History,
    outcome::Unchecked,
    pages::{Extent, Numbers, extents_of, next_page},
    reverse::{reverse_entry, undo_context},
};
use crate::{
    engine::{
        AuditEntry, AuditRow, Past, Side, Verb, Work, bare_entries, entry_numbered, fetch_records, forget_writes,
        known_holder, look_ahead, mask_fields, note_undone, spill_journal, visible_entries, visible_in_audit,
        visible_part, with_key,
    },
    schema::{Action, Entity, Error, Field, Key, Record, Result, enumerate, limits},
    sql::{Cond, Select},
};

pub fn cannot(why: &str) -> Error {
    Error::conflict(format!("This cannot be undone: {why}."))
}

/// The entity and the key of a record that has changed since, and the record, if it is there.
type Stale = (&'static Entity, Key, Option<Record>);

#[derive(Default)]
struct Undo {
    /// Of the records that may have further entries to come. A history is `None` once its record has changed since.
    open: HashMap<(&'static str, String), (Extent, Option<History>)>,
    stale: Vec<Stale>,
    touched: Unchecked,
}

impl Undo {
    /// Call once the records of the page are locked. `first` is the number of the oldest entry to undo.
    async fn open(&mut self, work: &Work, page: &[AuditEntry], first: i64) -> Result<()> {
        let identified = page.iter().map(|entry| ((entry.entity.name, entry.entity.format_id(&entry.key)), entry.seq));
        let new: HashMap<_, _> = identified.filter(|(identity, _)| !self.open.contains_key(identity)).collect();
        let extents = extents_of(work, new.values().copied().collect(), first).await?;
        let opened = |(identity, seq)| Some((identity, (*extents.get(&seq)?, Some(History::default()))));
        self.open.extend(new.into_iter().filter_map(opened));
        Ok(())
    }

    /// Gives `false` where there is no use in going on.
    async fn reverse(&mut self, work: &Work, entry: &AuditEntry) -> Result<bool> {
        let (entity, identity) = (entry.entity, (entry.entity.name, entry.entity.format_id(&entry.key)));
        let known = known_holder(work, &with_key(entity, &entry.key), &entity.key_fields().collect::<Vec<_>>());
        let was_locked = known.is_some();
        let current = match known {
            Some(known) => known,
            None => {
                let select = Select::whole(entity, Cond::key(entity, &entry.key)).locked(LockType::Update);
                fetch_records(work, &select).await?.pop()
            }
        };
        let (extent, history) = self.open.remove(&identity).ok_or_else(|| Error::internal("an audit entry is gone"))?;
        let Some(mut history) = history else {
            self.open.insert(identity, (extent, None));
            return Ok(true);
        };
        let (is_latest, is_earliest) = (was_locked && entry.seq == extent.latest, entry.seq == extent.earliest);
        spill_journal(work).await?;
        // The right comes first, so that only those who have it learn whether something has changed.
        let step = async {
            let work = &undo_context(work, entry, current.as_ref()).await?;
            let seen = match &current {
                Some(current) => Some(mask_fields(work, &work.view(), current).await?),
                None => None,
            };
            if !history.is_as_left_by(work, entry, is_latest, current.as_ref().zip(seen.as_ref())).await? {
                return Ok(None);
            }
            let last = reverse_entry(work, entry, current.clone()).await?;
            history.note_reversed(&last);
            Ok::<_, Error>(Some((last, work.view().under_rules())))
        };
        match step.await {
            Ok(Some((last, by_right))) => {
                self.open.extend((!is_earliest).then(|| (identity.clone(), (extent, Some(history)))));
                self.touched.add(identity, current, last, by_right, is_earliest);
            }
            Ok(None) => {
                self.open.insert(identity, (extent, None));
                self.stale.push((entity, entry.key.clone(), current.map(Record::abridged)));
            }
            // What went wrong may only follow from a record that was skipped.
            Err(_) if !self.stale.is_empty() => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(self.stale.len() < limits::SELECTED_RECORDS)
    }
}

/// Gives the number of writes reversed, of those that the caller can see.
pub async fn undo_all(work: &Work, change_ids: &[Uuid]) -> Result<usize> {
    work.db().lock_purges(false).await?;
    let numbers = Numbers::of(work, change_ids).await?;
    let unseen = unseen_values(work, &numbers.updates).await?;
    let (work, mut undo, mut left) = (&work.in_sets(), Undo::default(), &numbers.all[..]);
    let (first, is_large) = (left.last().copied().unwrap_or_default(), left.len() > limits::SELECTED_RECORDS);
    if is_large && work.gate().is_some() && approvals_span(work, &numbers) {
        return Err(Error::field(
            "change_ids",
            format!(
                "These changes made more than {} writes, to records whose need of approval may depend on each other. \
                 Undo fewer at a time, or ask the operator.",
                limits::SELECTED_RECORDS
            ),
        ));
    }
    'pages: while !left.is_empty() {
        let page = next_page(work, &mut left).await?;
        look_up_records(work, &page).await?;
        undo.open(work, &page, first).await?;
        for entry in &page {
            if !undo.reverse(work, entry).await? {
                break 'pages;
            }
        }
        work.end_sets().await?;
        if is_large && !left.is_empty() {
            undo.touched.drop_sound(work).await?;
            forget_writes(work).await?;
        }
    }
    if !undo.stale.is_empty() {
        return Err(changed_since(work, undo.stale).await?);
    }
    undo.touched.check(work).await?;
    for (entity, key, hidden) in unseen {
        check_stays_hidden(work, entity, &key, &hidden).await?;
    }
    work.end_sets().await?;
    note_undone(work, change_ids).await?;
    let forgotten: usize = work.state().forgotten.values().sum();
    Ok(forgotten + visible_entries(work).await?.len())
}

/// Whether the condition of an approval may look at another record that is written. It must see that as it was at first,
/// and a large undo forgets as it goes.
fn approvals_span(work: &Work, numbers: &Numbers) -> bool {
    let entities = &work.view().registry.entities;
    let is_written = |entity: &Entity| numbers.entities.contains(entity.audit_name);
    let may_look_at_written = |entity: &Entity| {
        numbers.entities.len() > 1 || entity.relations.iter().any(|relation| is_written(&entities[relation.target]))
    };
    entities.iter().any(|entity| is_written(entity) && !entity.approvals.is_empty() && may_look_at_written(entity))
}

/// Locks the records of these entries, and finds out whether the unique values of those that come back are free.
async fn look_up_records(work: &Work, page: &[AuditEntry]) -> Result<()> {
    let mut coming = BTreeMap::<_, Vec<_>>::new();
    for entry in page {
        let mut record = with_key(entry.entity, &entry.key);
        let unique =
            entry.entity.uniques.iter().flatten().chain(&entry.entity.tenant).map(|at| &entry.entity.fields[*at]);
        for field in unique.filter(|_| entry.action == Verb::Delete) {
            let earlier = entry.before.as_ref().and_then(|before| field.recall(before.get(field.audit_name)?).ok());
            earlier.into_iter().for_each(|value| record.set(field, value));
        }
        coming.entry(entry.entity.name).or_default().push(record);
    }
    for records in coming.values() {
        look_ahead(work, records[0].entity, records, &Cond::TRUE, LockType::Update).await?;
    }
    Ok(())
}

/// Whether the caller has the right to undo a change, going by its last writes. Those may have been overtaken since.
pub async fn may_undo(work: &Work, change_id: Uuid) -> Result<bool> {
    let this = || AuditRow::change_id.eq(change_id);
    if bare_entries(work, this().and(visible_in_audit(work, None)), Order::Desc, 1).await?.is_empty() {
        return Ok(false);
    }
    for entry in bare_entries(work, this(), Order::Desc, 5).await? {
        if entry.erased || entry.irreversible || (entry.action == Verb::Update && entry.secrets().next().is_some()) {
            return Ok(false);
        }
        let current =
            fetch_records(work, &Select::whole(entry.entity, Cond::key(entry.entity, &entry.key))).await?.pop();
        match undo_context(work, &entry_numbered(work, entry.seq).await?, current.as_ref()).await {
            Ok(work) if current.is_none() && !work.view().may(entry.entity, Action::Create) => return Ok(false),
            Ok(_) => {}
            Err(error) if error.cause().is_none() => return Ok(false),
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}

/// The updates that replaced values which the caller could not read, in a record that they can.
async fn unseen_values(work: &Work, mut updates: &[i64]) -> Result<Vec<(&'static Entity, Key, Vec<&'static Field>)>> {
    let mut unseen = Vec::new();
    while !updates.is_empty() && (!work.view().is_admin() || work.view().is_agent()) {
        let mut past = Past::new(work);
        for entry in next_page(work, &mut updates).await? {
            let hidden = past.hidden(&entry, Side::Before, &entry.entity.data_fields().collect::<Vec<_>>()).await?;
            unseen.extend((!hidden.is_empty()).then_some((entry.entity, entry.key, hidden)));
        }
    }
    Ok(unseen)
}

/// An undo must not bring into the caller's sight a value that the audit keeps from them.
async fn check_stays_hidden(work: &Work, entity: &'static Entity, key: &Key, hidden: &[&'static Field]) -> Result<()> {
    let wanted = |field: &Field| hidden.iter().any(|each| each.index == field.index);
    let seen =
        fetch_records(work, &Select::visible(&work.callers_view(), entity, wanted, Cond::key(entity, key))).await?;
    match seen.iter().any(|seen| seen.cells.iter().any(Option::is_some)) {
        true => Err(Error::forbidden("You may not undo this: it would bring back values that you could not read.")),
        false => Ok(()),
    }
}

async fn changed_since(work: &Work, stale: Vec<Stale>) -> Result<Error> {
    let view = work.callers_view();
    let mut named = Vec::new();
    for (entity, key, current) in stale {
        let visible = match &current {
            Some(record) => visible_part(work, &view, record).await?.is_some(),
            None => view.readable(entity).is(true),
        };
        named.extend(visible.then(|| (entity.name, entity.format_id(&key))));
    }
    let names: Vec<_> = named.iter().map(|(entity, id)| format!("{entity} {id}")).collect();
    let which = if names.is_empty() { "a record that it touched".to_owned() } else { enumerate(names) };
    Ok(work.naming(cannot(&format!("{which} changed since. Undo the later changes too, or edit by hand")), named))
}

//! Reverses whole changes from their audit entries, newest first, as a new change.
//!
//! Every write that a cascade or a hook made has an entry of its own, so an undo follows no cascade and runs no hook.

use std::collections::{BTreeMap, HashMap, HashSet};

use sea_orm::sea_query::{ExprTrait, LockType, Order};
use uuid::Uuid;

use super::{
    history::History,
    outcome::{Touched, check_outcome},
    reverse::{reverse_entry, undo_context},
};
use crate::{
    engine::{
        AuditEntry, AuditRow, Past, Side, Verb, Work, bare_entries, entry_numbered, fetch_records, mask_fields,
        note_undone, spill_journal, visible_entries, visible_in_audit, visible_part,
    },
    schema::{Action, Error, Field, Record, Result, enumerate, limits},
    sql::{Cond, Select},
};

pub fn cannot(why: &str) -> Error {
    Error::conflict(format!("This cannot be undone: {why}."))
}

/// Gives the number of writes reversed, of those that the caller can see.
pub async fn undo_all(work: &Work, change_ids: &[Uuid]) -> Result<usize> {
    work.db().lock_purges(false).await?;
    let entries = entries_to_undo(work, change_ids).await?;
    // `None` for a record that has changed since.
    let mut histories: HashMap<_, Option<History>> = HashMap::new();
    let unseen = unseen_values(work, &entries).await?;
    let (mut stale, mut touched) = (Vec::new(), BTreeMap::new());
    for entry in &entries {
        let (entity, identity) = (entry.entity, (entry.entity.name, entry.entity.format_id(&entry.key)));
        let current =
            fetch_records(work, &Select::whole(entity, Cond::key(entity, &entry.key)).locked(LockType::Update))
                .await?
                .pop();
        let Some(history) = histories.entry(identity.clone()).or_insert_with(|| Some(History::default())) else {
            continue;
        };
        spill_journal(work).await?;
        // The right comes first, so that only those who have it learn whether something has changed.
        let step = async {
            let entry = &entry_numbered(work, entry.seq).await?;
            let work = &undo_context(work, entry, current.as_ref()).await?;
            let seen = match &current {
                Some(current) => Some(mask_fields(work, &work.view(), current).await?),
                None => None,
            };
            if !history.is_as_left_by(work, entry, current.as_ref().zip(seen.as_ref())).await? {
                return Ok(None);
            }
            let last = reverse_entry(work, entry, current.clone()).await?;
            history.note_reversed(&last);
            Ok::<_, Error>(Some((last, work.view().under_rules())))
        };
        match step.await {
            Ok(Some((last, by_right))) => {
                let known = touched.entry(identity).or_insert_with(|| Touched {
                    first: current.map(Record::abridged),
                    last: last.abridged(),
                    by_right,
                });
                known.by_right |= by_right;
            }
            Ok(None) => {
                histories.insert(identity, None);
                stale.push((entry, current.map(Record::abridged)));
            }
            // What went wrong may only follow from a record that was skipped.
            Err(_) if !stale.is_empty() => break,
            Err(error) => return Err(error),
        }
    }
    if !stale.is_empty() {
        return Err(changed_since(work, stale).await?);
    }
    check_outcome(work, &touched).await?;
    for (entry, hidden) in unseen {
        check_stays_hidden(work, entry, &hidden).await?;
    }
    note_undone(work, change_ids).await?;
    Ok(visible_entries(work).await?.len())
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
async fn unseen_values<'a>(
    work: &Work,
    entries: &'a [AuditEntry],
) -> Result<Vec<(&'a AuditEntry, Vec<&'static Field>)>> {
    let (mut past, mut unseen) = (Past::new(work), Vec::new());
    let reads_all = work.view().is_admin() && !work.view().is_agent();
    for entry in entries.iter().filter(|entry| entry.action == Verb::Update && !reads_all) {
        let hidden = past
            .hidden(
                &entry_numbered(work, entry.seq).await?,
                Side::Before,
                &entry.entity.data_fields().collect::<Vec<_>>(),
            )
            .await?;
        unseen.extend((!hidden.is_empty()).then_some((entry, hidden)));
    }
    Ok(unseen)
}

/// An undo must not bring into the caller's sight a value that the audit keeps from them.
async fn check_stays_hidden(work: &Work, entry: &AuditEntry, hidden: &[&'static Field]) -> Result<()> {
    let wanted = |field: &Field| hidden.iter().any(|each| each.index == field.index);
    let seen = fetch_records(
        work,
        &Select::visible(&work.callers_view(), entry.entity, wanted, Cond::key(entry.entity, &entry.key)),
    )
    .await?;
    match seen.iter().any(|seen| seen.cells.iter().any(Option::is_some)) {
        true => Err(Error::forbidden("You may not undo this: it would bring back values that you could not read.")),
        false => Ok(()),
    }
}

async fn entries_to_undo(work: &Work, change_ids: &[Uuid]) -> Result<Vec<AuditEntry>> {
    let these = || AuditRow::change_id.is_in(change_ids.iter().copied());
    let entries = bare_entries(work, these(), Order::Desc, limits::SELECTED_RECORDS + 1).await?;
    let visible =
        bare_entries(work, these().and(visible_in_audit(work, None)), Order::Desc, limits::SELECTED_RECORDS).await?;
    let own = entries
        .iter()
        .filter(|entry| entry.actor_id.is_some() && entry.actor_id == work.caller().map(|caller| caller.id));
    let known: HashSet<_> = own.chain(&visible).map(|entry| entry.change_id).collect();
    if entries.len() > limits::SELECTED_RECORDS && !known.is_empty() {
        let message =
            format!("These changes made more than {} writes, too many for one undo.", limits::SELECTED_RECORDS);
        return Err(Error::field("change_ids", message));
    }
    if let Some(id) = change_ids.iter().find(|id| !known.contains(id)) {
        let elsewhere = if work.user()?.services.is_empty() { "" } else { " An undo cannot cross services." };
        return Err(Error::not_found(format!(
            "No change has the id {id}. A call that changed nothing leaves none.{elsewhere}"
        )));
    }
    let stored = work.db().first(AuditRow::TABLE.count([these()])).await?;
    match entries.iter().find(|entry| entry.erased || entry.irreversible) {
        _ if stored != Some(entries.len() as i64) => Err(cannot("it touched an entity that has since been removed")),
        Some(entry) if entry.erased => Err(cannot("a record that it touched has been purged")),
        Some(_) => Err(cannot(
            "it had outside effects, or the database removed more than the audit has, or part of it has left the audit",
        )),
        None => Ok(entries),
    }
}

async fn changed_since(work: &Work, stale: Vec<(&AuditEntry, Option<Record>)>) -> Result<Error> {
    let view = work.callers_view();
    let mut named = Vec::new();
    for (entry, current) in stale {
        let visible = match &current {
            Some(record) => visible_part(work, &view, record).await?.is_some(),
            None => view.readable(entry.entity).is(true),
        };
        named.extend(visible.then(|| (entry.entity.name, entry.entity.format_id(&entry.key))));
    }
    let names: Vec<_> = named.iter().map(|(entity, id)| format!("{entity} {id}")).collect();
    let which = if names.is_empty() { "a record that it touched".to_owned() } else { enumerate(names) };
    Ok(work.naming(cannot(&format!("{which} changed since. Undo the later changes too, or edit by hand")), named))
}

//! Brings a record back from the bin, with all that its delete took: children, and the references that it cleared.

use std::collections::{HashMap, HashSet};

use onefold_macros::boxed;
use sea_orm::sea_query::{ExprTrait, LockType, Order};

use super::{
    delete::authorize,
    hooks::{run_after_hook, run_before_hook},
    integrity::{check_unique, dangling_references, insert_or_explain},
    rows::{reload, update_row},
    update::store_update,
};
use crate::{
    engine::{
        AuditEntry, AuditRow, Deleted, Verb, Work, about, bare_entries, entry_numbered, fetch_lightly, fetch_records,
        journal_write, lock_one, not_found, record_before, reload_whole, scan_entries, spill_journal, store_entries,
        visible_part,
    },
    schema::{Action, Code, Entity, Error, Hop, Key, OnDelete, Op, Record, Result, Source, Value},
    sql::{Cond, Select},
};

/// What a delete took that is in no bin, as its audit entries tell.
struct Taken {
    root: Record,
    /// For each reference: the numbers of the entries, by the id of the record that was referred to.
    entries: HashMap<(&'static str, &'static str), HashMap<String, Vec<i64>>>,
    /// The records that have been made again.
    remade: HashSet<(&'static str, String)>,
}

impl Taken {
    /// The deletes or the updates, by `action`, of the records that referred to `parent`.
    async fn through(&mut self, work: &Work, hop: Hop, action: Verb, parent: &Record) -> Result<Vec<i64>> {
        let (reference, field) = ((hop.target.name, hop.there.name), hop.there);
        if !self.entries.contains_key(&reference) {
            // The delete may have been a step of this very change.
            store_entries(work).await?;
            let deleted = about(self.root.entity, &self.root.key()).and(AuditRow::action.eq(Verb::Delete));
            let mut found = HashMap::<_, Vec<_>>::new();
            if let Some(delete) = bare_entries(work, deleted, Order::Desc, 1).await?.pop() {
                let same_change = AuditRow::change_id.eq(delete.change_id).and(AuditRow::at.eq(delete.at));
                let these = AuditRow::entity.eq(hop.target.audit_name).and(AuditRow::action.eq(action));
                let note = |entry: AuditEntry| {
                    let referred =
                        entry.before.as_ref().and_then(|before| field.recall(before.get(field.audit_name)?).ok());
                    if let Some(referred) = referred.filter(|_| entry.derived && entry.seq < delete.seq) {
                        found.entry(field.kind.to_text(&referred)).or_default().push(entry.seq);
                    }
                    Ok(())
                };
                scan_entries(work, same_change.and(these), Order::Desc, note).await?;
            }
            self.entries.insert(reference, found);
        }
        Ok(self.entries.get_mut(&reference).and_then(|found| found.remove(&parent.id())).unwrap_or_default())
    }
}

/// Gives the whole stored record.
#[boxed]
pub async fn restore_one(work: &Work, entity: &'static Entity, key: &Key) -> Result<Record> {
    let Some(deleted_at) = entity.deleted_at() else {
        return Err(Error::invalid(format!("{} has no bin. undo_changes can reverse a delete.", entity.name)));
    };
    let old = lock_one(work, entity, key, Deleted::Include, LockType::Update, None).await?;
    authorize(work, Action::Restore, &old).await?;
    if !old.is_deleted() {
        return Err(Error::conflict(format!("{} is not deleted.", old.title())));
    }
    let (time, derived) = (old.get(deleted_at).clone(), work.derived());
    let mut taken = Taken { root: old.clone().abridged(), entries: HashMap::new(), remade: HashSet::new() };
    // Each as it was, abridged, with parents before their children.
    let (mut restored, mut cleared, mut next) = (vec![revive(work, old).await?], Vec::new(), 0);
    while let Some(parent) = restored.get(next).cloned() {
        next += 1;
        for (hop, on_delete) in work.view().registry.referrers(parent.entity) {
            if on_delete == OnDelete::SetNull {
                cleared
                    .extend(taken.through(work, hop, Verb::Update, &parent).await?.into_iter().map(|seq| (hop, seq)));
            } else if let (OnDelete::Cascade, Some(field), false) =
                (on_delete, hop.target.deleted_at(), taken.remade.contains(&parent.identity()))
            {
                let children = Cond::beyond(hop, &parent).and(Cond::compare(field, Op::Eq, time.clone()));
                for child in
                    fetch_lightly(work, &Select::whole(hop.target, children).locked(LockType::Update), &mut 0).await?
                {
                    match revive(&derived, child.clone()).await {
                        Ok(child) => restored.push(child),
                        Err(error) => return Err(about_related(work, &child, error).await?),
                    }
                }
            } else if on_delete == OnDelete::Cascade {
                for seq in taken.through(work, hop, Verb::Delete, &parent).await? {
                    restored.extend(remake(&derived, seq, &mut taken).await?);
                }
            }
        }
    }
    for (hop, seq) in cleared {
        refer_again(&derived, hop, seq).await?;
    }
    for old in restored {
        finish_restoring(work, old, &taken).await?;
    }
    reload(work, &taken.root).await?.ok_or_else(|| not_found(entity, key))
}

/// Gives the record as it was, abridged.
async fn revive(work: &Work, old: Record) -> Result<Record> {
    spill_journal(work).await?;
    let old = reload_whole(work, old).await?;
    run_before_hook(work, Action::Restore, Some(&old), Some(&mut out_of_the_bin(&old))).await?;
    bring_back(work, &old).await.map(|_| old.abridged())
}

/// Makes a record again from the entry of its delete, unless that has been done.
async fn remake(work: &Work, seq: i64, taken: &mut Taken) -> Result<Option<Record>> {
    spill_journal(work).await?;
    let entry = entry_numbered(work, seq).await?;
    if !taken.remade.insert((entry.entity.name, entry.entity.format_id(&entry.key))) {
        return Ok(None);
    }
    let refusal = |why| {
        Error::conflict(format!("{} cannot be restored with all that its delete took: {why}.", taken.root.title()))
    };
    let mut record = record_before(work, &entry, None).await?.map_err(refusal)?;
    if !record.is_deleted() {
        run_before_hook(work, Action::Restore, Some(&record), Some(&mut record.clone())).await?;
    }
    if let Err(error) = insert_or_explain(work, &mut record, false).await {
        return Err(about_related(work, &record, error).await?);
    }
    journal_write(work, Action::Create, None, Some(&record), None);
    Ok(Some(record.abridged()))
}

/// Puts back a reference that the entry cleared. One that someone has set since stays.
async fn refer_again(work: &Work, hop: Hop, seq: i64) -> Result<()> {
    spill_journal(work).await?;
    let entry = entry_numbered(work, seq).await?;
    let unset = Cond::key(hop.target, &entry.key).and(Cond::Present(hop.there).negate());
    let same =
        Cond::all(hop.target.created_at().map(|field| Cond::compare(field, Op::Eq, Value::Timestamp(entry.born_at))));
    let referred =
        entry.before.as_ref().and_then(|before| hop.there.kind.parse(before.get(hop.there.audit_name)?).ok());
    if let Some((old, referred)) =
        fetch_records(work, &Select::whole(hop.target, unset.and(same)).locked(LockType::NoKeyUpdate))
            .await?
            .pop()
            .zip(referred)
    {
        let mut new = old.clone();
        new.set(hop.there, referred);
        if let Err(error) = store_update(work, &old, new, Vec::new()).await {
            return Err(about_related(work, &old, error).await?);
        }
    }
    Ok(())
}

/// Once all are back: checks the references of one, and runs its hook.
async fn finish_restoring(work: &Work, old: Record, taken: &Taken) -> Result<()> {
    if old.is_deleted() && taken.remade.contains(&old.identity()) {
        return Ok(());
    }
    if work.state().has_more_steps {
        // A later step may bring back what it refers to.
        let old = old.clone();
        work.check_last(format!("restored {:?}", old.identity()), async move |work| {
            match reload(&work, &old).await? {
                Some(live) if !live.is_deleted() => check_still_referable(&work, &live).await,
                _ => Ok(()),
            }
        });
    } else {
        check_still_referable(work, &old).await?;
    }
    if old.entity.hooks.is_some()
        && let Some(mut new) = reload(work, &old).await?
    {
        let mut whole = new.clone();
        old.entity
            .fields
            .iter()
            .filter(|field| field.source == Source::Runtime)
            .for_each(|field| whole.set(field, old.get(field).clone()));
        run_after_hook(work, Action::Restore, Some(&whole), Some(&mut new)).await?;
    }
    Ok(())
}

pub async fn bring_back(work: &Work, old: &Record) -> Result<Record> {
    let mut new = out_of_the_bin(old);
    check_unique(work, None, &new).await?;
    update_row(work, old, &mut new).await?;
    journal_write(work, Action::Restore, Some(old), Some(&new), None);
    Ok(new)
}

/// A record that comes back must not refer to one that has been deleted meanwhile.
pub async fn check_still_referable(work: &Work, record: &Record) -> Result<()> {
    let Some(hop) = dangling_references(&work.system(), None, record).await?.pop() else { return Ok(()) };
    let seen = visible_part(work, &work.callers_view(), record).await?;
    let referred = seen.as_ref().and_then(|seen| seen.cell(hop.here));
    let named = referred.map(|value| [record.identity(), (hop.target.name, hop.here.kind.to_text(value))]);
    let error = Error::conflict(match referred {
        Some(value) => format!(
            "{} refers by {} to {} {}, which is deleted. Restore that first.",
            record.title(),
            hop.here.name,
            hop.target.name,
            hop.here.kind.to_text(value)
        ),
        None => "It depends on a record that is deleted.".to_owned(),
    });
    Err(work.naming(error, named.into_iter().flatten()))
}

/// Says which related record a conflict is about, or hides it where the caller may not see that record.
pub async fn about_related(work: &Work, record: &Record, error: Error) -> Result<Error> {
    if error.code() != Code::Conflict || error.is_lost_race() {
        return Ok(error);
    }
    Ok(match visible_part(work, &work.callers_view(), record).await? {
        Some(seen) if error.errors().iter().all(|fault| seen.to_json().contains_key(&fault.field)) => {
            error.during(record.title())
        }
        _ => Error::conflict("A related record cannot come back, because it clashes with another."),
    })
}

fn out_of_the_bin(old: &Record) -> Record {
    let mut new = old.clone();
    new.keep(old.entity.deleted_at(), Value::Null);
    new
}

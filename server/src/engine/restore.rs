//! Brings a record back from the bin, with all that its delete took: children, and the references that it cleared.

use std::collections::{HashMap, HashSet};

use sea_orm::sea_query::{ExprTrait, LockType, Order};

use super::{
    Cx, Deleted,
    audit::{Stored, entry_column},
    undo::about,
};
use crate::{
    Error, Result,
    query::{Cond, Select},
    registry::{Action, Entity, Hop, Key, OnDelete, Op, Record},
    value::Value,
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
    async fn through(&mut self, cx: &Cx, hop: Hop, action: &str, parent: &Record) -> Result<Vec<i64>> {
        let (reference, field) = ((hop.target.name, hop.there.name), hop.there);
        if !self.entries.contains_key(&reference) {
            // The delete may have been a step of this very change.
            cx.store_entries().await?;
            let deleted = about(self.root.entity, &self.root.key()).and(entry_column("action").eq("delete"));
            let mut found = HashMap::<_, Vec<_>>::new();
            if let Some(delete) = cx.bare_entries(deleted, Order::Desc, 1).await?.pop() {
                let same_change = entry_column("change_id").eq(delete.change_id).and(entry_column("at").eq(delete.at));
                let these = entry_column("entity").eq(hop.target.lineage).and(entry_column("action").eq(action));
                let note = |entry: Stored| {
                    let referred =
                        entry.before.as_ref().and_then(|before| field.kind.parse(before.get(field.lineage)?).ok());
                    if let Some(referred) = referred.filter(|_| entry.derived && entry.seq < delete.seq) {
                        found.entry(field.kind.to_text(&referred)).or_default().push(entry.seq);
                    }
                    Ok(())
                };
                cx.scan_entries(same_change.and(these), Order::Desc, note).await?;
            }
            self.entries.insert(reference, found);
        }
        Ok(self.entries.get_mut(&reference).and_then(|found| found.remove(&parent.id())).unwrap_or_default())
    }
}

impl Cx {
    /// Gives the whole stored record.
    pub(crate) async fn restore_record(&self, entity: &'static Entity, key: &Key) -> Result<Record> {
        let Some(deleted_at) = entity.deleted_at() else {
            return Err(Error::invalid(format!("{} has no bin. undo_changes can reverse a delete.", entity.name)));
        };
        let old = self.lock_one(entity, key, Deleted::Include, LockType::Update, None).await?;
        self.authorize(Action::Restore, &old).await?;
        if !old.is_deleted() {
            return Err(Error::conflict(format!("{} is not deleted.", old.title())));
        }
        let (time, derived) = (old.get(deleted_at).clone(), self.derived());
        let mut taken = Taken { root: old.clone().abridged(), entries: HashMap::new(), remade: HashSet::new() };
        // Each as it was, abridged, with parents before their children.
        let (mut restored, mut cleared, mut next) = (vec![self.revive(old).await?], Vec::new(), 0);
        while let Some(parent) = restored.get(next).cloned() {
            next += 1;
            for (hop, on_delete) in self.view().registry.referrers(parent.entity) {
                if on_delete == OnDelete::SetNull {
                    cleared
                        .extend(taken.through(self, hop, "update", &parent).await?.into_iter().map(|seq| (hop, seq)));
                } else if let (OnDelete::Cascade, Some(field), false) =
                    (on_delete, hop.target.deleted_at(), taken.remade.contains(&parent.identity()))
                {
                    let children = Cond::beyond(hop, &parent).and(Cond::compare(field, Op::Eq, time.clone()));
                    for child in self
                        .fetch_lightly(&Select::whole(hop.target, children).locked(LockType::Update), &mut 0)
                        .await?
                    {
                        match derived.revive(child.clone()).await {
                            Ok(child) => restored.push(child),
                            Err(error) => return Err(self.about_related(&child, error).await?),
                        }
                    }
                } else if on_delete == OnDelete::Cascade {
                    for seq in taken.through(self, hop, "delete", &parent).await? {
                        restored.extend(derived.remake(seq, &mut taken).await?);
                    }
                }
            }
        }
        for (hop, seq) in cleared {
            derived.refer_again(hop, seq).await?;
        }
        for old in restored {
            self.finish_restoring(old, &taken).await?;
        }
        self.reload(&taken.root).await?.ok_or_else(|| super::not_found(entity, key))
    }

    /// Gives the record as it was, abridged.
    async fn revive(&self, old: Record) -> Result<Record> {
        self.shed().await?;
        let old = self.unabridged(old).await?;
        self.before_write(Action::Restore, Some(&old), Some(&mut out_of_the_bin(&old))).await?;
        self.bring_back(&old).await.map(|_| old.abridged())
    }

    /// Makes a record again from the entry of its delete, unless that has been done.
    async fn remake(&self, seq: i64, taken: &mut Taken) -> Result<Option<Record>> {
        self.shed().await?;
        let entry = self.entry_numbered(seq).await?;
        if !taken.remade.insert((entry.entity.name, entry.entity.format_id(&entry.key))) {
            return Ok(None);
        }
        let refusal = |why| {
            Error::conflict(format!("{} cannot be restored with all that its delete took: {why}.", taken.root.title()))
        };
        let mut record = self.record_before(&entry, None).await?.map_err(refusal)?;
        if !record.is_deleted() {
            self.before_write(Action::Restore, Some(&record), Some(&mut record.clone())).await?;
        }
        if let Err(error) = self.insert_or_explain(&mut record).await {
            return Err(self.about_related(&record, error).await?);
        }
        self.note(Action::Create, None, Some(&record), None);
        Ok(Some(record.abridged()))
    }

    /// Puts back a reference that the entry cleared. One that someone has set since stays.
    async fn refer_again(&self, hop: Hop, seq: i64) -> Result<()> {
        self.shed().await?;
        let entry = self.entry_numbered(seq).await?;
        let unset = Cond::key(hop.target, &entry.key).and(Cond::Present(hop.there).negate());
        let same = Cond::compare(hop.target.created_at(), Op::Eq, Value::Timestamp(entry.born_at));
        let referred =
            entry.before.as_ref().and_then(|before| hop.there.kind.parse(before.get(hop.there.lineage)?).ok());
        if let Some((old, referred)) = self
            .fetch(&Select::whole(hop.target, unset.and(same)).locked(LockType::NoKeyUpdate))
            .await?
            .pop()
            .zip(referred)
        {
            let mut new = old.clone();
            new.set(hop.there, referred);
            if let Err(error) = self.store_update(&old, new, Vec::new()).await {
                return Err(self.about_related(&old, error).await?);
            }
        }
        Ok(())
    }

    /// Once all are back: checks the references of one, and runs its hook.
    async fn finish_restoring(&self, old: Record, taken: &Taken) -> Result<()> {
        if old.is_deleted() && taken.remade.contains(&old.identity()) {
            return Ok(());
        }
        self.check_still_referable(&old).await?;
        if old.entity.hooks.is_some()
            && let Some(mut new) = self.reload(&old).await?
        {
            let mut whole = new.clone();
            old.entity
                .fields
                .iter()
                .filter(|field| field.source == crate::registry::Source::Runtime)
                .for_each(|field| whole.set(field, old.get(field).clone()));
            self.after_write(Action::Restore, Some(&whole), Some(&mut new)).await?;
        }
        Ok(())
    }

    pub(super) async fn bring_back(&self, old: &Record) -> Result<Record> {
        let mut new = out_of_the_bin(old);
        self.check_unique(None, &new).await?;
        self.update_row(old, &mut new).await?;
        self.note(Action::Restore, Some(old), Some(&new), None);
        Ok(new)
    }

    /// A record that comes back must not refer to one that has been deleted meanwhile.
    pub(super) async fn check_still_referable(&self, record: &Record) -> Result<()> {
        let Some(hop) = self.system().dangling_references(None, record).await?.pop() else { return Ok(()) };
        let seen = self.sight(&self.callers_view(), record).await?;
        Err(Error::conflict(match seen.as_ref().and_then(|seen| seen.cell(hop.here)) {
            Some(value) => format!(
                "{} refers by {} to {} {}, which is deleted. Restore that first.",
                record.title(),
                hop.here.name,
                hop.target.name,
                hop.here.kind.to_text(value)
            ),
            None => "It depends on a record that is deleted.".to_owned(),
        }))
    }

    /// Says which related record a conflict is about, or hides it where the caller may not see that record.
    pub(super) async fn about_related(&self, record: &Record, error: Error) -> Result<Error> {
        if error.code() != crate::Code::Conflict || error.is_lost_race() {
            return Ok(error);
        }
        Ok(match self.sight(&self.callers_view(), record).await? {
            Some(seen) if error.errors().iter().all(|fault| seen.to_json().contains_key(&fault.field)) => {
                error.during(record.title())
            }
            _ => Error::conflict("A related record cannot come back, because it clashes with another."),
        })
    }
}

fn out_of_the_bin(old: &Record) -> Record {
    let mut new = old.clone();
    old.entity.deleted_at().into_iter().for_each(|field| new.set(field, Value::Null));
    new
}

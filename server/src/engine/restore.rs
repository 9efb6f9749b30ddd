//! Brings a record back from the bin, with the children that went with it.

use std::collections::VecDeque;

use sea_orm::sea_query::LockType;

use super::{Cx, Deleted};
use crate::{
    Error, Result,
    query::{Cond, Select},
    registry::{Action, Entity, Key, OnDelete, Op, Record},
    value::Value,
};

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
        let time = old.get(deleted_at).clone();
        let derived = self.derived();
        let mut restored = vec![(self.revive(&old).await?, old)];
        let mut parents = VecDeque::from([0]);
        while let Some(parent) = parents.pop_front().map(|at| restored[at].0.clone()) {
            for (hop, _) in
                self.view().registry.referrers(parent.entity).filter(|(_, on_delete)| *on_delete == OnDelete::Cascade)
            {
                let Some(field) = hop.target.deleted_at() else { continue };
                let children = Cond::beyond(hop, &parent).and(Cond::compare(field, Op::Eq, time.clone()));
                for child in self.fetch(&Select::whole(hop.target, children).locked(LockType::Update)).await? {
                    parents.push_back(restored.len());
                    match derived.revive(&child).await {
                        Ok(new) => restored.push((new, child)),
                        Err(error) => return Err(self.about_related(&child, error).await?),
                    }
                }
            }
        }
        for (new, old) in &mut restored {
            self.check_still_referable(new).await?;
            self.after_write(Action::Restore, Some(old), Some(new)).await?;
        }
        Ok(restored.swap_remove(0).0)
    }

    async fn revive(&self, old: &Record) -> Result<Record> {
        self.before_write(Action::Restore, Some(old), Some(&mut out_of_the_bin(old))).await?;
        self.bring_back(old).await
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

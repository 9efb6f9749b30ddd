//! Erases a record's values from all that Onefold keeps: the audit, files, runs, kept answers and copies.

use std::collections::{HashMap, HashSet, VecDeque};

use sea_orm::sea_query::{LockType, Order};
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::{Cx, Engine, Sources, audit::Stored, key_text, undo::about};
use crate::{
    Entity as _, Invitation, Result, User, limits,
    migrate::copies,
    query::{Cond, Select},
    registry::{Entity, Field, Key, OnDelete, Record},
    value::Value,
};

/// In `onefold_meta`, from a purge's commit until what lies outside the database is erased too.
const UNFINISHED: &str = "purge_unfinished";

impl Cx {
    /// Call before a purge reads anything. It waits for the calls that may copy a record's values, and they for it.
    pub(crate) async fn begin_purge(&self) -> Result<()> {
        if !self.view().is_admin() {
            return Err(self.view().refusal("Only an admin may purge.".into()));
        }
        self.db().lock_purges(true).await?;
        self.db().set_meta(UNFINISHED, &self.change_id().to_string()).await?;
        let engine = self.engine().clone();
        self.after_commit(async move { engine.finish_purges().await });
        Ok(())
    }

    /// Erases what is kept of a record whose row is gone, and notes the purge.
    pub(super) async fn erase(&self, record: &Record, seen_before: Option<Record>) -> Result<()> {
        let db = self.db();
        for holder in Sources::take_holders(db, record).await? {
            self.forget_answer(holder).await?;
            if crate::runs::erase(db, holder).await? {
                self.ledger().notes.push(format!("What the run {holder} has made is erased too."));
            }
        }
        if record.entity.builtin && record.entity.name == User::__NAME {
            Box::pin(self.erase_invitations_to(record)).await?;
        }
        self.purge_files(record).await?;
        let erase =
            "UPDATE onefold_audit SET before = NULL, after = NULL, erased = TRUE WHERE entity = $1 AND record_key = $2";
        db.run(erase, vec![record.entity.lineage.into(), key_text(record.entity, &record.key()).into()]).await?;
        self.note_purge(record, seen_before);
        Ok(())
    }

    /// An invitation holds an email, and no reference to its user.
    async fn erase_invitations_to(&self, user: &Record) -> Result<()> {
        let invitations = self.view().registry.entity(Invitation::__NAME);
        let Some((invitations, email)) = invitations.and_then(|entity| Some((entity, entity.field("email")?))) else {
            return Ok(());
        };
        let mut emails = HashSet::new();
        let collect = |entry: Stored| {
            let sides = [entry.before, entry.after].into_iter().flatten();
            emails.extend(sides.filter_map(|side| Some(side.get(email.name)?.as_str()?.to_owned())));
            Ok(())
        };
        self.scan_entries(about(user.entity, &user.key()), Order::Asc, collect).await?;
        let cx = self.derived();
        let open = cx
            .lock_all(invitations, Cond::one_of(email, emails.iter().cloned().map(Value::Text)), LockType::Update)
            .await?;
        cx.delete_records(open, true).await?;
        for former in self.former_records(invitations, email, &emails).await? {
            cx.erase(&former, Some(former.clone())).await?;
        }
        Ok(())
    }

    /// All that is left of a record whose row went earlier.
    fn remnant(&self, entity: &'static Entity, key: &Key) -> Record {
        let mut record = Record::empty(entity);
        entity.key_fields().zip(key).for_each(|(field, value)| record.set(field, value.clone()));
        record.set(entity.created_at(), Value::Timestamp(self.now()));
        record
    }

    /// Purges what the audit still holds of a record whose row is gone. Gives `false` where that is not the case.
    pub(crate) async fn purge_history(&self, entity: &'static Entity, key: &Key) -> Result<bool> {
        if !self.fetch(&Select::keys(entity, Cond::key(entity, key))).await?.is_empty() {
            return Ok(false);
        }
        self.user()?.need_all_tenants()?;
        let remembered = "SELECT 1 FROM onefold_audit WHERE entity = $1 AND record_key = $2 AND NOT erased LIMIT 1";
        if self.db().fetch(remembered, vec![entity.lineage.into(), key_text(entity, key).into()]).await?.is_empty() {
            return Ok(false);
        }
        let record = self.remnant(entity, key);
        self.erase(&record, Some(record.clone())).await?;
        self.erase_former_children([&record]).await.map(|()| true)
    }

    /// Erases the records that would have cascaded from these, had their rows not gone earlier.
    pub(super) async fn erase_former_children<'a>(&self, parents: impl IntoIterator<Item = &'a Record>) -> Result<()> {
        let mut ids = HashMap::<_, (&Entity, HashSet<_>)>::new();
        for parent in parents {
            ids.entry(parent.entity.name).or_insert((parent.entity, HashSet::new())).1.insert(parent.id());
        }
        let mut generations: VecDeque<_> = ids.into_values().collect();
        while let Some((entity, ids)) = generations.pop_front() {
            let cascades =
                self.view().registry.referrers(entity).filter(|(_, on_delete)| *on_delete == OnDelete::Cascade);
            for hop in cascades.map(|(hop, _)| hop).collect::<Vec<_>>() {
                let children = self.former_records(hop.target, hop.there, &ids).await?;
                for child in &children {
                    self.derived().erase(child, Some(child.clone())).await?;
                }
                generations
                    .extend((!children.is_empty()).then(|| (hop.target, children.iter().map(Record::id).collect())));
            }
        }
        Ok(())
    }

    /// The records whose rows are gone, and that had one of these values in a field.
    async fn former_records(
        &self,
        entity: &'static Entity,
        field: &Field,
        values: &HashSet<String>,
    ) -> Result<Vec<Record>> {
        let (caller, mut gone) = (self.user()?, HashMap::new());
        let child = |row: sea_orm::QueryResult| {
            let (key, tenant, before): (String, Option<Uuid>, String) = row.try_get_many_by_index()?;
            let (key, before): (Vec<Json>, Map<String, Json>) =
                (serde_json::from_str(&key)?, serde_json::from_str(&before)?);
            let held = before.get(field.lineage).and_then(|value| field.kind.parse(value).ok());
            if !held.is_some_and(|held| !held.is_null() && values.contains(&field.kind.to_text(&held))) {
                return Ok(());
            } else if tenant.is_some_and(|tenant| !caller.reaches(tenant)) {
                caller.need_all_tenants()?;
            }
            let key: Option<Key> =
                entity.key_fields().zip(&key).map(|(field, part)| field.kind.parse(part).ok()).collect();
            gone.extend(key.map(|key| (entity.format_id(&key), key)));
            Ok(())
        };
        let deletes = "SELECT record_key, tenant_id, before FROM onefold_audit WHERE entity = $1 AND action = 'delete' AND NOT erased";
        let deletes = self.db().statement(deletes, vec![entity.lineage.into()]);
        self.db().scan(deletes, child).await?;
        for batch in gone.values().cloned().collect::<Vec<_>>().chunks(limits::PAGE) {
            for present in self.fetch(&Select::keys(entity, Cond::keys(entity, batch))).await? {
                gone.remove(&present.id());
            }
        }
        Ok(gone.values().map(|key| self.remnant(entity, key)).collect())
    }
}

impl Engine {
    /// Erases what lies outside the database. Upkeep calls it too, for a purge whose process died after the commit.
    pub(crate) async fn finish_purges(&self) -> Result<()> {
        let Some(last) = self.store.reader().meta(UNFINISHED).await? else { return Ok(()) };
        copies::remove_all(&self.store)?;
        self.remove_lapsed_files().await?;
        if self.store.wipe(false).await? {
            self.store
                .write("DELETE FROM onefold_meta WHERE name = $1 AND value = $2", vec![UNFINISHED.into(), last.into()])
                .await?;
        }
        Ok(())
    }
}

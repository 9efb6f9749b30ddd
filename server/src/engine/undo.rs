//! Reverses whole changes from their audit entries, newest first, as a new change.
//!
//! Every write that a cascade or a hook made has an entry of its own, so an undo follows no cascade and runs no hook.

use std::collections::HashMap;

use sea_orm::sea_query::{ExprTrait, LockType, Order};
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use super::{
    Cx,
    audit::{Stored, entry_column},
    cx::Origin,
    delete::bin_time,
    hooks::check_together,
    journal::key_text,
    preview::enumerate,
};
use crate::{
    Error, Result,
    error::Faults,
    limits,
    query::{Change, Cond, Select},
    registry::{Action, Record, Rule},
    value::Value,
};

/// What is known of one record's life after the entry at hand.
struct History {
    /// Oldest first; each is taken off the end as the undo passes it.
    later: Vec<Stored>,
    /// The values that its fields had at that point, where a later entry tells.
    values: Map<String, Json>,
    secret_changed: bool,
}

impl History {
    /// Whether the record is now as `entry` left it. Changes that have themselves been undone do not count.
    fn is_as_left_by(&mut self, entry: &Stored, current: Option<&Record>) -> bool {
        while let Some(later) = self.later.pop_if(|later| later.seq > entry.seq) {
            self.secret_changed |= later.action == "update" && later.secrets().next().is_some();
            self.values.extend(later.before.unwrap_or_default());
        }
        self.values.extend(entry.after.clone().unwrap_or_default());
        let Some(current) = current else { return entry.action == "delete" };
        let entity = entry.entity;
        let left_in_bin = entry.action == "delete" || (entry.action == "update" && entry.binned_at.is_some());
        let mut fields = entity.data_fields().filter_map(|field| Some((field, self.values.get(field.lineage)?)));
        *current.get(entity.created_at()) == Value::Timestamp(entry.born_at)
            && current.is_deleted() == left_in_bin
            && !self.secret_changed
            && fields.all(|(field, value)| field.kind.parse(value).as_ref() == Ok(current.get(field)))
    }
}

fn cannot(why: &str) -> Error {
    Error::conflict(format!("This cannot be undone: {why}."))
}

impl Cx {
    /// Gives the number of writes reversed, of those that the caller can see.
    pub(crate) async fn undo(&self, change_ids: &[Uuid]) -> Result<usize> {
        let entries = self.entries_to_undo(change_ids).await?;
        let mut histories = HashMap::new();
        let (mut stale, mut touched) = (Vec::new(), HashMap::new());
        for entry in &entries {
            let (entity, key) = (entry.entity, key_text(entry.entity, &entry.key));
            let current =
                self.fetch(&Select::whole(entity, Cond::key(entity, &entry.key)).locked(LockType::Update)).await?.pop();
            let identity = (entity.name, key);
            if !histories.contains_key(&identity) {
                let own = entry_column("entity").eq(entity.lineage).and(entry_column("record_key").eq(&identity.1));
                let first = entries.iter().rev().map(|entry| entry.seq).next().unwrap_or(entry.seq);
                let later =
                    self.stored_entries(own.and(entry_column("seq").gt(first)), Order::Asc, i32::MAX as usize).await?;
                histories.insert(identity.clone(), Some(History { later, values: Map::new(), secret_changed: false }));
            }
            let Some(history) = histories.get_mut(&identity).and_then(Option::as_mut) else { continue };
            if !history.is_as_left_by(entry, current.as_ref()) {
                histories.insert(identity, None);
                stale.push((entry, current));
                continue;
            }
            match self.reverse(entry, current).await {
                Ok(record) => drop(touched.insert(identity, record)),
                // What went wrong may only follow from a record that was skipped.
                Err(_) if !stale.is_empty() => break,
                Err(error) => return Err(error),
            }
        }
        if !stale.is_empty() {
            return Err(self.changed_since(stale).await?);
        }
        let mut touched: Vec<_> = touched.into_iter().collect();
        touched.sort_by(|(a, _), (b, _)| a.cmp(b));
        for (_, record) in &touched {
            self.check_outcome(record).await?;
        }
        Ok(self.visible_entries().await?.len())
    }

    async fn entries_to_undo(&self, change_ids: &[Uuid]) -> Result<Vec<Stored>> {
        let these = || entry_column("change_id").is_in(change_ids.iter().copied());
        let entries = self.stored_entries(these(), Order::Desc, limits::SELECTED_RECORDS + 1).await?;
        let visible = self
            .stored_entries(these().and(self.visible_in_audit(None)), Order::Desc, limits::SELECTED_RECORDS)
            .await?;
        let own = entries
            .iter()
            .filter(|entry| entry.actor_id.is_some() && entry.actor_id == self.caller().map(|caller| caller.id));
        let known: std::collections::HashSet<_> = own.chain(&visible).map(|entry| entry.change_id).collect();
        if entries.len() > limits::SELECTED_RECORDS && !known.is_empty() {
            return Err(Error::field(
                "change_ids",
                format!("These changes made more than {} writes, too many for one undo.", limits::SELECTED_RECORDS),
            ));
        }
        if let Some(id) = change_ids.iter().find(|id| !known.contains(id)) {
            return Err(Error::not_found(format!(
                "No change has the id {id}. A call that changed nothing leaves none."
            )));
        }
        let count = "SELECT count(*) FROM onefold_audit WHERE change_id = $1";
        for id in &known {
            let stored: Option<i64> = self
                .db()
                .fetch(count, vec![(*id).into()])
                .await?
                .first()
                .map(|row| row.try_get_by_index(0))
                .transpose()?;
            if stored != Some(entries.iter().filter(|entry| entry.change_id == *id).count() as i64) {
                return Err(cannot("it touched an entity that has since been removed"));
            }
        }
        match entries.iter().find(|entry| entry.erased || entry.irreversible) {
            Some(entry) if entry.erased => Err(cannot("a record that it touched has been purged")),
            Some(_) => Err(cannot("it had outside effects")),
            None => Ok(entries),
        }
    }

    /// The context for reversing one entry, which is the caller's own only where they must have the right to make
    /// the reverse write. The new entry is marked as the old one was, so that undoing the undo takes the same right.
    async fn undoer(&self, entry: &Stored, record: &Record) -> Result<Cx> {
        let (view, entity) = (self.view(), entry.entity);
        let operation = entry.handler.as_deref().and_then(|name| view.registry.operation(name));
        let transition = entity
            .transitions()
            .map(|(_, transition)| transition)
            .find(|known| Some(known.name) == entry.transition.as_deref());
        let origin = Origin {
            operation: operation.map(|o| o.name),
            transition: transition.map(|t| t.name),
            derived: entry.derived,
            hooks_entered: 0,
        };
        let admin_only = Rule::admin_only();
        let (allowed, what) = match (&entry.handler, &entry.transition) {
            _ if entity.builtin && !entry.derived => (view.is_admin() && !entity.rules.update.is_never(), entity.name),
            (Some(name), _) => {
                let rule = operation.map_or(&admin_only, |operation| &operation.undo);
                let in_reach = |tenant| view.tenants_passing(rule).is_none_or(|reach| reach.contains(&tenant));
                (view.admitted_by(rule) && entry.tenant_id.is_none_or(in_reach), name.as_str())
            }
            (None, _) if entry.derived => (true, ""),
            (None, Some(name)) => {
                (self.passes(transition.map_or(&admin_only, |t| &t.undo), record, record).await?, name.as_str())
            }
            (None, None) => return Ok(self.with_origin(origin)),
        };
        if allowed {
            Ok(self.system().with_origin(origin))
        } else {
            Err(view.refusal(format!("You may not undo what was done by or to `{what}`.")))
        }
    }

    /// Makes the reverse write, and gives the record as it last was.
    async fn reverse(&self, entry: &Stored, current: Option<Record>) -> Result<Record> {
        let entity = entry.entity;
        let earlier = self.as_before(entry, current.as_ref()).await?;
        let record = current.clone().unwrap_or_else(|| earlier.clone());
        let removes = matches!(entry.action.as_str(), "create" | "restore");
        self.view().need_scope(if removes { Action::Delete } else { Action::Update })?;
        let cx = self.undoer(entry, &record).await?;
        let seen = self.sight(&self.callers_view(), &record).await?;
        if cx.view().under_rules() && seen.is_none() {
            return Err(cx.view().refusal("You may not undo this: it touched a record that you cannot see.".into()));
        }
        let outcome = match (entry.action.as_str(), current) {
            _ if removes => {
                cx.authorize(Action::Delete, &record).await?;
                let time = entry.binned_at.map_or_else(|| bin_time(self), Value::Timestamp);
                cx.take_away(&record, Some(time), seen).await.map(|()| record.clone())
            }
            ("delete", Some(_)) => {
                cx.authorize(Action::Restore, &record).await?;
                cx.bring_back(&record).await
            }
            ("delete", None) => {
                cx.authorize(Action::Create, &earlier).await?;
                let mut new = earlier;
                let set = entity.data_fields().filter(|field| field.write.is_some() || field.read.is_some());
                let usual = |field: &crate::registry::Field| {
                    field.fixed_default().and_then(|json| field.kind.parse(&json).ok()).unwrap_or(Value::Null)
                };
                cx.check_writable(&set.filter(|field| *new.get(field) != usual(field)).collect::<Vec<_>>(), None, &new)
                    .await?;
                cx.insert_or_explain(&mut new)
                    .await
                    .inspect(|()| cx.note(Action::Create, None, Some(&new), None))
                    .map(|()| new)
            }
            _ => {
                cx.authorize_update(&record, &earlier, &record.differences(&earlier)).await?;
                cx.write_back(&record, earlier).await
            }
        };
        match outcome {
            Err(error) => Err(self.about_related(&record, error).await?),
            done => done,
        }
    }

    async fn write_back(&self, old: &Record, mut new: Record) -> Result<Record> {
        check_together(&new)?;
        if !new.is_deleted() {
            self.check_unique(Some(old), &new).await?;
        }
        self.update_row(old, &mut new).await?;
        self.note(Action::Update, Some(old), Some(&new), None);
        Ok(new)
    }

    /// The record with the values that it had before the entry, where the reverse write needs them.
    async fn as_before(&self, entry: &Stored, current: Option<&Record>) -> Result<Record> {
        let entity = entry.entity;
        let mut record = current.cloned().unwrap_or_else(|| Record::empty(entity));
        if current.is_some() && entry.action != "update" {
            return Ok(record);
        }
        let mut faults = Faults::default();
        let before = entry.before.clone().unwrap_or_default();
        for field in entity.data_fields() {
            let fallback = || current.is_none().then(|| field.default.map(|default| default()).unwrap_or_default());
            let value = before.get(field.lineage).cloned().or_else(fallback);
            value
                .and_then(|value| field.admit(&value, &mut faults))
                .into_iter()
                .for_each(|value| record.set(field, value));
        }
        if current.is_none() {
            record.set(entity.version(), Value::Int(entry.version + 1));
            record.set(entity.created_at(), Value::Timestamp(entry.born_at));
            record.set(entity.updated_at(), Value::Timestamp(self.now()));
            entity
                .deleted_at()
                .into_iter()
                .for_each(|field| record.set(field, entry.binned_at.map_or(Value::Null, Value::Timestamp)));
        }
        let lost_field =
            current.is_some() && before.keys().any(|name| !entity.fields.iter().any(|field| field.lineage == name));
        let why = match entry.secrets().next() {
            Some(_) => "needs a secret, and secrets are not recorded",
            None if lost_field || !faults.is_empty() => "had values that no longer fit its declaration",
            None => return Ok(record),
        };
        let title =
            self.sight(&self.callers_view(), &record).await?.map_or_else(|| "a record".to_owned(), |seen| seen.title());
        Err(cannot(&format!("{title} {why}")))
    }

    /// With all the reverse writes made: what is live refers only to what is live.
    async fn check_outcome(&self, record: &Record) -> Result<()> {
        let stored = self.reload(record).await?;
        if let Some(live) = stored.as_ref().filter(|stored| !stored.is_deleted()) {
            return self.check_still_referable(live).await;
        }
        for (hop, _) in self.view().registry.referrers(record.entity) {
            let referrers = Cond::beyond(hop, record);
            let live = referrers.clone().and(Cond::live(hop.target));
            if !self.fetch(&Select::keys(hop.target, live.clone()).limit(1)).await?.is_empty() {
                return Err(self.still_referred_to(hop, &live).await?.during("This cannot be undone"));
            }
            // What is in the bin cannot outlast the row that it refers to.
            if stored.is_none() {
                let derived = self.system().with_origin(Origin { derived: true, ..Origin::default() });
                let binned = self.fetch(&Select::whole(hop.target, referrers).locked(LockType::Update)).await?;
                for child in &binned {
                    derived.take_away(child, None, None).await?;
                    Box::pin(self.check_outcome(child)).await?;
                }
            }
        }
        Ok(())
    }

    async fn changed_since(&self, stale: Vec<(&Stored, Option<Record>)>) -> Result<Error> {
        let view = self.callers_view();
        let mut names = Vec::new();
        for (entry, current) in stale {
            let visible = match &current {
                Some(record) => self.sight(&view, record).await?.is_some(),
                None => view.rows(entry.entity, Action::Read, Change::Still).is(true),
            };
            names.extend(visible.then(|| format!("{} {}", entry.entity.name, entry.entity.format_id(&entry.key))));
        }
        let which = if names.is_empty() { "a record that it touched".to_owned() } else { enumerate(names) };
        Ok(Error::conflict(format!(
            "This cannot be undone: {which} changed since. Undo the later changes too, or edit by hand."
        )))
    }
}

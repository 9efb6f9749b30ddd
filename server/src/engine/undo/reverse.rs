//! Who may reverse one audit entry, and the write that does it.

use super::cannot;
use crate::{
    Cx, Result,
    engine::{audit::Stored, cx::Origin, delete::bin_time, hooks::check_together},
    error::Faults,
    query::Change,
    registry::{Action, Field, Record, Rule},
    value::Value,
};

/// The write that reverses an entry, given whether the record's row is there.
fn opposite(entry: &Stored, exists: bool) -> Action {
    match entry.action.as_str() {
        "create" | "restore" => Action::Delete,
        "delete" if exists => Action::Restore,
        "delete" => Action::Create,
        _ => Action::Update,
    }
}

impl Cx {
    /// The context for reversing one entry. It is under the caller's rules where they must have the right to make
    /// the reverse write. The new entry is marked as the old one was, so that undoing the undo takes the same right.
    pub(super) async fn undoer(&self, entry: &Stored, current: Option<&Record>) -> Result<Cx> {
        let (view, entity, action) = (self.view(), entry.entity, opposite(entry, current.is_some()));
        view.need_scope(action)?;
        if entity.name == "user" {
            self.user()?.need(crate::caller::Scope::Delete).and(self.user()?.need_all_tenants())?;
        }
        let operation = entry.handler.as_deref().and_then(|name| view.registry.operation(name));
        let transition =
            entity.transitions().map(|(_, each)| each).find(|known| Some(known.name) == entry.transition.as_deref());
        let origin = Origin {
            operation: operation.map(|o| o.name),
            transition: transition.map(|t| t.name),
            derived: entry.derived,
            hooks_entered: 0,
        };
        let admin_only = Rule::admin_only();
        let in_reach = |rule: &Rule| {
            entry.tenant_id.is_none_or(|tenant| view.tenants_passing(rule).is_none_or(|reach| reach.contains(&tenant)))
        };
        let (allowed, what) = match (&entry.handler, &entry.transition, current) {
            _ if entity.builtin && !entry.derived => {
                (view.is_admin() && in_reach(&admin_only) && !entity.rules.update.is_never(), entity.name)
            }
            (Some(name), ..) => {
                let rule = operation.map_or(&admin_only, |operation| &operation.undo);
                (view.admitted_by(rule) && in_reach(rule), name.as_str())
            }
            _ if entry.derived => (true, ""),
            (_, Some(name), Some(record)) => {
                // Fields that were written along with the transition take the usual right.
                let others: Vec<_> =
                    entity.data_fields().filter(|field| entry.touched(field) && field.transitions.is_empty()).collect();
                let allowed =
                    self.passes(transition.map_or(&admin_only, |transition| &transition.undo), record, record).await?;
                if allowed && !others.is_empty() {
                    self.authorize_update(record, &self.as_before(entry, current).await?, &others).await?;
                }
                (allowed, name.as_str())
            }
            (.., Some(record)) if self.sight(&view, record).await?.is_none() => {
                return Err(view.refusal("You may not undo this: it touched a record that you cannot see.".into()));
            }
            (.., Some(record)) if !self.holds(&view.rows(entity, action, Change::Possible), record).await? => {
                return Err(self.refusal(action, record));
            }
            _ => return Ok(self.with_origin(origin)),
        };
        if allowed {
            Ok(self.system().with_origin(origin))
        } else {
            Err(view.refusal(format!("You may not undo what was done by or to `{what}`.")))
        }
    }

    /// Makes the reverse write as the [undoer](Cx::undoer), and gives the record as it last was.
    pub(super) async fn reverse(&self, entry: &Stored, current: Option<Record>) -> Result<Record> {
        let (entity, action) = (entry.entity, opposite(entry, current.is_some()));
        let mut earlier = self.as_before(entry, current.as_ref()).await?;
        if entity.builtin && entity.name == "user" {
            self.ledger().notes.extend(crate::identity::lost_for_good(current.as_ref(), &earlier)?);
        }
        let record = current.unwrap_or_else(|| earlier.clone());
        let outcome = match action {
            Action::Delete => {
                let time = entry.binned_at.map_or_else(|| bin_time(self), Value::Timestamp);
                let seen = self.sight(&self.persons_view(), &record).await?;
                self.take_away(&record, Some(time), seen).await.map(|()| record.clone())
            }
            Action::Restore => self.bring_back(&record).await,
            Action::Create => {
                if self.sight(&self.view(), &earlier).await?.is_none() {
                    return Err(self
                        .view()
                        .refusal("You may not undo this: it touched a record that you cannot see.".into()));
                }
                self.authorize(action, &earlier).await?;
                let usual = |field: &Field| {
                    field.fixed_default().and_then(|json| field.kind.parse(&json).ok()).unwrap_or(Value::Null)
                };
                let chosen: Vec<_> = entity.data_fields().filter(|field| *earlier.get(field) != usual(field)).collect();
                self.check_writable(&chosen, None, &earlier).await?;
                self.insert_or_explain(&mut earlier)
                    .await
                    .map(|()| self.note(action, None, Some(&earlier), None))
                    .map(|()| earlier)
            }
            _ => {
                let written: Vec<_> = entity.data_fields().filter(|field| entry.touched(field)).collect();
                self.authorize_update(&record, &earlier, &written).await?;
                self.write_back(&record, earlier, written).await
            }
        };
        match outcome {
            Err(error) => Err(self.about_related(&record, error).await?),
            done => done,
        }
    }

    async fn write_back(&self, old: &Record, mut new: Record, written: Vec<&'static Field>) -> Result<Record> {
        check_together(&new)?;
        if !new.is_deleted() {
            self.check_unique(Some(old), &new).await?;
        }
        self.update_row(old, &mut new).await?;
        self.note_update(old, &new, written);
        Ok(new)
    }

    async fn as_before(&self, entry: &Stored, current: Option<&Record>) -> Result<Record> {
        self.record_before(entry, current).await?.map_err(|why| cannot(&why))
    }

    /// The record with the values that it had before the entry, where the reverse write needs them, or why it cannot
    /// have them again.
    pub(in crate::engine) async fn record_before(
        &self,
        entry: &Stored,
        current: Option<&Record>,
    ) -> Result<Result<Record, String>> {
        let entity = entry.entity;
        let mut record = current.cloned().unwrap_or_else(|| Record::empty(entity));
        if current.is_some() && entry.action != "update" {
            return Ok(Ok(record));
        }
        let mut faults = Faults::default();
        let before = entry.before.clone().unwrap_or_default();
        for field in entity.data_fields() {
            let fallback = || current.is_none().then(|| field.default.map(|default| default()).unwrap_or_default());
            if let Some(value) =
                before.get(field.lineage).cloned().or_else(fallback).and_then(|value| field.admit(&value, &mut faults))
            {
                record.set(field, value);
            }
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
            None => return Ok(Ok(record)),
        };
        let title =
            self.sight(&self.callers_view(), &record).await?.map_or_else(|| "a record".to_owned(), |seen| seen.title());
        Ok(Err(format!("{title} {why}")))
    }
}

//! Who may reverse one audit entry, and the write that does it.

use super::changes::cannot;
use crate::{
    engine::{
        AuditEntry, Origin, Verb, Work, about_related, authorize, authorize_update, bin_time, bring_back,
        check_together, check_unique, check_writable, holds, insert_or_explain, journal_update, journal_write,
        passes_rule, refusal_of, remove_record, update_row, visible_part,
    },
    schema::{Action, Field, FieldErrors, Record, Result, Rule, Value},
    sql::Change,
};

/// The write that reverses an entry, given whether the record's row is there.
fn opposite(entry: &AuditEntry, exists: bool) -> Action {
    match entry.action {
        Verb::Create | Verb::Restore => Action::Delete,
        Verb::Delete if exists => Action::Restore,
        Verb::Delete => Action::Create,
        _ => Action::Update,
    }
}

/// The context for reversing one entry. It is under the caller's rules where they must have the right to make
/// the reverse write. The new entry is marked as the old one was, so that undoing the undo takes the same right.
pub async fn undo_context(work: &Work, entry: &AuditEntry, current: Option<&Record>) -> Result<Work> {
    let (view, entity, action) = (work.view(), entry.entity, opposite(entry, current.is_some()));
    view.need_scope(action)?;
    work.engine()
        .observers()
        .filter(|observer| observer.observes(entity))
        .try_for_each(|observer| observer.check_undo(work))?;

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
            let others: Vec<_> = entry.chosen().filter(|field| field.transitions.is_empty()).collect();
            let allowed =
                passes_rule(work, transition.map_or(&admin_only, |transition| &transition.undo), record, record)
                    .await?;
            if allowed && !others.is_empty() {
                authorize_update(work, record, &as_before(work, entry, current).await?, &others).await?;
            }
            (allowed, name.as_str())
        }
        (.., Some(record)) if visible_part(work, &view, record).await?.is_none() => {
            return Err(view.refusal("You may not undo this: it touched a record that you cannot see.".into()));
        }
        (.., Some(record)) if !holds(work, &view.rows(entity, action, Change::Possible), record).await? => {
            return Err(refusal_of(work, action, record));
        }
        _ => return Ok(work.with_origin(origin)),
    };
    if allowed {
        Ok(work.system().with_origin(origin))
    } else {
        Err(view.refusal(format!("You may not undo what was done by or to `{what}`.")))
    }
}

/// Makes the reverse write in its [context](undo_context), and gives the record as it last was.
pub async fn reverse_entry(work: &Work, entry: &AuditEntry, current: Option<Record>) -> Result<Record> {
    let (entity, action) = (entry.entity, opposite(entry, current.is_some()));
    let mut earlier = as_before(work, entry, current.as_ref()).await?;
    work.engine()
        .observers()
        .filter(|observer| observer.observes(entity))
        .try_for_each(|observer| observer.on_undo(work, current.as_ref(), &earlier))?;
    let record = current.unwrap_or_else(|| earlier.clone());
    let outcome = match action {
        Action::Delete => {
            let time = entry.binned_at.map_or_else(|| bin_time(work), Value::Timestamp);
            let seen = visible_part(work, &work.persons_view(), &record).await?;
            remove_record(work, &record, Some(time), seen).await.map(|()| record.clone())
        }
        Action::Restore => bring_back(work, &record).await,
        Action::Create => {
            if visible_part(work, &work.view(), &earlier).await?.is_none() {
                return Err(work
                    .view()
                    .refusal("You may not undo this: it touched a record that you cannot see.".into()));
            }
            authorize(work, action, &earlier).await?;
            let usual = |field: &Field| {
                field.fixed_default().and_then(|json| field.kind.parse(&json).ok()).unwrap_or(Value::Null)
            };
            let chosen: Vec<_> = entity.data_fields().filter(|field| *earlier.get(field) != usual(field)).collect();
            check_writable(work, &chosen, None, &earlier).await?;
            insert_or_explain(work, &mut earlier, false)
                .await
                .map(|()| journal_write(work, action, None, Some(&earlier), None))
                .map(|()| earlier)
        }
        _ => {
            earlier.filled = entry.filled();
            let written: Vec<_> = entry.chosen().collect();
            authorize_update(work, &record, &earlier, &written).await?;
            write_back(work, &record, earlier, written).await
        }
    };
    match outcome {
        Err(error) => Err(about_related(work, &record, error).await?),
        done => done,
    }
}

async fn write_back(work: &Work, old: &Record, mut new: Record, written: Vec<&'static Field>) -> Result<Record> {
    check_together(&new)?;
    if !new.is_deleted() {
        check_unique(work, Some(old), &new).await?;
    }
    update_row(work, old, &mut new).await?;
    journal_update(work, old, &new, written);
    Ok(new)
}

async fn as_before(work: &Work, entry: &AuditEntry, current: Option<&Record>) -> Result<Record> {
    record_before(work, entry, current).await?.map_err(|why| cannot(&why))
}

/// The record with the values that it had before the entry, where the reverse write needs them, or why it cannot
/// have them again.
pub async fn record_before(
    work: &Work,
    entry: &AuditEntry,
    current: Option<&Record>,
) -> Result<Result<Record, String>> {
    let entity = entry.entity;
    let mut record = current.cloned().unwrap_or_else(|| Record::empty(entity));
    if current.is_some() && entry.action != Verb::Update {
        return Ok(Ok(record));
    }
    let mut faults = FieldErrors::default();
    let mut before = entry.before.clone().unwrap_or_default();
    let spellings = before.remove(AuditEntry::SPELLINGS).unwrap_or_default();
    for field in entity.data_fields() {
        let fallback = || current.is_none().then(|| field.default.map(|default| default()).unwrap_or_default());
        let Some(value) = before.get(field.audit_name).cloned().or_else(fallback) else { continue };
        // What other programs have stored goes back as it was, whatever the declaration says.
        let value = match field.column.existing {
            Some(_) => faults.keep(field.name, field.recall(&value)),
            None => field.admit(value, &mut faults),
        };
        value.into_iter().for_each(|value| record.set(field, value));
        record.spellings.extend(spellings[field.audit_name].as_str().map(|spelling| (field.index, spelling.into())));
    }
    if current.is_none() {
        record.keep(entity.version(), Value::Int(entry.version + 1));
        record.keep(entity.created_at(), Value::Timestamp(entry.born_at));
        record.keep(entity.updated_at(), Value::Timestamp(work.now()));
        record.keep(entity.deleted_at(), entry.binned_at.map_or(Value::Null, Value::Timestamp));
    }
    let lost_field =
        current.is_some() && before.keys().any(|name| !entity.fields.iter().any(|field| field.audit_name == name));
    let why = match entry.secrets().next() {
        Some(_) => "needs a secret, and secrets are not recorded",
        None if lost_field || !faults.is_empty() => "had values that no longer fit its declaration",
        None => return Ok(Ok(record)),
    };
    let title = visible_part(work, &work.callers_view(), &record)
        .await?
        .map_or_else(|| "a record".to_owned(), |seen| seen.title());
    Ok(Err(format!("{title} {why}")))
}

//! Erases a record's values from all that Onefold keeps: the audit, files, runs, kept answers and copies.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::{Map, Value as Json};
use uuid::Uuid;

use crate::{
    engine::{AuditRow, Engine, Sources, Verb, Work, about, fetch_records, forget_answer, journal_purge},
    schema::{Entity, Field, Key, OnDelete, Record, Result, Value, limits},
    sql::{Cond, Select, lookup},
    store::{MetaRow, copies},
};

/// In `onefold_meta`, from a purge's commit until what lies outside the database is erased too.
const UNFINISHED: &str = "purge_unfinished";

/// Call before a purge reads anything. It waits for the calls that may copy a record's values, and they for it.
pub async fn begin_purge(work: &Work) -> Result<()> {
    if !work.view().is_admin() {
        return Err(work.view().refusal("Only an admin may purge.".into()));
    }
    work.db().lock_purges(true).await?;
    work.db().set_meta(UNFINISHED, &work.change_id().to_string()).await?;
    let engine = work.engine().clone();
    work.after_commit(async move { finish_purges(&engine).await });
    Ok(())
}

/// Erases what is kept of a record whose row is gone, and notes the purge.
pub async fn erase_record(work: &Work, record: &Record, seen_before: Option<Record>) -> Result<()> {
    let (db, holders) = (work.db(), Sources::take_holders(work.db(), record).await?);
    for holder in &holders {
        forget_answer(db, *holder).await?;
    }
    for observer in work.engine().observers() {
        observer.on_purge(work, record, &holders).await?;
    }
    let erased = [AuditRow::before.set(None), AuditRow::after.set(None), AuditRow::erased.set(true)];
    db.apply(AuditRow::TABLE.update(erased, [about(record.entity, &record.key())])).await?;
    journal_purge(work, record, seen_before);
    Ok(())
}

/// All that is left of a record whose row went earlier.
fn remnant(work: &Work, entity: &'static Entity, key: &Key) -> Record {
    let mut record = Record::empty(entity);
    entity.key_fields().zip(key).for_each(|(field, value)| record.set(field, value.clone()));
    record.keep(entity.created_at(), Value::Timestamp(work.now()));
    record
}

/// Purges what the audit still holds of a record whose row is gone. Gives `false` where that is not the case.
pub async fn purge_history(work: &Work, entity: &'static Entity, key: &Key) -> Result<bool> {
    if !fetch_records(work, &Select::keys(entity, Cond::key(entity, key))).await?.is_empty() {
        return Ok(false);
    }
    work.user()?.need_all_tenants()?;
    if work
        .db()
        .first(lookup(AuditRow::seq, [about(entity, key), AuditRow::erased.is_false()]).limit(1))
        .await?
        .is_none()
    {
        return Ok(false);
    }
    let record = remnant(work, entity, key);
    erase_record(work, &record, Some(record.clone())).await?;
    erase_former_children(work, [&record]).await.map(|()| true)
}

/// Erases the records that would have cascaded from these, had their rows not gone earlier.
pub async fn erase_former_children<'a>(work: &Work, parents: impl IntoIterator<Item = &'a Record>) -> Result<()> {
    let mut ids = HashMap::<_, (&Entity, HashSet<_>)>::new();
    for parent in parents {
        ids.entry(parent.entity.name).or_insert((parent.entity, HashSet::new())).1.insert(parent.id());
    }
    let mut generations: VecDeque<_> = ids.into_values().collect();
    while let Some((entity, ids)) = generations.pop_front() {
        let cascades = work
            .view()
            .registry
            .referrers(entity)
            .filter(|(hop, on_delete)| *on_delete == OnDelete::Cascade && hop.reversed().is_by_id());
        for hop in cascades.map(|(hop, _)| hop).collect::<Vec<_>>() {
            let children = former_records(work, hop.target, hop.there, &ids).await?;
            for child in &children {
                erase_record(&work.derived(), child, Some(child.clone())).await?;
            }
            generations.extend((!children.is_empty()).then(|| (hop.target, children.iter().map(Record::id).collect())));
        }
    }
    Ok(())
}

/// The records whose rows are gone, and that had one of these values in a field.
pub async fn former_records(
    work: &Work,
    entity: &'static Entity,
    field: &Field,
    values: &HashSet<String>,
) -> Result<Vec<Record>> {
    let (caller, mut gone) = (work.user()?, HashMap::new());
    let child = |(key, tenant, before): (String, Option<Uuid>, Option<String>)| {
        let (key, before): (Vec<Json>, Map<String, Json>) =
            (serde_json::from_str(&key)?, serde_json::from_str(before.as_deref().unwrap_or("{}"))?);
        let held = before.get(field.audit_name).and_then(|value| field.recall(value).ok());
        if !held.is_some_and(|held| !held.is_null() && values.contains(&field.kind.to_text(&held))) {
            return Ok(());
        } else if tenant.is_some_and(|tenant| !caller.reaches(tenant)) {
            caller.need_all_tenants()?;
        }
        let key: Option<Key> = entity.key_fields().zip(&key).map(|(field, part)| field.recall(part).ok()).collect();
        gone.extend(key.map(|key| (entity.format_id(&key), key)));
        Ok(())
    };
    let deletes =
        [AuditRow::entity.eq(entity.audit_name), AuditRow::action.is(Verb::Delete), AuditRow::erased.is_false()];
    work.db().each(lookup((AuditRow::record_key, AuditRow::tenant_id, AuditRow::before), deletes), child).await?;
    for batch in gone.values().cloned().collect::<Vec<_>>().chunks(limits::PAGE) {
        for present in fetch_records(work, &Select::keys(entity, Cond::keys(entity, batch))).await? {
            gone.remove(&present.id());
        }
    }
    Ok(gone.values().map(|key| remnant(work, entity, key)).collect())
}

/// Erases what lies outside the database. Upkeep calls it too, for a purge whose process died after the commit.
pub async fn finish_purges(engine: &Engine) -> Result<()> {
    let Some(last) = engine.store.reader().meta(UNFINISHED).await? else { return Ok(()) };
    copies::remove_all(&engine.store)?;
    for observer in engine.observers() {
        observer.after_purge(engine).await?;
    }
    if engine.store.wipe(false).await? {
        engine.store.apply(MetaRow::TABLE.delete([MetaRow::name.eq(UNFINISHED), MetaRow::value.eq(last)])).await?;
    }
    Ok(())
}

//! Makes an event of an audit entry, with only what the subscriber may read: of the record as it was, and as it is.

use sea_orm::sea_query::{ExprTrait, Order};
use serde_json::{Map, Value as Json, json};

use super::subscription::EventAction;
use crate::{
    engine::{
        AuditEntry, AuditRow, Verb, Work, about, bare_entries, entry_numbered, fetch_records, holds, touching,
        visible_part,
    },
    schema::{Field, Kind, Record, Result, Value, members_of},
    sql::{Cond, Select, Sql},
};

fn take_values<'a>(record: &mut Record, side: &Option<Map<String, Json>>, fields: impl IntoIterator<Item = &'a Field>) {
    for field in fields {
        let value = side.as_ref().and_then(|side| field.recall(side.get(field.audit_name)?).ok());
        value.into_iter().for_each(|value| record.set(field, value));
    }
}

/// The record as the entry left it, or as it was deleted.
async fn record_of(work: &Work, entry: &AuditEntry, current: Option<&Record>) -> Result<Record> {
    let entity = entry.entity;
    let mut record = current.cloned().unwrap_or_else(|| Record::empty(entity));
    // An update has only what it changed. Any other value is the one that the next write of it replaced.
    let is_stale = entry.action == Verb::Update && current.is_none_or(|current| current.version() != entry.version);
    let mut open: Vec<_> =
        entity.data_fields().filter(|field| is_stale && !field.is_secret() && !entry.touched(field)).collect();
    while !open.is_empty() {
        let later = AuditRow::seq.gt(entry.seq).and(AuditRow::action.is_in([Verb::Update, Verb::Delete]));
        let replacing =
            Sql::any(open.iter().map(|field| touching(field)).chain([AuditRow::action.eq(Verb::Delete)]).collect());
        let Some(next) =
            bare_entries(work, about(entity, &entry.key).and(later).and(replacing), Order::Asc, 1).await?.pop()
        else {
            break;
        };
        let next = entry_numbered(work, next.seq).await?;
        let replaced: Vec<_> =
            open.extract_if(.., |field| next.action == Verb::Delete || next.touched(field)).collect();
        if replaced.is_empty() {
            break;
        }
        take_values(&mut record, &next.before, replaced);
    }
    take_values(
        &mut record,
        if entry.action == Verb::Delete { &entry.before } else { &entry.after },
        entity.data_fields(),
    );
    entity.key_fields().zip(&entry.key).for_each(|(field, part)| record.set(field, part.clone()));
    record.keep(entity.tenant_field(), entry.tenant_id.map_or(Value::Null, Value::Uuid));
    record.keep(entity.version(), Value::Int(entry.version));
    record.keep(entity.created_at(), Value::Timestamp(entry.born_at));
    record.keep(entity.updated_at(), Value::Timestamp(entry.at));
    record.keep(entity.deleted_at(), Value::Null);
    Ok(record)
}

/// `None` where the subscriber is not to know of it, or it fails their filter.
///
/// A rule or a filter may find nothing to go by in a record that is gone. An endpoint that `knows` it gets just its id.
#[onefold_macros::boxed]
pub async fn event_of(work: &Work, seq: i64, filter: Option<&Json>, knows: bool) -> Result<Option<Json>> {
    let Some(entry) = bare_entries(work, AuditRow::seq.eq(seq), Order::Asc, 1).await?.pop() else { return Ok(None) };
    let Some(action) = EventAction::of(&entry).filter(|_| !entry.erased || entry.action == Verb::Purge) else {
        return Ok(None);
    };
    let (entry, entity) = (entry_numbered(work, seq).await?, entry.entity);
    let values = values_of(work, &entry, filter).await?;
    let Some(values) = values.or_else(|| (knows && action == EventAction::Delete).then(Map::new)) else {
        return Ok(None);
    };
    let mut data = members_of(
        json!({"entity": entity.name, "id": entity.format_id(&entry.key), "action": action, "change_id": entry.change_id}),
    );
    data.extend(if entry.action == Verb::Purge { members_of(json!({"purged": true})) } else { values });
    let timestamp = Kind::Timestamp.to_json(&Value::Timestamp(entry.at));
    Ok(Some(json!({"type": format!("{}.{action}", entity.name), "timestamp": timestamp, "data": data})))
}

async fn values_of(work: &Work, entry: &AuditEntry, filter: Option<&Json>) -> Result<Option<Map<String, Json>>> {
    let (entity, view) = (entry.entity, work.view());
    let current = fetch_records(work, &Select::whole(entity, Cond::key(entity, &entry.key))).await?.pop();
    let current = current.filter(|current| current.born_at() == entry.born_at && entry.action != Verb::Purge);
    let record = record_of(work, entry, current.as_ref()).await?;
    let Some(mut seen) = visible_part(work, &view, &record).await? else { return Ok(None) };
    if let Some(current) = &current {
        let Some(now) = visible_part(work, &view, current).await? else { return Ok(None) };
        seen = seen.only(|field| now.cell(field).is_some());
    }
    if !holds(work, &view.filter(entity, filter)?.cond, &record).await? {
        return Ok(None);
    }
    let mut data = json!({"record": seen.to_json()});
    if entry.action == Verb::Update {
        let changed: Vec<_> =
            entity.data_fields().filter(|field| entry.touched(field) && seen.cell(field).is_some()).collect();
        if changed.is_empty() {
            return Ok(None);
        }
        let mut before = record.clone();
        take_values(&mut before, &entry.before, changed.iter().copied());
        let before = visible_part(work, &view, &before).await?;
        let is_changed = |field: &Field| changed.iter().any(|each| each.index == field.index);
        data["before"] = before.map(|before| before.json_of(is_changed)).unwrap_or_default().into();
    }
    Ok(Some(members_of(data)))
}

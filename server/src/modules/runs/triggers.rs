//! Starts a run for each write that a trigger is about, and hands that write to its handler.

use serde_json::{Value as Json, json};

use super::{
    automatic::{Start, start_run},
    run::Run,
};
use crate::{
    engine::{Entity, Sources, Surface, Work, Write, entity_of, from_record, holds, mask_fields},
    schema::{Action, Error, Record, Result},
    sql::Change,
};

/// What happens to a record in the bin is none.
fn action_of(old: Option<&Record>, new: Option<&Record>) -> Option<Action> {
    match (old.map(Record::is_deleted), new.map(Record::is_deleted)) {
        (None, Some(false)) => Some(Action::Create),
        (Some(false), Some(false)) => Some(Action::Update),
        (Some(false), _) => Some(Action::Delete),
        (Some(true), Some(false)) => Some(Action::Restore),
        _ => None,
    }
}

/// By the names that outlive a rename.
fn stored(record: Option<&Record>) -> Json {
    let values = |record: &Record| {
        let fields = record.entity.fields.iter().filter(|field| !field.is_secret());
        fields.map(|field| (field.audit_name, field.kind.to_json(record.get(field)))).collect()
    };
    record.map(values).unwrap_or_default()
}

pub async fn fire_triggers(work: &Work, old: Option<&Record>, new: Option<&Record>) -> Result<()> {
    let Some(action) = action_of(old, new).filter(|_| !work.is_rehearsal()) else { return Ok(()) };
    let new = new.filter(|_| action != Action::Delete);
    let Some(record) = new.or(old) else { return Ok(()) };
    for (operation, automation) in work.engine().registry.automations() {
        let Some(trigger) = &automation.trigger else { continue };
        if trigger.entity != record.entity.name || !trigger.actions.contains(&action) {
            continue;
        } else if let Some(when) = &trigger.when
            && !holds(work, &work.view().meeting(record.entity, when, Change::Actual { old, new: record }), record)
                .await?
        {
            continue;
        }
        let shown = json!({"entity": trigger.entity, "id": record.id(), "action": action.name()});
        let arguments = json!({"action": action.name(), "old": stored(old), "new": stored(new)});
        let start = Start::by_change(work, Surface::Trigger, operation, [arguments, shown]);
        let id = start_run(work, Start { tenant: record.tenant(), ..start }).await?;
        Sources::of(record).store(work.db(), id).await?;
    }
    Ok(())
}

async fn side<E: Entity>(work: &Work, stored: &Json) -> Result<Option<E>> {
    if stored.is_null() {
        return Ok(None);
    }
    let mut record = Record::empty(entity_of::<E>(work)?);
    for field in record.entity.fields.iter().filter(|field| !field.is_secret()) {
        // A migration may have added it while the run waited.
        let value =
            stored.get(field.audit_name).cloned().or_else(|| field.backfill.or(field.default).map(|make| make()));
        record.set(field, field.recall(&value.unwrap_or_default()).map_err(Error::internal)?);
    }
    from_record(mask_fields(work, &work.view(), &record).await?).map(Some)
}

/// What a trigger's handler gets of the arguments of its run.
pub async fn triggering_write<E: Entity>(run: &Run, arguments: Json) -> Result<Write<E>> {
    let work = &run.engine.reader(&run.requester().await?, run.claim.operation.name).in_code();
    let action = Action::ALL.into_iter().find(|action| arguments["action"] == action.name());
    let action = action.ok_or_else(|| Error::conflict("This run was queued before its operation had a trigger."))?;
    Ok(Write { action, old: side(work, &arguments["old"]).await?, new: side(work, &arguments["new"]).await? })
}

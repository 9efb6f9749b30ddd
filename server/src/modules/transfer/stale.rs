//! Keeps a row that was exported earlier from overwriting what has been done to its record since.

use serde_json::{Map, Value as Json};

use crate::{
    engine::{AuditRow, Verb, Work, about, would_change},
    schema::{Code, CoreTool, Entity, Error, Field, Record, Result, Value},
    sql::lookup,
};

/// What a row says of the state that its record was in: its version, or else the time of its last change.
pub struct Exported(Option<(&'static Field, Value)>);

impl Exported {
    pub fn of(entity: &'static Entity, data: &Map<String, Json>) -> Self {
        let given = |field: &'static Field| Some((field, field.kind.parse_present(data.get(field.name)?).ok()?));
        Self(entity.version().and_then(given).or_else(|| entity.updated_at().and_then(given)))
    }
}

/// Takes the record that the row matches. A stale row that would change nothing passes.
pub async fn check_not_stale(
    work: &Work,
    exported: Exported,
    entity: &'static Entity,
    data: &Map<String, Json>,
    old: Option<&Record>,
) -> Result<()> {
    let Some((field, then)) = exported.0 else { return Ok(()) };
    let what = match old {
        Some(old) if *old.get(field) != then && would_change(work, old, data).await? => {
            format!("{} has changed", old.title())
        }
        None if was_deleted(work, entity, data).await? => format!("This {} has been deleted", entity.name),
        _ => return Ok(()),
    };
    let cure = "Export it again, or leave the row out. To write it all the same, clear its version and updated_at";
    Err(Error::new(Code::StaleVersion, format!("{what} since this row was exported. {cure}.")))
}

async fn was_deleted(work: &Work, entity: &'static Entity, data: &Map<String, Json>) -> Result<bool> {
    let key: Option<Vec<_>> =
        entity.key_fields().map(|field| field.kind.parse_present(data.get(field.name)?).ok()).collect();
    // Only those who may read every record may learn that one was there.
    let Some(key) = key.filter(|_| work.view().readable(entity).is(true)) else { return Ok(false) };
    let last = work
        .db()
        .first(
            lookup((AuditRow::action, AuditRow::operation), [about(entity, &key)]).descending(AuditRow::seq).limit(1),
        )
        .await?;
    // An import that was undone may be made again.
    Ok(last.is_some_and(|(action, operation)| {
        matches!(action, Verb::Delete | Verb::Purge) && operation != CoreTool::UndoChanges.as_str()
    }))
}

//! Keeps a row that was exported earlier from overwriting what has been done to its record since.

use serde_json::{Map, Value as Json};

use crate::{
    Code, Cx, Error, Result,
    engine::key_text,
    registry::{Entity, Field, Record},
    value::Value,
};

/// What a row says of the state that its record was in: its version, or else the time of its last change.
pub struct Exported(Option<(&'static Field, Value)>);

impl Exported {
    pub fn of(entity: &'static Entity, data: &Map<String, Json>) -> Self {
        let given = |field: &'static Field| Some((field, field.kind.parse_present(data.get(field.name)?).ok()?));
        Self(given(entity.version()).or_else(|| given(entity.updated_at())))
    }
}

impl Cx {
    /// Takes the record that the row matches. A stale row that would change nothing passes.
    pub(super) async fn check_not_stale(
        &self,
        exported: Exported,
        entity: &'static Entity,
        data: &Map<String, Json>,
        old: Option<&Record>,
    ) -> Result<()> {
        let Some((field, then)) = exported.0 else { return Ok(()) };
        let what = match old {
            Some(old) if *old.get(field) != then && self.would_change(old, data).await? => {
                format!("{} has changed", old.title())
            }
            None if self.was_deleted(entity, data).await? => format!("This {} has been deleted", entity.name),
            _ => return Ok(()),
        };
        let cure = "Export it again, or leave the row out. To write it all the same, clear its version and updated_at";
        Err(Error::new(Code::StaleVersion, format!("{what} since this row was exported. {cure}.")))
    }

    async fn was_deleted(&self, entity: &'static Entity, data: &Map<String, Json>) -> Result<bool> {
        let key: Option<Vec<_>> =
            entity.key_fields().map(|field| field.kind.parse_present(data.get(field.name)?).ok()).collect();
        // Only those who may read every record may learn that one was there.
        let Some(key) = key.filter(|_| self.view().readable(entity).is(true)) else { return Ok(false) };
        let last = "SELECT action, operation FROM onefold_audit WHERE entity = $1 AND record_key = $2 ORDER BY seq DESC LIMIT 1";
        let last: Option<(String, String)> =
            self.db().one(last, vec![entity.lineage.into(), key_text(entity, &key).into()]).await?;
        // An import that was undone may be made again.
        Ok(last.is_some_and(|(action, operation)| {
            matches!(action.as_str(), "delete" | "purge") && operation != "undo_changes"
        }))
    }
}

//! Keeps each file's row in step with the record that holds it, in the write's own transaction.

use chrono::{TimeDelta, Utc};
use onefold_macros::boxed;
use sea_orm::sea_query::{Expr, ExprTrait};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::{
    storage::Storage,
    table::{FileRow, expires_unless_used, find_files, withdraw_files},
    upkeep::remove_expired_files,
};
use crate::{
    engine::{Engine, Observer, Work, key_text},
    schema::{
        Entity, Error, Field, FieldErrors, FieldType, File, FileLimits, Kind, Limits, Operation, Record, Result,
        Timestamp, Value, limits, marked,
    },
    store::Session,
};

/// How long the file in a run's arguments waits for that run.
const AWAITS_RUN: TimeDelta = TimeDelta::days(7);

/// The caller's own upload that no record has taken, or why there is none that fits.
async fn uploaded(work: &Work, id: Uuid, limits: &Limits) -> Result<Result<File, String>> {
    let own = work.caller().map_or(FileRow::user_id.is_null(), |caller| FileRow::user_id.eq(caller.id));
    let Some(file) =
        find_files(work.db(), available(id).into_iter().chain([own, FileRow::entity.is_null()])).await?.pop()
    else {
        return Ok(Err(
            "Is not the handle of a file that you uploaded in the last day, and no record has taken.".into()
        ));
    };
    let admission = FileLimits::of(limits);
    Ok(admission.check_size(file.size).and(admission.check_type(&file.content_type)).map(|()| file))
}

fn available(id: Uuid) -> [Expr; 4] {
    [FileRow::id.eq(id), FileRow::ready.expr(), FileRow::run_id.is_null(), FileRow::expires_at.gt(Utc::now())]
}

fn is_file(field: &Field) -> bool {
    matches!(field.kind, Kind::File)
}

impl Observer for Storage {
    fn observes(&self, entity: &Entity) -> bool {
        entity.fields.iter().any(is_file)
    }

    /// Replaces handles by their files.
    #[boxed]
    async fn on_arguments(&self, work: &Work, operation: &Operation, arguments: &mut Json) -> Result<()> {
        let mut faults = FieldErrors::default();
        for place in if operation.takes_files { marked(&operation.input, arguments, File::KEYWORD) } else { Vec::new() }
        {
            let id = place.value.as_str().and_then(|handle| handle.parse().ok()).unwrap_or_default();
            *place.value = json!(faults.keep(&place.path, uploaded(work, id, &Limits::of(place.schema)).await?));
            if operation.is_background() {
                let kept = [FileRow::used.set(true), FileRow::expires_at.set(work.now() + AWAITS_RUN)];
                work.db().apply(FileRow::TABLE.update(kept, [FileRow::id.eq(id), FileRow::entity.is_null()])).await?;
            }
        }
        faults.finish()
    }

    #[boxed]
    async fn on_values(
        &self,
        work: &Work,
        values: &mut [(&'static Field, Value)],
        seen: Option<&Record>,
        faults: &mut FieldErrors,
    ) -> Result<()> {
        for (field, value) in values {
            let Some(File { id, .. }) = File::of(value).filter(|_| is_file(field)) else { continue };
            let file = match seen.and_then(|seen| File::of(seen.get(field))).filter(|held| held.id == id) {
                Some(held) => Some(held),
                None => faults.keep(field.name, uploaded(work, id, &field.limits).await?),
            };
            *value = file.into_value();
        }
        Ok(())
    }

    /// Takes the files that a record has gained, and lets go of those that it has lost.
    #[boxed]
    async fn on_write(&self, work: &Work, old: Option<&Record>, new: Option<&Record>) -> Result<()> {
        let Some(record) = new.or(old) else { return Ok(()) };
        for field in &record.entity.fields {
            let [lost, gained] = [old, new].map(|side| Some(File::of(side.filter(|_| is_file(field))?.get(field))?.id));
            if let Some(id) = lost.filter(|_| lost != gained) {
                work.db().apply(FileRow::TABLE.update([expires_unless_used()], [FileRow::id.eq(id)])).await?;
            }
            let Some(id) = gained.filter(|_| lost != gained) else { continue };
            let (entity, name, key) = (
                record.entity.audit_name.to_owned(),
                field.audit_name.to_owned(),
                key_text(record.entity, &record.key()),
            );
            // An undo takes back what the same field of the same record gave up.
            let was_its_own =
                FileRow::entity.eq(&entity).and(FileRow::field.eq(&name)).and(FileRow::record_key.eq(&key));
            let held = [
                FileRow::entity.set(entity),
                FileRow::field.set(name),
                FileRow::record_key.set(key),
                FileRow::used.set(true),
                FileRow::expires_at.set(None),
            ];
            let free = available(id).into_iter().chain([FileRow::entity.is_null().or(was_its_own)]);
            if work.db().apply(FileRow::TABLE.update(held, free)).await? == 0 {
                return Err(Error::conflict(format!(
                    "Its {} needs a file that is gone, or is in use elsewhere.",
                    field.name
                )));
            }
        }
        Ok(())
    }

    #[boxed]
    async fn on_purge(&self, work: &Work, record: &Record, _: &[Uuid]) -> Result<()> {
        let its_own = [
            FileRow::entity.eq(record.entity.audit_name),
            FileRow::record_key.eq(key_text(record.entity, &record.key())),
        ];
        work.db().apply(withdraw_files(its_own)).await.map(drop)
    }

    #[boxed]
    async fn after_purge(&self, engine: &Engine) -> Result<()> {
        remove_expired_files(engine).await
    }
}

/// Lets a user's uploads that nothing holds wait for a proposal.
pub async fn keep_uploads(db: &Session, user_id: Uuid, ids: &[Uuid], until: Timestamp) -> Result<()> {
    for ids in ids.chunks(limits::PAGE) {
        let loose = [
            FileRow::id.is_in(ids.iter().copied()),
            FileRow::user_id.eq(user_id),
            FileRow::ready.expr(),
            FileRow::entity.is_null(),
        ];
        db.apply(FileRow::TABLE.update([FileRow::used.set(true), FileRow::expires_at.set(until)], loose)).await?;
    }
    Ok(())
}

pub async fn withdraw_file(db: &Session, id: Uuid) -> Result<()> {
    db.apply(withdraw_files([FileRow::id.eq(id)])).await.map(drop)
}

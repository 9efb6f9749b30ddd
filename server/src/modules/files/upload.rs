//! Takes a file in, for a field or for an operation.

use chrono::Utc;
use onefold_macros::boxed;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;

use super::{
    storage::{Storage, storage_failure},
    stream::FileStream,
    table::{FileRow, expires_unless_used, new_row},
    upkeep::discard_file,
};
use crate::{
    engine::{Deleted, Engine, Requester, Work, read_one},
    schema::{
        Action, Code, CoreTool, Entity, Error, Field, File, FileLimits, Kind, Limits, Result, Scope, limits,
        marked_schemas, members_of, spelling,
    },
    sql::Selection,
};

/// What an upload is for.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UploadTarget {
    /// A file field: of the record with this id, or of one that the caller is going to write.
    Field {
        entity: String,
        field: String,
        id: Option<String>,
    },
    Operation(String),
}

fn file_field(known: Vec<&'static Field>, name: &str) -> Result<&'static Field> {
    let files: Vec<_> = known.into_iter().filter(|field| matches!(field.kind, Kind::File)).collect();
    let names: Vec<_> = files.iter().map(|field| field.name).collect();
    let found = files.into_iter().find(|field| field.answers_to(name));
    found.ok_or_else(|| Error::field("field", spelling::unknown("file field", name, &names)))
}

async fn field_of(work: &Work, entity: &'static Entity, id: &str, field: &str) -> Result<Json> {
    let key = entity.parse_id(id).map_err(|why| Error::field("id", why))?;
    let mut record = read_one(work, &Selection::everything(entity), &key, Deleted::Exclude).await?;
    Ok(record.shift_remove(field).unwrap_or_default())
}

/// The file in a field of a record, under the rules of both.
pub async fn file_in(work: &Work, entity: &str, id: &str, field: &str) -> Result<File> {
    let entity = work.view().readable_entity(entity)?;
    let field = file_field(work.view().readable_fields(entity), field)?;
    let file = serde_json::from_value(field_of(work, entity, id, field.name).await?);
    file.map_err(|_| Error::not_found(format!("This {} has no file in {}.", entity.name, field.name)))
}

/// What the target takes, if the caller may upload for it. The write that uses the file is checked in full.
pub async fn limits_for(work: &Work, target: &UploadTarget) -> Result<FileLimits> {
    let (view, user) = (work.view(), work.user()?);
    match target {
        UploadTarget::Field { entity, field, id } => {
            user.need(Scope::Write)?;
            let entity = view.entity(entity)?;
            let field = file_field(view.known_fields(entity), field)?;
            let is_open = |action| view.writes(entity, field, action);
            if !(is_open(Action::Update) || (id.is_none() && is_open(Action::Create))) {
                return Err(Error::forbidden(format!("You may not write {}.{}.", entity.name, field.name)));
            } else if let Some(id) = id {
                field_of(work, entity, id, field.name).await?;
            }
            Ok(FileLimits::of(&field.limits))
        }
        UploadTarget::Operation(name) => {
            let takers = view.operations().into_iter().filter(|operation| operation.takes_files);
            let takers: Vec<_> = takers.collect();
            let names: Vec<_> = takers.iter().map(|operation| operation.name).collect();
            let unknown = || Error::field("operation", spelling::unknown("operation that takes a file", name, &names));
            let operation = takers.iter().find(|operation| operation.name == name).ok_or_else(unknown)?;
            // The argument is not known yet, so any of them may be meant.
            let each = marked_schemas(&operation.input, File::KEYWORD).into_iter();
            let widest = each.map(|schema| FileLimits::of(&Limits::of(schema))).reduce(|a, b| FileLimits {
                max_bytes: a.max_bytes.max(b.max_bytes),
                accept: if a.accept.is_empty() || b.accept.is_empty() {
                    Vec::new()
                } else {
                    [a.accept, b.accept].concat()
                },
            });
            widest.ok_or_else(unknown)
        }
    }
}

/// Stores a file that nothing holds yet. Its row comes first, so that upkeep finds what a crash leaves.
pub async fn store_loose_file(engine: &Engine, id: Uuid, user_id: Option<Uuid>, incoming: FileStream) -> Result<File> {
    let FileStream { name, content_type, chunks, .. } = incoming;
    let mut file = File { id, name, size: 0, content_type };
    // A link is tried again under the same handle, whose row stays where the storage was out of reach.
    let again = [FileRow::name.set(&file.name), FileRow::content_type.set(&file.content_type), expires_unless_used()];
    if engine
        .store
        .apply(new_row(&file, user_id, false).or_update(FileRow::id, again, [FileRow::ready.is_false()]))
        .await?
        == 0
    {
        return Err(Error::conflict("This link's file has been uploaded already."));
    }
    let stored = async {
        file.size = engine.module::<Storage>()?.put(id, chunks).await?;
        let ready = [FileRow::ready.set(true), FileRow::size.set(file.size.cast_signed()), expires_unless_used()];
        match engine.store.apply(FileRow::TABLE.update(ready, [FileRow::id.eq(id)])).await? {
            0 => Err(storage_failure("upkeep removed the file during its upload")),
            _ => Ok(()),
        }
    };
    match stored.await {
        Ok(()) => Ok(file),
        Err(error) => discard_file(engine, id).await.and(Err(error.clone())).map_err(|_| error),
    }
}

/// Gives the file, or where the target names a record, that record with the file in it.
#[boxed]
pub async fn upload_file(
    engine: &Engine,
    requester: &Requester,
    target: &UploadTarget,
    handle: Uuid,
    incoming: FileStream,
    mut controls: Map<String, Json>,
) -> Result<Map<String, Json>> {
    let work = engine.reader(requester, "upload");
    let (incoming, user_id) = (incoming.admitted(limits_for(&work, target).await?)?, work.user()?.id);
    let waiting = [FileRow::user_id.eq(user_id), FileRow::used.is_false(), FileRow::expires_at.gt(Utc::now())];
    if work.db().first(FileRow::TABLE.count(waiting)).await? >= Some(limits::UNUSED_FILES) {
        let detail =
            format!("You have {} uploads that are not used yet. They expire after a day.", limits::UNUSED_FILES);
        return Err(Error::new(Code::RateLimited, detail));
    }
    let file = store_loose_file(engine, handle, Some(user_id), incoming).await?;
    let UploadTarget::Field { entity, field, id: Some(id) } = target else {
        return match engine.check_access(work.caller()).await {
            Ok(()) => Ok(members_of(json!(file))),
            Err(error) => discard_file(engine, handle).await.and(Err(error)),
        };
    };
    controls.extend(members_of(json!({"entity": entity, "id": id, "data": {field: file.id}})));
    let written = engine.call(requester, engine.tool(requester, CoreTool::UpdateRecord.as_str())?, controls).await;
    // Unless the write took it.
    discard_file(engine, handle).await.and(written)
}

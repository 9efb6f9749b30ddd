//! Takes a file in, for a field or for an operation.

use chrono::Utc;
use futures_util::{StreamExt, future::ready};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;

use super::{Chunks, LOOSE_FOR};
use crate::{
    Code, Cx, Error, File, Result,
    caller::Scope,
    engine::{Deleted, Engine, Visitor},
    limits,
    query::Selection,
    registry::{Action, Entity, Field},
    spelling,
    value::{Admission, Kind, Limits, marked_schemas},
};

/// A file on its way in.
pub struct Incoming {
    pub name: String,
    pub content_type: String,
    /// The size that the sender announced.
    pub size: Option<u64>,
    pub chunks: Chunks,
}

impl Incoming {
    /// Cleans the name, and takes the type from it where none was given. curl gives a form's type to any body.
    pub fn new(name: &str, content_type: Option<&str>, size: Option<u64>, chunks: Chunks) -> Self {
        let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let name = name.rsplit(['/', '\\']).next().unwrap_or_default().replace(is_unsafe, "");
        let name = name.trim().chars().rev().take(200).collect::<Vec<_>>().into_iter().rev().collect::<String>();
        let name = if name.trim_matches('.').is_empty() { "file".to_owned() } else { name };
        let given =
            content_type.filter(|text| text.len() <= 200).and_then(|text| text.parse::<mime_guess::Mime>().ok());
        let is_telling =
            |given: &mime_guess::Mime| !["octet-stream", "x-www-form-urlencoded"].contains(&given.subtype().as_str());
        let kind = given.filter(is_telling).unwrap_or_else(|| mime_guess::from_path(&name).first_or_octet_stream());
        Self { name, content_type: kind.essence_str().to_owned(), size, chunks }
    }

    /// Refuses a file by what is announced, and makes its bytes fail as they pass the limit.
    pub fn admitted(self, admission: Admission) -> Result<Self> {
        admission.check_type(&self.content_type).map_err(Error::invalid)?;
        let within = move |size| admission.check_size(size).map_err(|why| Error::new(Code::TooLarge, why));
        within(self.size.unwrap_or_default())?;
        let counted = self.chunks.scan(0, move |size, chunk| {
            *size += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            ready(Some(within(*size).and(chunk)))
        });
        Ok(Self { chunks: counted.boxed(), ..self })
    }
}

/// What an upload is for.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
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

impl Cx {
    async fn field_of(&self, entity: &'static Entity, id: &str, field: &str) -> Result<Json> {
        let key = entity.parse_id(id).map_err(|why| Error::field("id", why))?;
        let mut record = self.read_one(&Selection::everything(entity), &key, Deleted::Exclude).await?;
        Ok(record.shift_remove(field).unwrap_or_default())
    }

    /// The file in a field of a record, under the rules of both.
    pub(crate) async fn file_in(&self, entity: &str, id: &str, field: &str) -> Result<File> {
        let entity = self.view().readable_entity(entity)?;
        let field = file_field(self.view().readable_fields(entity), field)?;
        let file = serde_json::from_value(self.field_of(entity, id, field.name).await?);
        file.map_err(|_| Error::not_found(format!("This {} has no file in {}.", entity.name, field.name)))
    }

    /// What the target takes, if the caller may upload for it. The write that uses the file is checked in full.
    pub(crate) async fn admission_for(&self, target: &Target) -> Result<Admission> {
        let (view, user) = (self.view(), self.user()?);
        match target {
            Target::Field { entity, field, id } => {
                user.need(Scope::Write)?;
                let entity = view.entity(entity)?;
                let field = file_field(view.known_fields(entity), field)?;
                let is_open = |action| view.writes(entity, field, action);
                if !(is_open(Action::Update) || (id.is_none() && is_open(Action::Create))) {
                    return Err(Error::forbidden(format!("You may not write {}.{}.", entity.name, field.name)));
                } else if let Some(id) = id {
                    self.field_of(entity, id, field.name).await?;
                }
                Ok(Admission::of(&field.limits))
            }
            Target::Operation(name) => {
                let takers = view.operations().into_iter().filter(|operation| operation.takes_files);
                let takers: Vec<_> = takers.collect();
                let names: Vec<_> = takers.iter().map(|operation| operation.name).collect();
                let unknown =
                    || Error::field("operation", spelling::unknown("operation that takes a file", name, &names));
                let operation = takers.iter().find(|operation| operation.name == name).ok_or_else(unknown)?;
                // The argument is not known yet, so any of them may be meant.
                let each = marked_schemas(&operation.input, File::KEYWORD).into_iter();
                let widest = each.map(|schema| Admission::of(&Limits::of(schema))).reduce(|a, b| Admission {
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
}

pub(super) const INSERT: &str = "INSERT INTO onefold_files (id, user_id, name, size, content_type, ready, expires_at) \
    VALUES ($1, $2, $3, $4, $5, $6, $7)";

pub(super) fn row(file: &File, user_id: Option<Uuid>, ready: bool) -> Vec<sea_orm::Value> {
    let File { id, name, size, content_type } = file.clone();
    let expiry = Utc::now() + LOOSE_FOR;
    vec![
        id.into(),
        user_id.into(),
        name.into(),
        size.cast_signed().into(),
        content_type.into(),
        ready.into(),
        expiry.into(),
    ]
}

impl Engine {
    /// Stores a file that nothing holds yet. Its row comes first, so that upkeep finds what a crash leaves.
    pub(crate) async fn store_file(&self, id: Uuid, user_id: Option<Uuid>, incoming: Incoming) -> Result<File> {
        let Incoming { name, content_type, chunks, .. } = incoming;
        let mut file = File { id, name, size: 0, content_type };
        // A link is tried again under the same handle, whose row stays where the storage was out of reach.
        let again = "ON CONFLICT (id) DO UPDATE SET name = $3, content_type = $5, expires_at = $7 WHERE NOT onefold_files.ready";
        if self.store.write(&format!("{INSERT} {again}"), row(&file, user_id, false)).await? == 0 {
            return Err(Error::conflict("This link's file has been uploaded already."));
        }
        let stored = async {
            file.size = self.site.shelf.put(id, chunks).await?;
            let ready = "UPDATE onefold_files SET ready = TRUE, size = $2, expires_at = $3 WHERE id = $1";
            let values = vec![id.into(), file.size.cast_signed().into(), (Utc::now() + LOOSE_FOR).into()];
            match self.store.write(ready, values).await? {
                0 => Err(super::storage_failure("upkeep removed the file during its upload")),
                _ => Ok(()),
            }
        };
        match stored.await {
            Ok(()) => Ok(file),
            Err(error) => self.discard_file(id).await.and(Err(error.clone())).map_err(|_| error),
        }
    }

    /// Gives the file, or where the target names a record, that record with the file in it.
    pub(crate) async fn upload(
        &self,
        visitor: &Visitor,
        target: &Target,
        handle: Uuid,
        incoming: Incoming,
        mut controls: Map<String, Json>,
    ) -> Result<Map<String, Json>> {
        let cx = self.reading(visitor, "upload");
        let (incoming, user_id) = (incoming.admitted(cx.admission_for(target).await?)?, cx.user()?.id);
        let waiting = "SELECT count(*) FROM onefold_files WHERE user_id = $1 AND NOT used AND expires_at > $2";
        if cx.db().one::<i64>(waiting, vec![user_id.into(), Utc::now().into()]).await? >= Some(limits::UNUSED_FILES) {
            let detail =
                format!("You have {} uploads that are not used yet. They lapse after a day.", limits::UNUSED_FILES);
            return Err(Error::new(Code::RateLimited, detail));
        }
        let file = self.store_file(handle, Some(user_id), incoming).await?;
        let Target::Field { entity, field, id: Some(id) } = target else {
            return match self.check_access(cx.caller()).await {
                Ok(()) => Ok(crate::object(json!(file))),
                Err(error) => self.discard_file(handle).await.and(Err(error)),
            };
        };
        controls.extend(crate::object(json!({"entity": entity, "id": id, "data": {field: file.id}})));
        let written = self.call(visitor, self.tool(visitor, "update_record")?, controls).await;
        // Unless the write took it.
        self.discard_file(handle).await.and(written)
    }
}

//! Keeps each file's row in step with the record that holds it, in the write's own transaction.

use std::{io, pin::Pin};

use chrono::{TimeDelta, Utc};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value as Json, json};
use tokio::io::{AsyncBufRead, AsyncRead};
use tokio_util::io::{ReaderStream, StreamReader};
use uuid::Uuid;

use super::{Chunks, Incoming, LOOSE_FOR, upload};
use crate::{
    Cx, Error, File, Result,
    engine::{Engine, key_text},
    error::Faults,
    registry::{Field, Operation, Record},
    value::{Admission, FieldType, Kind, Limits, Value, marked},
};

/// How long the file in a run's arguments waits for that run.
const AWAITS_RUN: TimeDelta = TimeDelta::days(7);

impl Incoming {
    pub fn from_reader(name: &str, bytes: impl AsyncRead + Send + 'static) -> Self {
        let chunks: Chunks = ReaderStream::with_capacity(bytes, 1 << 16).map_err(Error::from).boxed();
        Self::new(name, None, None, chunks)
    }
}

impl Engine {
    pub(crate) async fn read_file(&self, file: &File) -> Result<Pin<Box<dyn AsyncBufRead + Send>>> {
        let chunks = self.site.shelf.get(file.id).await?;
        Ok(Box::pin(StreamReader::new(chunks.map_err(|error| io::Error::other(format!("{error:?}"))))))
    }
}

impl Cx {
    /// The bytes of a file from a record or an argument, as a stream.
    pub async fn read_file(&self, file: &File) -> Result<Pin<Box<dyn AsyncBufRead + Send>>> {
        self.engine().read_file(file).await
    }

    /// Stores bytes as a file, to put in a field in this call. The name's ending gives the media type.
    ///
    /// The transaction stays open meanwhile, so store a large file in a [`Run`](crate::Run).
    pub async fn store_file(&self, name: &str, bytes: impl AsyncRead + Send + 'static) -> Result<File> {
        let Incoming { name, content_type, chunks, .. } = Incoming::from_reader(name, bytes);
        let (engine, id) = (self.engine().clone(), Uuid::new_v4());
        let mut file = File { id, name, size: 0, content_type };
        self.db().transaction()?;
        // Its row commits with the call or not at all, so until then only the mark tells of the bytes.
        engine.site.shelf.mark(id).await?;
        self.at_end(async move { engine.settle_file(id).await });
        file.size = self.engine().site.shelf.put(id, chunks).await?;
        self.db().run(upload::INSERT, upload::row(&file, self.caller().map(|caller| caller.id), true)).await?;
        Ok(file)
    }

    /// The caller's own upload that no record has taken, or why there is none that fits.
    async fn uploaded(&self, id: Uuid, limits: &Limits) -> Result<Result<File, String>> {
        let select = format!(
            "SELECT name, size, content_type FROM onefold_files \
             WHERE id = $1 AND ready AND entity IS NULL AND run_id IS NULL AND expires_at > $2 AND {}",
            if self.caller().is_some() { "user_id = $3" } else { "user_id IS NULL" }
        );
        let values = [id.into(), Utc::now().into()].into_iter().chain(self.caller().map(|caller| caller.id.into()));
        let Some((name, size, content_type)) = self.db().one::<(_, i64, String)>(&select, values.collect()).await?
        else {
            return Ok(Err(
                "Is not the handle of a file that you uploaded in the last day, and no record has taken.".into()
            ));
        };
        let (admission, size) = (Admission::of(limits), size.cast_unsigned());
        let fits = admission.check_size(size).and(admission.check_type(&content_type));
        Ok(fits.map(|()| File { id, name, size, content_type }))
    }

    /// Replaces the handles among the values of a write by their files. `seen` is the record as the caller sees it.
    pub(crate) async fn look_up_files(
        &self,
        values: &mut [(&'static Field, Value)],
        seen: Option<&Record>,
        faults: &mut Faults,
    ) -> Result<()> {
        for (field, value) in values.iter_mut().filter(|(field, _)| matches!(field.kind, Kind::File)) {
            let Some(File { id, .. }) = File::of(value) else { continue };
            let file = match seen.and_then(|seen| File::of(seen.get(field))).filter(|held| held.id == id) {
                Some(held) => Some(held),
                None => faults.keep(field.name, self.uploaded(id, &field.limits).await?),
            };
            *value = file.into_value();
        }
        Ok(())
    }

    /// Replaces the handles in an operation's arguments by their files.
    pub(crate) async fn look_up_arguments(&self, operation: &Operation, arguments: &mut Json) -> Result<()> {
        let mut faults = Faults::default();
        for place in marked(&operation.input, arguments, File::KEYWORD) {
            let id = place.value.as_str().and_then(|handle| handle.parse().ok()).unwrap_or_default();
            *place.value = json!(faults.keep(&place.path, self.uploaded(id, &Limits::of(place.schema)).await?));
            if operation.is_background() {
                let keep = "UPDATE onefold_files SET used = TRUE, expires_at = $2 WHERE id = $1 AND entity IS NULL";
                self.db().run(keep, vec![id.into(), (self.now() + AWAITS_RUN).into()]).await?;
            }
        }
        faults.finish()
    }

    /// Takes the files that a record has gained, and lets go of those that it has lost.
    pub(crate) async fn hold_files(&self, old: Option<&Record>, new: Option<&Record>) -> Result<()> {
        let Some(record) = new.or(old) else { return Ok(()) };
        for field in record.entity.fields.iter().filter(|field| matches!(field.kind, Kind::File)) {
            let [lost, gained] = [old, new].map(|side| Some(File::of(side?.get(field))?.id));
            if let Some(id) = lost.filter(|_| lost != gained) {
                let release = "UPDATE onefold_files SET expires_at = $2 WHERE id = $1";
                self.db().run(release, vec![id.into(), (self.now() + LOOSE_FOR).into()]).await?;
            }
            if let Some(id) = gained.filter(|_| lost != gained) {
                // An undo takes back what the same field of the same record gave up.
                let take = "UPDATE onefold_files SET entity = $2, field = $3, record_key = $4, used = TRUE, expires_at = NULL \
                    WHERE id = $1 AND ready AND run_id IS NULL AND expires_at > $5 \
                    AND (entity IS NULL OR (entity = $2 AND field = $3 AND record_key = $4))";
                let (entity, key) = (record.entity.lineage, key_text(record.entity, &record.key()));
                let values = vec![id.into(), entity.into(), field.lineage.into(), key.into(), Utc::now().into()];
                if self.db().run(take, values).await? == 0 {
                    return Err(Error::conflict(format!(
                        "Its {} needs a file that is gone, or is in use elsewhere.",
                        field.name
                    )));
                }
            }
        }
        Ok(())
    }

    /// Marks for removal the files that a record has or has had.
    pub(crate) async fn purge_files(&self, record: &Record) -> Result<()> {
        let lapse = "UPDATE onefold_files SET ready = FALSE, expires_at = $3 WHERE entity = $1 AND record_key = $2";
        let values =
            vec![record.entity.lineage.into(), key_text(record.entity, &record.key()).into(), self.now().into()];
        self.db().run(lapse, values).await.map(drop)
    }
}

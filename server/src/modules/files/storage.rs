//! Where the bytes of files are kept: a folder, or an S3 bucket.

use std::{ops::Range, path::PathBuf, sync::Arc};

use axum::body::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, buffered::BufWriter, local::LocalFileSystem, path::Path};
use url::Url;
use uuid::Uuid;

use crate::{
    schema::{Code, Error, Result, Timestamp},
    store,
};

/// Bytes on their way in or out.
pub type Chunks = BoxStream<'static, Result<Bytes>>;

/// The size of one part of an upload. S3 takes 10,000 parts of 5 MiB or more.
const PART_BYTES: usize = 8 << 20;

pub struct Storage {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    folder: Option<PathBuf>,
}

pub fn storage_failure(error: impl std::fmt::Display) -> Error {
    Error::new(Code::Unavailable, "The file storage is full or out of reach. Try again later.").caused_by(error)
}

impl Storage {
    /// The folder is made when the first file comes.
    pub fn in_folder(folder: &std::path::Path) -> Result<Self> {
        // A path of object_store has no `..`, and the folder may not be there yet.
        let folder = std::path::absolute(folder)?;
        let existing = folder.ancestors().find(|each| each.exists()).unwrap_or(&folder);
        let folder = existing.canonicalize()?.join(folder.strip_prefix(existing)?);
        let store = Arc::new(LocalFileSystem::new().with_fsync(true));
        Ok(Self { store, prefix: Path::from_absolute_path(&folder)?, folder: Some(folder) })
    }

    #[cfg(not(feature = "s3"))]
    pub fn in_bucket(_: &Url) -> Result<Self> {
        Err(Error::built_without("s3"))
    }

    #[cfg(feature = "s3")]
    pub fn in_bucket(url: &Url) -> Result<Self> {
        use object_store::{
            RetryConfig,
            aws::{AmazonS3Builder, AmazonS3ConfigKey},
        };

        let wrong = || Error::invalid("It must be like s3://bucket or s3://bucket/prefix.");
        let bucket = url.host_str().filter(|_| url.scheme() == "s3").ok_or_else(wrong)?;
        let retry =
            RetryConfig { max_retries: 3, retry_timeout: std::time::Duration::from_secs(30), ..Default::default() };
        // The usual limit covers a whole download, however large. Silence is what should end one.
        let limit = |name: &str| name.parse::<AmazonS3ConfigKey>();
        let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        // Some compatible servers lack the call that deletes many, and answer as they do for an object that is gone.
        let builder = builder.with_disable_bulk_delete(true);
        let builder = builder.with_config(limit("timeout")?, "24h").with_config(limit("read_timeout")?, "60s");
        let store = Arc::new(builder.build().map_err(|error| Error::invalid(error.to_string()))?);
        Ok(Self { store, prefix: Path::from_url_path(url.path()).map_err(|_| wrong())?, folder: None })
    }

    fn path(&self, id: Uuid) -> Path {
        self.prefix.clone().join(id.to_string())
    }

    fn marks(&self) -> Path {
        self.prefix.clone().join("unsettled")
    }

    /// Notes that a file's bytes are about to be stored while no committed row tells of them.
    pub(super) async fn mark(&self, id: Uuid) -> Result<()> {
        self.folder.as_deref().map(store::private_folder).transpose().map_err(storage_failure)?;
        self.store.put(&self.marks().join(id.to_string()), Default::default()).await.map(drop).map_err(storage_failure)
    }

    pub(super) async fn unmark(&self, id: Uuid) -> Result<()> {
        self.delete(&self.marks().join(id.to_string())).await
    }

    pub(super) async fn marked_before(&self, time: Timestamp) -> Result<Vec<Uuid>> {
        let marks: Vec<_> = self.store.list(Some(&self.marks())).try_collect().await.map_err(storage_failure)?;
        Ok(marks
            .iter()
            .filter(|mark| mark.last_modified < time)
            .filter_map(|mark| mark.location.filename()?.parse().ok())
            .collect())
    }

    /// Stores all the bytes and gives their number, or stores nothing.
    pub async fn put(&self, id: Uuid, mut chunks: Chunks) -> Result<u64> {
        self.folder.as_deref().map(store::private_folder).transpose().map_err(storage_failure)?;
        let mut writer =
            BufWriter::with_capacity(self.store.clone(), self.path(id), PART_BYTES).with_max_concurrency(2);
        let mut size = 0;
        while let Some(chunk) = chunks.next().await {
            let written = match chunk {
                Ok(chunk) => {
                    size += chunk.len() as u64;
                    writer.put(chunk).await.map_err(storage_failure)
                }
                Err(error) => Err(error),
            };
            if let Err(error) = written {
                drop(writer.abort().await);
                return Err(error);
            }
        }
        tokio::io::AsyncWriteExt::shutdown(&mut writer).await.map(|()| size).map_err(storage_failure)
    }

    pub async fn get(&self, id: Uuid) -> Result<Chunks> {
        self.get_part(id, None).await
    }

    pub async fn get_part(&self, id: Uuid, part: Option<Range<u64>>) -> Result<Chunks> {
        match self.store.get_opts(&self.path(id), GetOptions::new().with_range(part)).await {
            Ok(found) => Ok(found.into_stream().map_err(storage_failure).boxed()),
            Err(error) if self.means_missing(&error).await => {
                Err(Error::not_found("The file's bytes are no longer in the storage.").caused_by(error))
            }
            Err(error) => Err(storage_failure(error)),
        }
    }

    /// S3 tells keys that may not list the bucket that they may not read a missing object. So it is missing if they can
    /// read one that is there.
    async fn means_missing(&self, error: &object_store::Error) -> bool {
        let object_store::Error::PermissionDenied { .. } = error else {
            return matches!(error, object_store::Error::NotFound { .. });
        };
        let id = Uuid::new_v4();
        if self.folder.is_some() || self.mark(id).await.is_err() {
            return false;
        }
        let may_read = self.store.get(&self.marks().join(id.to_string())).await.is_ok();
        // The upkeep removes a mark that stays.
        drop(self.unmark(id).await);
        may_read
    }

    pub async fn remove(&self, id: Uuid) -> Result<()> {
        // What a killed server had written so far.
        if let Some(folder) = &self.folder {
            drop(tokio::fs::remove_file(folder.join(format!("{id}#1"))).await);
        }
        self.delete(&self.path(id)).await
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        match self.store.delete(path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(storage_failure(error)),
        }
    }
}

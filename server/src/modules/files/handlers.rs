//! How handlers read and make files.

use std::{io, pin::Pin};

use futures_util::TryStreamExt;
use tokio::io::{AsyncBufRead, AsyncRead};
use tokio_util::io::StreamReader;
use uuid::Uuid;

use super::{storage::Storage, stream::FileStream, table::new_row, upkeep::settle_file};
use crate::{
    engine::{Cx, Engine},
    schema::{File, Result},
};

pub async fn open_file(engine: &Engine, file: &File) -> Result<Pin<Box<dyn AsyncBufRead + Send>>> {
    let chunks = engine.module::<Storage>()?.get(file.id).await?;
    Ok(Box::pin(StreamReader::new(chunks.map_err(|error| io::Error::other(format!("{error:?}"))))))
}

impl Cx {
    /// The bytes of a file from a record or an argument, as a stream.
    pub async fn read_file(&self, file: &File) -> Result<Pin<Box<dyn AsyncBufRead + Send>>> {
        open_file(self.work.engine(), file).await
    }

    /// Stores bytes as a file, to put in a field in this call. The name's ending gives the media type.
    ///
    /// The transaction stays open meanwhile, so store a large file in a [`Run`](crate::Run).
    pub async fn store_file(&self, name: &str, bytes: impl AsyncRead + Send + 'static) -> Result<File> {
        let FileStream { name, content_type, chunks, .. } = FileStream::from_reader(name, bytes);
        let (work, id) = (&self.work, Uuid::new_v4());
        let (engine, storage, mut file) =
            (work.engine().clone(), work.engine().module::<Storage>()?, File { id, name, size: 0, content_type });
        work.db().transaction()?;
        // Its row commits with the call or not at all, so until then only the mark tells of the bytes.
        storage.mark(id).await?;
        work.at_end(async move { settle_file(&engine, id).await });
        file.size = storage.put(id, chunks).await?;
        work.db().apply(new_row(&file, work.caller().map(|caller| caller.id), true)).await.map(|_| file)
    }
}

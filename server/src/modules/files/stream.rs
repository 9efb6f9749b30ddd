//! A file on its way in or out.

use futures_util::{StreamExt, TryStreamExt, future::ready};
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use super::storage::Chunks;
use crate::schema::{Code, Error, FileLimits, Result};

pub struct FileStream {
    pub name: String,
    pub content_type: String,
    /// The encoding that the sender named for a text.
    pub charset: Option<&'static encoding_rs::Encoding>,
    /// The size that the sender announced.
    pub size: Option<u64>,
    pub chunks: Chunks,
}

impl FileStream {
    /// Cleans the name, and takes the type from it where none was given. curl gives a form's type to any body.
    pub fn new(name: &str, content_type: Option<&str>, size: Option<u64>, chunks: Chunks) -> Self {
        let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let name = name.rsplit(['/', '\\']).next().unwrap_or_default().replace(is_unsafe, "");
        let name = name.trim().chars().rev().take(200).collect::<Vec<_>>().into_iter().rev().collect::<String>();
        let name = if name.trim_matches('.').is_empty() { "file".to_owned() } else { name };
        let given =
            content_type.filter(|text| text.len() <= 200).and_then(|text| text.parse::<mime_guess::Mime>().ok());
        let charset = given.as_ref().and_then(|given| given.get_param("charset"));
        // Libraries put these on any text, unasked.
        let charset = charset.filter(|name| !["us-ascii", "iso-8859-1"].iter().any(|usual| name == usual));
        let charset =
            charset.and_then(|name| encoding_rs::Encoding::for_label_no_replacement(name.as_str().as_bytes()));
        let is_telling =
            |given: &mime_guess::Mime| !["octet-stream", "x-www-form-urlencoded"].contains(&given.subtype().as_str());
        let kind = given.filter(is_telling).unwrap_or_else(|| mime_guess::from_path(&name).first_or_octet_stream());
        Self { name, content_type: kind.essence_str().to_owned(), charset, size, chunks }
    }

    /// Refuses a file by what is announced, and makes its bytes fail as they pass the limit.
    pub fn admitted(self, admission: FileLimits) -> Result<Self> {
        admission.check_type(&self.content_type).map_err(Error::invalid)?;
        let within = move |size| admission.check_size(size).map_err(|why| Error::new(Code::TooLarge, why));
        within(self.size.unwrap_or_default())?;
        let counted = self.chunks.scan(0, move |size, chunk| {
            *size += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            ready(Some(within(*size).and(chunk)))
        });
        Ok(Self { chunks: counted.boxed(), ..self })
    }

    pub fn from_reader(name: &str, bytes: impl AsyncRead + Send + 'static) -> Self {
        let chunks: Chunks = ReaderStream::with_capacity(bytes, 1 << 16).map_err(Error::from).boxed();
        Self::new(name, None, None, chunks)
    }
}

//! The bytes of a file to import, which are read more than once.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    sync::{Arc, Mutex, PoisonError},
};

use super::source;
use crate::schema::Result;

/// An open file, which may have no name: an upload has none, so that a kill leaves nothing behind. Each clone reads
/// from a place of its own.
#[derive(Clone)]
pub struct Input {
    file: Arc<Mutex<File>>,
    at: u64,
}

impl Input {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file.into()), at: 0 }
    }

    pub fn open(path: &std::path::Path) -> Result<Self> {
        File::open(path).map(Self::new).map_err(|error| source::unreadable(error).during(path.display()))
    }

    pub fn size(&self) -> io::Result<u64> {
        self.clone().seek(SeekFrom::End(0))
    }

    /// All of it. It moves the file's own position, so no clone may be read meanwhile.
    pub fn reader(&self) -> io::Result<tokio::fs::File> {
        Self { at: 0, ..self.clone() }.in_place(|file| file.try_clone().map(tokio::fs::File::from_std))
    }

    fn in_place<T>(&mut self, job: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.at))?;
        let done = job(&mut file)?;
        self.at = file.stream_position()?;
        Ok(done)
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_place(|file| file.read(buffer))
    }
}

impl Seek for Input {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.in_place(|file| file.seek(to))
    }
}

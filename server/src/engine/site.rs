//! What an engine has around it, beside its database.

use std::sync::OnceLock;

use tokio_util::sync::CancellationToken;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::{Code, Error, Result, files::Shelf, limits, oauth::keys::Keys, runs::Queue, services::Services};

pub struct Site {
    /// The public URL without a final slash, once the server knows it.
    pub url: OnceLock<String>,
    pub admin_token: Option<String>,
    pub keys: Keys,
    pub services: Option<Services>,
    pub shelf: Shelf,
    pub queue: Queue,
    /// Cancelled when the server is asked to stop.
    pub stop: CancellationToken,
    pub metrics: crate::metrics::Metrics,
    pub(super) groups: super::group::Groups,
    pub(super) writes: std::sync::Arc<Semaphore>,
    imports: Semaphore,
    exports: std::sync::Arc<Semaphore>,
    /// Each takes a connection for as long as it reads.
    pub exports_read: Semaphore,
}

pub fn overloaded() -> Error {
    Error::new(Code::Unavailable, "The server has too much in hand. Try again shortly.")
}

impl Site {
    pub fn new(
        shelf: Shelf,
        queue: Queue,
        keys: Keys,
        services: Option<Services>,
        admin_token: Option<String>,
    ) -> Self {
        Self {
            url: OnceLock::new(),
            admin_token,
            keys,
            services,
            shelf,
            queue,
            stop: CancellationToken::new(),
            metrics: Default::default(),
            groups: Default::default(),
            writes: Semaphore::new(limits::WRITES).into(),
            imports: Semaphore::new(limits::IMPORTS),
            exports: Semaphore::new(limits::EXPORTS).into(),
            exports_read: Semaphore::new(limits::EXPORTS_READ),
        }
    }

    /// With the usual settings, for tests.
    pub fn in_folder(folder: &std::path::Path) -> Result<Self> {
        Ok(Self::new(
            Shelf::in_folder(&folder.join("files"))?,
            Queue::new(crate::runs::Policy::USUAL),
            Keys::default(),
            None,
            None,
        ))
    }

    /// Imports and exports each fill a temporary file.
    pub fn import_turn(&self) -> Result<SemaphorePermit<'_>> {
        self.imports
            .try_acquire()
            .map_err(|_| Error::new(Code::Unavailable, "Too many imports are under way. Try again shortly."))
    }

    pub fn export_turn(&self) -> Result<OwnedSemaphorePermit> {
        self.exports
            .clone()
            .try_acquire_owned()
            .map_err(|_| Error::new(Code::Unavailable, "Too many exports are under way. Try again shortly."))
    }

    /// Where no server is running, only the path is known.
    pub fn url_of(&self, path: &str) -> String {
        format!("{}{path}", self.url.get().map_or("", String::as_str))
    }
}

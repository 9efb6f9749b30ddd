//! What an engine has around it, beside its database.

use std::sync::OnceLock;

use tokio_util::sync::CancellationToken;

use tokio::sync::{Semaphore, SemaphorePermit};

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
    transfers: Semaphore,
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
            transfers: Semaphore::new(limits::TRANSFERS),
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

    /// A turn at work that fills a temporary file.
    pub fn transfer_turn(&self) -> Result<SemaphorePermit<'_>> {
        let busy = |_| Error::new(Code::Unavailable, "Too many imports and exports are under way. Try again shortly.");
        self.transfers.try_acquire().map_err(busy)
    }

    /// Where no server is running, only the path is known.
    pub fn url_of(&self, path: &str) -> String {
        format!("{}{path}", self.url.get().map_or("", String::as_str))
    }
}

//! Bounds the imports and exports under way, each of which fills a temporary file.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::{
    engine::Module,
    schema::{Code, Error, Result, limits},
};

pub struct Transfers {
    imports: Semaphore,
    exports: Arc<Semaphore>,
    /// Each takes a connection for as long as it reads.
    pub exports_read: Semaphore,
}

impl Module for Transfers {}

impl Default for Transfers {
    fn default() -> Self {
        Self {
            imports: Semaphore::new(limits::IMPORTS),
            exports: Semaphore::new(limits::EXPORTS).into(),
            exports_read: Semaphore::new(limits::EXPORTS_READ),
        }
    }
}

fn too_many(what: &str) -> Error {
    Error::new(Code::Unavailable, format!("Too many {what} are under way. Try again shortly."))
}

impl Transfers {
    pub fn import_permit(&self) -> Result<SemaphorePermit<'_>> {
        self.imports.try_acquire().map_err(|_| too_many("imports"))
    }

    pub fn export_permit(&self) -> Result<OwnedSemaphorePermit> {
        self.exports.clone().try_acquire_owned().map_err(|_| too_many("exports"))
    }
}

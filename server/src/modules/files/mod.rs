//! Files: their bytes in the storage, and a row for each that says what holds it and when it expires.
//!
//! A file that a record or a run holds has no expiry. Any other is removed when its expiry has passed.

mod artifacts;
mod excerpt;
mod handlers;
mod holding;
mod storage;
mod stream;
mod table;
mod upkeep;
mod upload;

pub use artifacts::{artifacts_of, hold_artifact, withdraw_artifacts, withdraw_orphans};
pub use excerpt::excerpt_for_model;
pub use handlers::open_file;
pub use holding::{keep_uploads, withdraw_file};
pub use storage::{Chunks, Storage, storage_failure};
pub use stream::FileStream;
pub use upkeep::discard_file;
pub use upload::{UploadTarget, file_in, limits_for, store_loose_file, upload_file};

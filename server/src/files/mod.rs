//! Files: their bytes on a shelf, and a row for each that says what holds it and when it lapses.
//!
//! A file that a record or a run holds has no expiry. Any other is removed when its expiry has passed.

mod holding;
mod shelf;
mod upkeep;
mod upload;

use chrono::TimeDelta;
pub use shelf::{Chunks, Shelf, failure as storage_failure};
pub use upload::{Incoming, Target};

/// How long a file waits to be used, and how long one that a record gave up is kept for an undo.
const LOOSE_FOR: TimeDelta = TimeDelta::hours(24);

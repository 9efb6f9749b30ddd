//! Full-text search.
//!
//! Each entity's [words](crate::schema::words) lie in a table beside its own. The database's full-text index on that only
//! narrows down the records. Which of them match, and how well, is worked out from the words that the caller may read.

pub(super) mod lowering;
pub(super) mod ranking;
pub(super) mod request;
pub(super) mod scan;
pub(super) mod tables;

//! Applies migrations, and keeps what is stored protected through them.

pub(super) mod apply;
pub mod copies;
mod derived;
mod fit;
pub(super) mod protection;

//! What the console asks beside the operations: what a person may do, who others are, and the views that they keep.

mod people;
mod permitted;
pub mod views;

pub use people::names_of;
pub use permitted::permitted_on;

//! A music store, in the shape of the Chinook sample database.

mod catalogue;
mod demo;
mod orders;
mod people;
mod reports;

pub use catalogue::*;
pub use demo::demo;
pub use orders::*;
pub use people::*;
pub use reports::*;

//! A helpdesk that many organisations share, each as a tenant.

mod demo;
mod integrations;
mod merge;
mod tickets;

pub use demo::demo;
pub use integrations::*;
pub use merge::*;
pub use tickets::*;

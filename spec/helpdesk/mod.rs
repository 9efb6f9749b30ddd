//! A helpdesk that many organisations share, each as a tenant.

mod attachments;
mod automation;
mod demo;
mod integrations;
mod merge;
mod tickets;

pub use attachments::*;
pub use automation::*;
pub use demo::demo;
pub use integrations::*;
pub use merge::*;
pub use tickets::*;

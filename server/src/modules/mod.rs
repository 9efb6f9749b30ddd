//! The features. Each joins the engine through [`Module`](crate::engine::Module), and knows no surface.

pub mod accounts;
pub mod approvals;
pub mod assistant;
#[cfg(feature = "sqlite")]
pub mod backup;
pub mod catalog;
pub mod deliveries;
pub mod desk;
pub mod files;
pub mod gateway;
pub mod identity;
pub mod inbox;
pub mod links;
pub mod mail;
pub mod net;
pub mod oauth;
pub mod records;
pub mod retention;
pub mod runs;
pub mod tenancy;
pub mod transfer;
pub mod webhooks;

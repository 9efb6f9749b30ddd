//! Remote services: other applications whose entities the generic tools reach as `service.entity`.
//!
//! This application is then their gateway. It translates a tool call into the service's REST route, and the service
//! applies its own rules and keeps its own audit.

mod agents;
mod approval;
mod discovery;
mod forward;
mod names;
mod operations;
mod request;
mod services;
mod token;
mod wire;

pub use discovery::{ServiceOffer, survey_services};
pub use services::{ListedService, Services};
pub use token::TOKEN_KIND;

//! Tenants, their members and invitations. An application has these where it declares tenant roles.

mod departures;
mod entities;
mod operations;

pub use entities::{Invitation, Membership, NewMembership, NewTenant, Tenant};

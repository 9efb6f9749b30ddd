//! Tenants, their members and invitations. An application has these where it declares tenant roles.

mod departures;
mod entities;
mod invitations;
mod inviting;
mod operations;
mod ownership;

pub use departures::Tenancy;
pub use entities::{Invitation, Membership, NewMembership, NewTenant, Tenant, TenantRow, tenant_names};

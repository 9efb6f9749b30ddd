//! What OAuth stores and signs: keys, clients, grants and access tokens; and outside providers.

mod access;
mod grants;
mod keys;
mod provider;
mod registrations;

pub use access::{ACCESS_LIFETIME, caller_with_access_token, sign_access_token, verify_access_token};
pub use grants::{Binding, Consent, Grant};
pub use keys::{SigningKeys, public_keys, rotate_signing_key, signing_key};
pub use provider::{Claims, Provider};
pub use registrations::{ClientRetention, Registration};

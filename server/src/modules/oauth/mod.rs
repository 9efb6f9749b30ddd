//! What OAuth stores and signs: keys, clients, grants and access tokens; and outside providers.

mod access;
mod documents;
mod grants;
mod keys;
mod metadata;
mod people;
mod provider;
mod registrations;

pub use access::{ACCESS_LIFETIME, caller_with_access_token, sign_access_token, verify_access_token};
pub use documents::ClientDocuments;
pub use grants::{Binding, Consent, Grant};
pub use keys::{SigningKeys, public_keys, rotate_signing_key, signing_key};
pub use metadata::{Metadata, PRIVATE_KEY_JWT};
pub use provider::{ALGORITHMS, Claims, Provider, refusal as provider_refusal};
pub use registrations::{ClientRetention, Registration};

//! A tenant's links to other systems.

use onefold::prelude::*;

/// Another system that this helpdesk may call.
#[entity(tenant)]
#[access(read = role(agent), write = role(owner))]
pub struct Integration {
    #[field(key)]
    pub id: Uuid,
    #[field(len = 1..=80, unique, ignore_case, label, search)]
    pub name: String,
    // Whoever changes it decides where the key is sent.
    #[field(url, len = ..=2000, approval(when = old.url.is_some(), by = role(owner)))]
    pub url: String,
    /// It can be set, and never read back.
    #[field(len = 1..=2000)]
    pub api_key: Option<Secret>,
}

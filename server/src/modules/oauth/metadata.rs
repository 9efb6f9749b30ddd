//! What a client says of itself, at registration or in its document.

use serde::Deserialize;

use crate::schema::excerpt;

pub const PRIVATE_KEY_JWT: &str = "private_key_jwt";

/// Whatever else it says is ignored.
#[derive(Deserialize)]
pub struct Metadata {
    pub client_id: Option<String>,
    client_name: Option<String>,
    #[serde(default)]
    pub redirect_uris: Vec<String>,
    pub token_endpoint_auth_method: Option<String>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
    pub jwks: Option<serde_json::Value>,
    pub jwks_uri: Option<String>,
}

impl Metadata {
    /// Whether a document allows this way to authenticate. The one that it names is only its preference.
    pub fn allows(&self, method: &str) -> bool {
        let listed = &self.token_endpoint_auth_methods_supported;
        listed.iter().any(|each| each == method)
            || self.token_endpoint_auth_method.as_deref().or(listed.is_empty().then_some("none")) == Some(method)
    }

    /// The name is shown to people and recorded in the audit, so it is short and has no character that reorders text.
    pub fn name(&self) -> String {
        let visible = |c: &char| {
            !c.is_control() && !matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        let name: String = self.client_name.iter().flat_map(|name| name.chars()).filter(visible).collect();
        if name.trim().is_empty() { "Unnamed client".into() } else { excerpt(name.trim()) }
    }
}

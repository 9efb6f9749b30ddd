//! The two things that an access token can be good for.

use super::server::HttpSettings;
use crate::schema::Scope;

/// What an access token is good for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Mcp,
    Api,
}

impl Resource {
    fn path(self) -> &'static str {
        match self {
            Resource::Mcp => "/mcp",
            Resource::Api => "/api/v1",
        }
    }

    pub fn url(self, settings: &HttpSettings) -> String {
        settings.issuer() + self.path()
    }

    pub fn named(url: &str, settings: &HttpSettings) -> Option<Self> {
        let url = url::Url::parse(url).ok()?;
        [Resource::Mcp, Resource::Api]
            .into_iter()
            .find(|resource| url.as_str().strip_suffix('/').unwrap_or(url.as_str()) == resource.url(settings))
    }

    /// The `WWW-Authenticate` header that tells a client where to get a token, and with which scopes.
    pub fn challenge(self, settings: &HttpSettings, error: Option<&str>, scope: Scope) -> String {
        let error = error.map(|error| format!("error=\"{error}\", ")).unwrap_or_default();
        let metadata = format!("{}{RESOURCE_METADATA}{}{}", settings.origin(), settings.path(), self.path());
        format!("Bearer {error}resource_metadata=\"{metadata}\", scope=\"{}\"", scope.names().join(" "))
    }
}

pub const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

//! Who is calling, and with how much of their rights.

use std::{fmt, str::FromStr};

use uuid::Uuid;

use crate::{Code, Error, Result, registry::ADMIN};

/// How much a credential may do. Each scope includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Read,
    Write,
    Delete,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Scope::Read => "read",
            Scope::Write => "write",
            Scope::Delete => "delete",
        })
    }
}

impl FromStr for Scope {
    type Err = String;
    fn from_str(name: &str) -> Result<Self, String> {
        let found = [Scope::Read, Scope::Write, Scope::Delete].into_iter().find(|scope| scope.to_string() == name);
        found.ok_or_else(|| "the scopes are read, write and delete".to_owned())
    }
}

/// The signed-in user behind a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caller {
    /// The user's id.
    pub id: Uuid,
    /// The user's email, verified and in lower case.
    pub email: String,
    /// The user's global roles.
    pub roles: Vec<String>,
    /// Each tenant, with the role held in it.
    pub(crate) memberships: Vec<(Uuid, String)>,
    pub(crate) scope: Scope,
    /// The name of the token or program that acts for the user.
    pub(crate) client: Option<String>,
}

impl Caller {
    /// Whether the user has the global role `admin`.
    pub fn is_admin(&self) -> bool {
        self.roles.iter().any(|role| role == ADMIN)
    }

    /// The user's role in a tenant, if they are a member.
    pub fn role_in(&self, tenant_id: Uuid) -> Option<&str> {
        self.memberships.iter().find(|(tenant, _)| *tenant == tenant_id).map(|(_, role)| role.as_str())
    }

    pub(crate) fn need(&self, scope: Scope) -> Result<()> {
        if self.scope >= scope {
            return Ok(());
        }
        let detail = format!("This needs the `{scope}` scope, and the credential has only `{}`.", self.scope);
        Err(Error::new(Code::InsufficientScope, detail))
    }
}

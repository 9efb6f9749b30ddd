//! Who is calling, and with how much of their rights.

use std::{fmt, str::FromStr, sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::error::{Error, Result};
use crate::schema::ADMIN;

/// How much a credential may do. Each scope includes those before it.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Read,
    Write,
    Delete,
}

impl Scope {
    pub const ALL: [Scope; 3] = [Scope::Read, Scope::Write, Scope::Delete];

    /// This scope and those that it includes, as OAuth names them.
    pub fn names(self) -> Vec<String> {
        Self::ALL.iter().filter(|scope| **scope <= self).map(Scope::to_string).collect()
    }

    /// The widest of ours in an OAuth list of scopes.
    pub fn widest(list: &str) -> Option<Scope> {
        list.split([' ', ',']).filter_map(|name| name.parse().ok()).max()
    }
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
        let found = Scope::ALL.into_iter().find(|scope| scope.to_string() == name);
        found.ok_or_else(|| "the scopes are read, write and delete".to_owned())
    }
}

/// What showed who the caller is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthMethod {
    /// A grant or a personal token.
    Credential(Uuid),
    /// The static token with this digest.
    AdminToken(Vec<u8>),
    /// A browser's session.
    Session,
    /// The command line.
    Operator,
    /// A gateway's token, which is good for one call.
    Gateway {
        /// Whether a model reads the answer.
        for_model: bool,
        /// Whether the user is an admin through the gateway too.
        is_trusted: bool,
        /// Stands for the credential that was shown to the gateway.
        credential_id: Uuid,
    },
    /// The declaration of an operation that the application has started by itself.
    Service(Box<ServiceRun>),
    /// Something that a person has set up at the console, and that outlasts their session.
    Standing,
    /// Anything else that vouches for the user: the outside provider, or code in this process.
    User,
}

/// A run of a service identity, and how it came about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceRun {
    pub id: Uuid,
    pub operation: String,
    pub tenant: Option<Uuid>,
    /// The operations of the runs that have set one another off, up to this one, and the id of the first.
    pub chain: Vec<String>,
    pub first: Uuid,
    pub is_bulk: bool,
}

/// The records that an agent may write, and delete, in any hour without approval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub writes: u32,
    pub deletes: u32,
}

impl Budget {
    pub const USUAL: Self = Self { writes: 200, deletes: 25 };
    /// Every write needs approval.
    pub const NONE: Self = Self { writes: 0, deletes: 0 };

    /// From two columns.
    pub fn stored(writes: i64, deletes: i64) -> Self {
        let [writes, deletes] = [writes, deletes].map(|count| count.try_into().unwrap_or_default());
        Self { writes, deletes }
    }
}

/// The signed-in user behind a call.
///
/// ```
/// # use onefold::prelude::*;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let caller = cx.user()?;
/// if !caller.is_admin() && !caller.email.ends_with("@example.com") {
///     return Err(Error::forbidden("This is for our own staff."));
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caller {
    /// The user's id.
    pub id: Uuid,
    /// The user's email, verified and in lower case.
    pub email: String,
    /// The user's global roles.
    pub roles: Vec<String>,
    /// Whether a model makes the call: it has come over MCP or the assistant routes, or with an agent's credential.
    pub is_agent: bool,
    /// That of the grant or the personal token. It binds only an agent.
    pub(crate) budget: Option<Budget>,
    /// Each tenant, with the role held in it.
    pub(crate) memberships: Vec<(Uuid, String)>,
    pub(crate) scope: Scope,
    /// The one tenant that the credential reaches, where it is narrowed to one. `memberships` has no other.
    pub(crate) tenant: Option<Uuid>,
    /// The name of the token or program that acts for the user.
    pub(crate) client: Option<String>,
    pub(crate) proof: AuthMethod,
    pub(crate) revoked_at: i64,
    /// `None` for a stand-in, whom the database does not know.
    pub(crate) verified: Option<Verified>,
    /// The other services that the application is a gateway to.
    pub(crate) services: Arc<[String]>,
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

    /// What an agent's writes and reads are counted under. Without a grant or a personal token, that is the user.
    pub(crate) fn credential_id(&self) -> Uuid {
        match self.proof {
            AuthMethod::Credential(id) | AuthMethod::Gateway { credential_id: id, .. } => id,
            _ => self.id,
        }
    }

    pub(crate) fn service_run(&self) -> Option<&ServiceRun> {
        if let AuthMethod::Service(run) = &self.proof { Some(run) } else { None }
    }

    /// The roles that the user has, in all and by tenant.
    pub(crate) fn standing(&self) -> serde_json::Value {
        let tenants: std::collections::BTreeMap<_, _> = self.memberships.iter().cloned().collect();
        serde_json::json!({"roles": self.roles, "tenants": tenants})
    }

    pub(crate) fn need(&self, scope: Scope) -> Result<()> {
        if self.scope >= scope { Ok(()) } else { Err(Error::lacking(scope, self.scope)) }
    }

    /// Whether the credential reaches a tenant, whatever the user's role there.
    pub(crate) fn reaches(&self, tenant_id: Uuid) -> bool {
        self.tenant.is_none_or(|only| only == tenant_id)
    }

    /// Another service knows nothing of this one's tenants, and a chain of gateways could be a circle.
    pub(crate) fn reaches_services(&self) -> bool {
        !self.services.is_empty() && self.tenant.is_none() && !matches!(self.proof, AuthMethod::Gateway { .. })
    }

    /// For what would lead outside a credential that is narrowed to one tenant.
    pub(crate) fn need_all_tenants(&self) -> Result<()> {
        self.tenant
            .map_or(Ok(()), |_| Err(Error::forbidden("This needs a credential that is not narrowed to one tenant.")))
    }

    /// An admin of whom nothing else is known.
    pub(crate) fn admin(id: Uuid) -> Self {
        let (email, memberships, tenant, client) = Default::default();
        Self {
            id,
            email,
            roles: vec![ADMIN.into()],
            is_agent: false,
            budget: None,
            memberships,
            scope: Scope::Delete,
            tenant,
            client,
            proof: AuthMethod::Operator,
            revoked_at: 0,
            verified: None,
            services: Arc::default(),
        }
    }
}

/// When a caller was looked up: by the clock, and by the store's count of changes to who may do what.
#[derive(Clone, Copy, Debug)]
pub struct Verified {
    pub at: Instant,
    pub epoch: u64,
}

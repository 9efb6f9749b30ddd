//! The built-in user entity, and how a user becomes a caller.

use sea_orm::Value as Bound;
use uuid::Uuid;

use super::Verified;
use crate::{
    Caller, Cx, Error, Hooks, Result, Write,
    caller::{Proof, Scope},
    case,
    engine::{Engine, Surface, Visitor},
    entity,
    registry::ADMIN,
    spelling,
};

/// A person who can sign in.
#[entity(__builtin, hooks)]
#[access(read = id == caller.id || memberships.some(staff))]
pub struct User {
    /// The user's id.
    #[field(key)]
    pub id: Uuid,
    /// Verified, and kept in lower case.
    #[field(email, len = ..=254, unique, label, search)]
    pub email: String,
    /// What to call them.
    #[field(len = ..=200, search)]
    pub name: Option<String>,
    /// Global roles.
    #[field(default = Vec::new(), read = id == caller.id, write = role(admin))]
    pub roles: Vec<String>,
    /// Disabling a user ends their password, sessions, grants and tokens.
    #[field(default = false, read = id == caller.id, write = role(admin))]
    pub disabled: bool,
}

impl Hooks for User {
    async fn before_write(cx: &Cx, write: &mut Write<Self>) -> Result<()> {
        // Whoever can write users can sign in as one, and so get a wider credential.
        cx.caller().map_or(Ok(()), |caller| caller.need(Scope::Delete).and(caller.need_all_tenants()))?;
        let Some(user) = &mut write.new else { return Ok(()) };
        user.email = case::lower(&user.email);
        let known = cx.view().registry.roles.global();
        let held = write.old.iter().flat_map(|old| old.roles.iter().flatten()).collect::<Vec<_>>();
        match user.roles.iter().flatten().find(|role| !known.contains(&role.as_str()) && !held.contains(role)) {
            Some(role) => Err(Error::field("roles", spelling::unknown("global role", role, &known))),
            None => Ok(()),
        }
    }
}

impl Engine {
    /// The enabled user that `only` picks, with their roles as they are now. `terms` gives the scope, the client, the
    /// tenant and the id of the credential.
    async fn load_caller(&self, terms: &str, join: &str, only: &str, values: Vec<Bound>) -> Result<Option<Caller>> {
        let sql = format!(
            "SELECT u.id, u.email, u.roles, u.revoked_at, m.tenant_id, m.role, {terms} FROM onefold_user u {join} \
             LEFT JOIN onefold_membership m ON m.user_id = u.id WHERE NOT u.disabled AND {only} ORDER BY m.tenant_id"
        );
        let (mut caller, verified) = (None, Some(Verified::now(&self.store)));
        for row in self.store.reader().fetch(&sql, values).await? {
            type Row = (
                Uuid,
                String,
                String,
                i64,
                Option<Uuid>,
                Option<String>,
                String,
                Option<String>,
                Option<Uuid>,
                Option<Uuid>,
            );
            let (id, email, roles, revoked_at, member_of, role, scope, client, tenant, credential): Row =
                row.try_get_many_by_index()?;
            let (roles, scope) = (serde_json::from_str(&roles)?, scope.parse().map_err(Error::internal)?);
            let proof = credential.map_or(Proof::User, Proof::Credential);
            let caller = caller.get_or_insert(Caller {
                id,
                email,
                roles,
                memberships: Vec::new(),
                scope,
                tenant,
                client,
                proof,
                revoked_at,
                verified,
                has_services: self.site.services.is_some(),
            });
            caller.memberships.extend(member_of.filter(|id| caller.reaches(*id)).zip(role));
        }
        Ok(caller)
    }

    /// A user with all their rights.
    async fn whole_caller(&self, column: &str, value: Bound) -> Result<Option<Caller>> {
        let terms = format!(
            "'{0}', CAST(NULL AS text), CAST(NULL AS {1}), CAST(NULL AS {1})",
            Scope::Delete,
            self.store.dialect().column_type("uuid")
        );
        self.load_caller(&terms, "", &format!("u.{column} = $1"), vec![value]).await
    }

    pub(crate) async fn caller_with_id(&self, id: Uuid) -> Result<Option<Caller>> {
        self.whole_caller("id", id.into()).await
    }

    pub(crate) async fn caller_with_email(&self, email: &str) -> Result<Option<Caller>> {
        self.whole_caller("email", case::lower(email).into()).await
    }

    /// The user of the token or grant with this `id` or `hash`, within its terms.
    pub(crate) async fn caller_with_credential(&self, column: &'static str, value: Bound) -> Result<Option<Caller>> {
        let only = format!("c.{column} = $1 AND (c.expires_at IS NULL OR c.expires_at > $2)");
        let join = "JOIN onefold_credentials c ON c.user_id = u.id";
        self.load_caller("c.scope, c.name, c.tenant_id, c.id", join, &only, vec![value, chrono::Utc::now().into()])
            .await
    }

    /// The admin that the first start made, for whom the command line and the static token act. They stay an admin
    /// whatever becomes of their record, so that an operator cannot be locked out.
    pub(crate) async fn operator(&self) -> Result<Caller> {
        let (id, stand_in) = (self.operator_id, Caller::admin(self.operator_id));
        let mut operator = self.caller_with_id(id).await?.unwrap_or(stand_in);
        if !operator.is_admin() {
            operator.roles.push(ADMIN.to_owned());
        }
        Ok(Caller { proof: Proof::Operator, has_services: self.site.services.is_some(), ..operator })
    }

    pub(crate) async fn as_operator(&self, surface: Surface) -> Result<Visitor> {
        Ok(Visitor { caller: Some(self.operator().await?.into()), surface })
    }
}

impl Cx {
    pub(crate) async fn user_with_email(&self, email: &str) -> Result<User> {
        let user = self.find(User::EMAIL.eq(case::lower(email))).first().await?;
        user.ok_or_else(|| {
            Error::not_found(format!(
                "No user has the email {}. Add one with `onefold user add`.",
                spelling::excerpt(email)
            ))
        })
    }
}

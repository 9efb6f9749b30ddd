//! What identity does at a first start, each hour, and for work that has lasted.

use std::sync::OnceLock;

use chrono::Utc;
use onefold_macros::boxed;
use uuid::Uuid;

use super::{
    access::Access,
    delegation::caller_again,
    tables::{CredentialRow, TokenRow, TryRow},
    users::NewUser,
};
use crate::{
    engine::{Engine, Module, Observer, Requester, Surface, UnitOptions, Work},
    schema::{ADMIN, Caller, Code, Error, Result, spelling},
};

const OPERATOR_ID: &str = "operator_id";

/// Who may make an account.
#[derive(Clone, Default, PartialEq)]
pub enum SignUp {
    Nobody,
    #[default]
    Invited,
    /// Anyone with an address in one of these domains, or without any in any domain, and whoever an admin invites.
    Open(Vec<String>),
}

impl SignUp {
    pub fn is_open_to(&self, email: &str) -> bool {
        matches!(self, Self::Open(domains) if domains.is_empty() || domains.iter().any(|open| email.rsplit('@').next() == Some(open)))
    }
}

#[derive(Clone, Default)]
pub struct AccountPolicy {
    pub sign_up: SignUp,
    /// Whoever has one of these roles needs a second factor.
    pub factor_roles: Vec<String>,
    /// The roles that follow the provider's groups.
    pub provider_roles: Vec<String>,
}

pub struct Identity {
    pub policy: AccountPolicy,
    /// A static token that acts as the first admin.
    pub admin_token: Option<String>,
    pub operator_id: OnceLock<Uuid>,
}

impl Identity {
    pub fn new(admin_token: Option<String>, policy: AccountPolicy) -> Self {
        Self { policy, admin_token, operator_id: OnceLock::new() }
    }
}

/// Finds the first admin, or makes them.
pub async fn ensure_operator(engine: &Engine, email: &str) -> Result<()> {
    if engine.store.reader().meta(OPERATOR_ID).await?.is_none() {
        let first_start = |work: Work| async move {
            if work.db().set_meta_once(OPERATOR_ID, "").await? {
                let admin = NewUser { roles: Some(vec![ADMIN.into()]), ..NewUser::new(email) };
                let admin =
                    work.system().typed().create(admin).await.map_err(|error| error.during("ONEFOLD_ADMIN_EMAIL"))?;
                work.db().set_meta(OPERATOR_ID, &admin.id.to_string()).await?;
            }
            Ok(())
        };
        engine.write(UnitOptions::new(&Requester::new(None, Surface::Cli), "first_start"), first_start).await?;
    }
    let id = engine.store.reader().meta(OPERATOR_ID).await?.unwrap_or_default().parse()?;
    engine.module::<Identity>()?.operator_id.get_or_init(|| id);
    Ok(())
}

impl Module for Identity {
    #[boxed]
    async fn start(&self, engine: &Engine) -> Result<()> {
        let (global, tenant) = (engine.registry.roles.global(), engine.registry.roles.tenant());
        let settings = [
            ("ONEFOLD_SECOND_FACTOR_ROLES", &self.policy.factor_roles, [global.clone(), tenant].concat()),
            ("ONEFOLD_OIDC_ROLES", &self.policy.provider_roles, global),
        ];
        settings.into_iter().try_for_each(|(setting, roles, known)| {
            let unknown = roles.iter().find(|role| !known.contains(&role.as_str()));
            unknown.map_or(Ok(()), |role| Err(Error::invalid(spelling::unknown("role", role, &known)).during(setting)))
        })
    }

    /// Nothing depends on it: every lookup checks the time.
    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        let (store, now) = (&engine.store, Utc::now());
        store.apply(TokenRow::TABLE.delete([TokenRow::expires_at.lt(now)])).await?;
        store.apply(TryRow::TABLE.delete([TryRow::expires_at.lt(now)])).await?;
        store.apply(CredentialRow::TABLE.delete([CredentialRow::expires_at.lt(now)])).await.map(drop)
    }

    #[boxed]
    async fn check_caller(&self, engine: &Engine, then: &Caller) -> Result<()> {
        let Some(now) = caller_again(engine, Access::of(then), &then.proof).await? else {
            return Err(Error::new(Code::Unauthenticated, "Your access ended while this call was under way."));
        };
        let is_whole = now.scope >= then.scope
            && (now.tenant.is_none() || now.tenant == then.tenant)
            && now.email == then.email
            && then.roles.iter().all(|role| now.roles.contains(role))
            && then.memberships.iter().all(|(tenant, role)| {
                now.role_in(*tenant).is_some_and(|held| held == role || engine.registry.roles.covers(held, role))
            });
        is_whole.then_some(()).ok_or_else(|| Error::forbidden("Your rights changed while this call was under way."))
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }
}

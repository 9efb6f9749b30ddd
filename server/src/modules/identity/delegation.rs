//! A caller's rights, written down for work that goes on after the request: a link, a run or a proposal.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    access::Access,
    callers::{caller_with_credential, caller_with_id, operator_caller},
    module::Identity,
    services::service_caller,
};
use crate::{
    engine::Engine,
    schema::{ADMIN, AuthMethod, Budget, Caller, Code, Error, Result, Scope},
};

/// It names the credential rather than copying its rights, so it follows changes of role and ends with the grant.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delegation {
    #[serde(flatten)]
    access: Access,
    proof: AuthMethod,
    scope: Scope,
    pub client: Option<String>,
    #[serde(default)]
    pub is_agent: bool,
    /// That of a gateway's agent, who has no credential here.
    #[serde(default)]
    budget: Option<Budget>,
}

impl Delegation {
    /// For what goes on after its user has changed their password.
    pub fn standing(caller: &Caller) -> Result<Self> {
        let is_person = matches!(caller.proof, AuthMethod::Session | AuthMethod::User);
        match Self::of(caller) {
            Self { proof: AuthMethod::Gateway { .. }, .. } => {
                Err(Error::forbidden("A gateway's token cannot start what has no end."))
            }
            own if is_person => Ok(Self { proof: AuthMethod::Standing, ..own }),
            own => Ok(own),
        }
    }

    pub fn of(caller: &Caller) -> Self {
        let Caller { proof, scope, client, is_agent, budget, .. } = caller.clone();
        let budget = budget.filter(|_| matches!(proof, AuthMethod::Gateway { .. }));
        Self { access: Access::of(caller), proof, scope, client, is_agent, budget }
    }

    /// A command that has not been given the static token cannot check it. The operator's word is as good.
    pub fn as_seen_by(&self, engine: &Engine, approver: &Caller) -> Result<Self> {
        let is_unknown =
            matches!(self.proof, AuthMethod::AdminToken(_)) && engine.module::<Identity>()?.admin_token.is_none();
        let proof = if is_unknown && approver.proof == AuthMethod::Operator { &approver.proof } else { &self.proof };
        Ok(Self { proof: proof.clone(), ..self.clone() })
    }
}

/// The proof that the static admin token gives. It is keyed, since a person may have chosen the token.
pub fn admin_token_proof(engine: &Engine, token: &str) -> AuthMethod {
    AuthMethod::AdminToken(Sha256::new_with_prefix(&engine.seal_key).chain_update(token).finalize().to_vec())
}

/// The user as they are now, while what vouched for them stands.
pub async fn caller_again(engine: &Engine, access: Access, proof: &AuthMethod) -> Result<Option<Caller>> {
    let admin_token = engine.module::<Identity>()?.admin_token.as_deref().map(|token| admin_token_proof(engine, token));
    Ok(match proof {
        AuthMethod::Credential(id) => caller_with_credential(engine, *id).await?,
        AuthMethod::AdminToken(_) if admin_token.as_ref() != Some(proof) => None,
        AuthMethod::AdminToken(_) | AuthMethod::Operator => Some(operator_caller(engine).await?),
        AuthMethod::Service(run) => service_caller(engine, access.user_id, run).await?,
        AuthMethod::Standing => caller_with_id(engine, access.user_id).await?,
        AuthMethod::Session | AuthMethod::User | AuthMethod::Gateway { .. } => {
            caller_with_id(engine, access.user_id).await?.filter(|caller| Access::of(caller) == access)
        }
    })
}

/// The caller as they are now.
pub async fn resume_caller(engine: &Engine, delegation: &Delegation) -> Result<Caller> {
    let Delegation { access, proof, scope, client, is_agent, budget } = delegation.clone();
    let caller = caller_again(engine, access, &proof).await?;
    let caller = caller.map(|mut caller| {
        caller.roles.retain(|role| role != ADMIN || !matches!(proof, AuthMethod::Gateway { is_trusted: false, .. }));
        Caller {
            scope: scope.min(caller.scope),
            is_agent: is_agent || caller.is_agent,
            client,
            proof,
            budget: budget.or(caller.budget),
            ..caller
        }
    });
    caller.ok_or_else(|| Error::new(Code::Forbidden, "The access with which this was started has ended."))
}

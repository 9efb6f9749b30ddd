//! A caller's rights, written down for work that goes on after the request: a link, or a run.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Access;
use crate::{
    Caller, Code, Error, Result,
    caller::{Proof, Scope},
    engine::Engine,
};

/// It names the credential rather than copying its rights, so it follows changes of role and ends with the grant.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mandate {
    #[serde(flatten)]
    access: Access,
    proof: Proof,
    scope: Scope,
    client: Option<String>,
}

impl Caller {
    pub(crate) fn mandate(&self) -> Result<Mandate> {
        if matches!(self.proof, Proof::Gateway { .. }) {
            return Err(Error::forbidden("A gateway's token cannot start a link or a run, which would outlast it."));
        }
        Ok(Mandate { access: self.access(), proof: self.proof.clone(), scope: self.scope, client: self.client.clone() })
    }
}

impl Engine {
    /// The proof that the static admin token gives. It is keyed, since a person may have chosen the token.
    pub(crate) fn admin_token_proof(&self, token: &str) -> Proof {
        Proof::AdminToken(Sha256::new_with_prefix(&self.seal_key).chain_update(token).finalize().to_vec())
    }

    /// The user as they are now, while what vouched for them stands.
    pub(super) async fn caller_again(&self, access: Access, proof: &Proof) -> Result<Option<Caller>> {
        let admin_token = self.site.admin_token.as_deref().map(|token| self.admin_token_proof(token));
        Ok(match proof {
            Proof::Credential(id) => self.caller_with_credential("id", (*id).into()).await?,
            Proof::AdminToken(_) if admin_token.as_ref() != Some(proof) => None,
            Proof::AdminToken(_) | Proof::Operator => Some(self.operator().await?),
            Proof::Session | Proof::User | Proof::Gateway { .. } => {
                self.caller_with_id(access.user_id).await?.filter(|caller| caller.access() == access)
            }
        })
    }

    /// The caller as they are now.
    pub(crate) async fn resume(&self, mandate: &Mandate) -> Result<Caller> {
        let Mandate { access, proof, scope, client } = mandate.clone();
        let caller = self.caller_again(access, &proof).await?;
        let caller = caller.map(|caller| Caller { scope: scope.min(caller.scope), client, proof, ..caller });
        caller.ok_or_else(|| Error::new(Code::Forbidden, "The access with which this was started has ended."))
    }
}

//! Makes a link, and what it stands for.

use chrono::{SubsecRound, TimeDelta, Utc};
use onefold_macros::output;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    engine::{Module, Work},
    modules::{
        files::UploadTarget,
        identity::{Delegation, TemporaryToken},
        transfer::{Export, ImportOptions},
    },
    schema::{AuthMethod, Code, Error, Result, Timestamp, limits, secrets},
    store::{Keyring, Session},
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkPurpose {
    /// The handle is chosen beforehand, so that a model need not see the upload's answer.
    Upload {
        target: UploadTarget,
        handle: Uuid,
    },
    Import {
        entity: String,
        options: ImportOptions,
    },
    Export(Export),
    Download {
        entity: String,
        id: String,
        field: String,
    },
    Artifact {
        run_id: Uuid,
        artifact_id: Uuid,
    },
}

impl LinkPurpose {
    fn kind(&self) -> TemporaryToken {
        match self {
            LinkPurpose::Upload { .. } | LinkPurpose::Import { .. } => TemporaryToken::UploadLink,
            _ => TemporaryToken::DownloadLink,
        }
    }
}

/// What is stored under the hash of a link's secret.
#[derive(Serialize, Deserialize)]
pub struct LinkTerms {
    #[serde(rename = "mandate")]
    pub delegation: Delegation,
    pub purpose: LinkPurpose,
    pub expires_at: Timestamp,
    /// Whether a download uses it up. An upload always does.
    #[serde(default)]
    pub is_single_use: bool,
}

/// What holds for an agent's download links. Such a link passes through a model, and works for anyone.
#[derive(Clone, Copy)]
pub struct AgentLinks {
    pub lifetime: TimeDelta,
    pub is_single_use: bool,
}

impl AgentLinks {
    pub const USUAL: Self = Self { lifetime: TimeDelta::minutes(5), is_single_use: true };
}

impl Module for AgentLinks {}

/// Terms may name values, as a filter does, so only the link's holder can read them.
pub fn link_key(secret: &str) -> Result<std::sync::Arc<Keyring>> {
    Keyring::new(&[secret.to_owned()], true)
}

#[output]
pub struct Link {
    /// It needs no token, so treat it as a secret.
    pub url: String,
    pub expires_at: Timestamp,
}

/// Makes a link. A call that only reads has no transaction, so the link gets one of its own.
pub async fn make_link(work: &Work, purpose: LinkPurpose) -> Result<Link> {
    if work.db().transaction().is_ok() {
        return link_in(work, work.db(), purpose).await;
    }
    let db = work.engine().store.writer().await?;
    let link = link_in(work, &db, purpose).await?;
    db.commit().await.map(|()| link)
}

async fn link_in(work: &Work, db: &Session, purpose: LinkPurpose) -> Result<Link> {
    let (user, kind, secret) = (work.user()?, purpose.kind(), secrets::random());
    if TemporaryToken::count(db, user.id).await? >= limits::LIVE_LINKS {
        return Err(Error::new(
            Code::RateLimited,
            format!("You have {} links that have not expired.", limits::LIVE_LINKS),
        ));
    }
    let narrower = Some(work.engine().module::<AgentLinks>()?)
        .filter(|_| user.is_agent && matches!(kind, TemporaryToken::DownloadLink));
    // The service does not hear when a credential ends at its gateway.
    let is_brief = matches!(user.proof, AuthMethod::Gateway { .. });
    let lifetime = narrower.map_or(kind.lifetime(), |links| links.lifetime);
    let expires_at =
        (Utc::now() + if is_brief { lifetime.min(AgentLinks::USUAL.lifetime) } else { lifetime }).trunc_subsecs(0);
    let is_single_use = narrower.is_some_and(|links| links.is_single_use);
    let terms =
        serde_json::to_string(&LinkTerms { delegation: Delegation::of(user), purpose, expires_at, is_single_use })?;
    if terms.len() > limits::LINK_BYTES {
        return Err(Error::invalid(format!("A link's arguments may take {} KiB.", limits::LINK_BYTES >> 10)));
    }
    kind.store_until(db, &secret, Some(user.id), &link_key(&secret)?.encrypt(&terms)?, expires_at).await?;
    Ok(Link { url: work.engine().url_of(&format!("/links/{secret}")), expires_at })
}

//! Capability links: a secret in a URL that lets whoever has it move one file, as the link's maker.

mod serve;
mod tools;

use chrono::{SubsecRound, Utc};
use serde::{Deserialize, Serialize};
pub use serve::router;
use uuid::Uuid;

use crate::{
    Code, Cx, Error, Result, Timestamp,
    encryption::Keyring,
    files::Target,
    identity::{
        Mandate,
        secrets::{self, Pass},
    },
    limits, output,
    store::Session,
    transfer::{Export, ImportOptions},
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The handle is chosen beforehand, so that a model need not see the upload's answer.
    Upload {
        target: Target,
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

impl Purpose {
    fn pass(&self) -> Pass {
        match self {
            Purpose::Upload { .. } | Purpose::Import { .. } => Pass::UploadLink,
            _ => Pass::DownloadLink,
        }
    }
}

/// What is stored under the hash of a link's secret.
#[derive(Serialize, Deserialize)]
struct Terms {
    mandate: Mandate,
    purpose: Purpose,
    expires_at: Timestamp,
}

/// Terms may name values, as a filter does, so only the link's holder can read them.
fn key_of(secret: &str) -> Result<std::sync::Arc<Keyring>> {
    Keyring::new(&[secret.to_owned()], true)
}

#[output]
pub struct Link {
    /// It needs no token, so treat it as a secret.
    pub url: String,
    pub expires_at: Timestamp,
}

impl Cx {
    /// Makes a link. A call that only reads has no transaction, so the link gets one of its own.
    pub(crate) async fn link(&self, purpose: Purpose) -> Result<Link> {
        if self.db().transaction().is_ok() {
            return self.link_in(self.db(), purpose).await;
        }
        let db = self.engine().store.writer().await?;
        let link = self.link_in(&db, purpose).await?;
        db.commit().await.map(|()| link)
    }

    async fn link_in(&self, db: &Session, purpose: Purpose) -> Result<Link> {
        let (user, pass, secret) = (self.user()?, purpose.pass(), secrets::random());
        let live = "SELECT count(*) FROM onefold_passes WHERE user_id = $1 AND expires_at > $2";
        if db.one::<i64>(live, vec![user.id.into(), Utc::now().into()]).await? >= Some(limits::LIVE_LINKS) {
            return Err(Error::new(
                Code::RateLimited,
                format!("You have {} links that have not expired.", limits::LIVE_LINKS),
            ));
        }
        let expires_at = (Utc::now() + pass.lifetime()).trunc_subsecs(0);
        let terms = serde_json::to_string(&Terms { mandate: user.mandate()?, purpose, expires_at })?;
        if terms.len() > limits::LINK_BYTES {
            return Err(Error::invalid(format!("A link's arguments may take {} KiB.", limits::LINK_BYTES >> 10)));
        }
        pass.store(db, &secret, Some(user.id), &key_of(&secret)?.encrypt(&terms)?).await?;
        Ok(Link { url: self.engine().site.url_of(&format!("/links/{secret}")), expires_at })
    }
}

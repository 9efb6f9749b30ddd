//! Idempotency keys: a retried write gets the first answer again, and changes nothing.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};

use super::Cx;
use crate::{
    Error, Result,
    query::{Cond, Select},
    registry::{Action, Operation, Record},
};

const KEPT: TimeDelta = TimeDelta::hours(24);
const THIS_KEY: &str = "user_id = $1 AND operation = $2 AND key = $3";

pub(crate) enum Claim {
    Fresh,
    Answered(Map<String, Json>),
}

/// A record that the answer may show, with the fields that the caller could read then.
#[derive(Serialize, Deserialize)]
struct Witness {
    entity: String,
    id: String,
    tenant: Option<uuid::Uuid>,
    fields: Vec<String>,
}

impl Cx {
    fn key_values(&self, key: &str) -> Result<Vec<sea_orm::Value>> {
        let caller =
            self.caller().ok_or_else(|| Error::field(Operation::IDEMPOTENCY_KEY, "Needs a signed-in caller."))?;
        Ok(vec![caller.id.into(), self.call.operation.into(), key.into()])
    }

    /// Takes the key for this transaction. A concurrent call with the same key waits here until this one ends.
    pub(crate) async fn claim(&self, key: &str, arguments: &Json) -> Result<Claim> {
        let (db, this_key) = (self.db(), self.key_values(key)?);
        let mut canonical = arguments.clone();
        canonical.sort_all_objects();
        // Keyed, since the arguments may hold a secret that is short enough to guess.
        let digest =
            Sha256::new_with_prefix(&self.call.engine.seal_key).chain_update(canonical.to_string()).finalize().to_vec();

        db.lock_purges(false).await?;
        self.track_sources();
        let expired = [this_key[0].clone(), (self.now() - KEPT).into()];
        db.run("DELETE FROM onefold_idempotency WHERE user_id = $1 AND created_at < $2", expired.into()).await?;
        let insert = "INSERT INTO onefold_idempotency (user_id, operation, key, digest, change_id, created_at, answer, witnesses) \
                      VALUES ($1, $2, $3, $4, $5, $6, '', '') ON CONFLICT (user_id, operation, key) \
                      DO UPDATE SET digest = $4, change_id = $5, created_at = $6 \
                      WHERE onefold_idempotency.answer = '' AND onefold_idempotency.digest <> $4";
        let claim = vec![digest.clone().into(), self.call.change_id.into(), self.now().into()];
        if db.run(insert, [this_key.clone(), claim].concat()).await? == 1 {
            return Ok(Claim::Fresh);
        }

        let rows = db
            .fetch(&format!("SELECT digest, answer, witnesses FROM onefold_idempotency WHERE {THIS_KEY}"), this_key)
            .await?;
        let row =
            rows.first().ok_or_else(|| Error::conflict("The idempotency key is in use. Try again.").lost_race())?;
        let (first, answer, witnesses): (Vec<u8>, String, String) = row.try_get_many_by_index()?;
        if first != digest {
            return Err(Error::field(
                Operation::IDEMPOTENCY_KEY,
                "Was used with other arguments. Use a new key for a new request.",
            ));
        }
        if answer.is_empty() {
            return Err(Error::conflict("This request was carried out before. Its answer has been erased by a purge."));
        }
        self.authorize_replay(serde_json::from_str(&witnesses)?).await?;
        Ok(Claim::Answered(serde_json::from_str(&answer)?))
    }

    /// The first answer is given again only while the caller can still see all that it may show.
    async fn authorize_replay(&self, witnesses: Vec<Witness>) -> Result<()> {
        let view = self.callers_view();
        let in_reach = |tenant| {
            view.caller
                .is_some_and(|caller| caller.role_in(tenant).is_some() || (caller.is_admin() && caller.reaches(tenant)))
        };
        for witness in witnesses {
            let entity = view.registry.entities.iter().find(|entity| entity.lineage == witness.entity);
            let Some((entity, Ok(key))) = entity.map(|entity| (entity, entity.parse_id(&witness.id))) else { continue };
            let seen = match self.fetch(&Select::whole(entity, Cond::key(entity, &key))).await?.pop() {
                Some(record) => self.sight(&view, &record).await?,
                // Of a row that is gone, only its entity and its tenant are left to ask about.
                None if view.may(entity, Action::Read) && witness.tenant.is_none_or(in_reach) => continue,
                None => None,
            };
            let shown = entity.fields.iter().filter(|field| witness.fields.iter().any(|name| name == field.lineage));
            if !seen.is_some_and(|seen| shown.into_iter().all(|field| seen.cell(field).is_some())) {
                return Err(Error::forbidden(
                    "This request was carried out before, but you may no longer see its result.",
                ));
            }
        }
        Ok(())
    }

    pub(crate) async fn remember(&self, key: &str, answer: &Map<String, Json>) -> Result<()> {
        let written = self.visible_entries().await?.into_iter().filter(|(entry, _)| entry.action != Action::Delete);
        let mut shown: Vec<Record> = written.map(|(_, seen)| seen).collect();
        let unchanged = self.ledger().unchanged.clone();
        for record in &unchanged {
            shown.extend(self.sight(&self.callers_view(), record).await?);
        }
        let witnesses = shown.iter().map(|seen| Witness {
            entity: seen.entity.lineage.to_owned(),
            id: seen.id(),
            tenant: seen.tenant(),
            fields: seen
                .entity
                .fields
                .iter()
                .filter(|field| field.read.is_some() && seen.cell(field).is_some())
                .map(|field| field.lineage.to_owned())
                .collect(),
        });
        let stored =
            vec![serde_json::to_string(answer)?.into(), serde_json::to_string(&witnesses.collect::<Vec<_>>())?.into()];
        self.take_sources().store(self.db(), self.change_id()).await?;
        let update = format!("UPDATE onefold_idempotency SET answer = $4, witnesses = $5 WHERE {THIS_KEY}");
        self.db().run(&update, [self.key_values(key)?, stored].concat()).await.map(drop)
    }

    /// The key stays, so that a retry does not make the write again.
    pub(super) async fn forget_answer(&self, change_id: uuid::Uuid) -> Result<()> {
        let forget = "UPDATE onefold_idempotency SET answer = '', witnesses = '' WHERE change_id = $1";
        self.db().run(forget, vec![change_id.into()]).await.map(drop)
    }
}

impl super::Engine {
    /// Drops the answers that are past keeping, and the sources of the answers and runs that are gone.
    pub async fn sweep(&self) -> Result<()> {
        let lapsed = (chrono::Utc::now() - KEPT).into();
        self.store.write("DELETE FROM onefold_idempotency WHERE created_at < $1", vec![lapsed]).await?;
        let orphans = "DELETE FROM onefold_sources WHERE NOT EXISTS (SELECT 1 FROM onefold_runs WHERE id = holder) \
                       AND NOT EXISTS (SELECT 1 FROM onefold_idempotency WHERE change_id = holder)";
        self.store.write(orphans, Vec::new()).await.map(drop)
    }
}

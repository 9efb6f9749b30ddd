//! Idempotency keys: a retried write gets the first answer again, and changes nothing.

use chrono::{TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    preview::visible_entries,
    sources::{track_sources, tracked_sources},
    work::Work,
};
use crate::{
    engine::{fetch_records, visible_part},
    schema::{Action, Error, Field, Object, Operation, Record, Registry, Result, Timestamp},
    sql::{Cond, Select, Table, lookup, table},
    store::{Session, Store},
};

const KEPT: TimeDelta = TimeDelta::hours(24);

table!(
    /// An answer is empty until its write has ended, and after a purge.
    AnswerRow = Table::new("onefold_idempotency"), {
        user_id: Uuid, operation: String, key: String, digest: Vec<u8>, change_id: Uuid, created_at: Timestamp,
        answer: String, witnesses: String,
    }
);

/// A record that the answer may show, with the fields that the caller could read then.
#[derive(Serialize, Deserialize)]
struct ShownRecord {
    entity: String,
    id: String,
    tenant: Option<uuid::Uuid>,
    fields: Vec<String>,
}

/// Makes a write, unless one with this key has been made: then it gives that one's answer.
pub async fn idempotent(
    work: &Work,
    key: Option<&str>,
    arguments: &Json,
    write: impl Future<Output = Result<Object>>,
) -> Result<Object> {
    let Some(key) = key.filter(|_| !work.unit.dry_run) else { return write.await };
    let caller = work.caller().ok_or_else(|| Error::field(Operation::IDEMPOTENCY_KEY, "Needs a signed-in caller."))?;
    if let Some(answer) = Box::pin(claim_key(work, caller.id, key, arguments)).await? {
        return Ok(answer);
    }
    let answer = write.await?;
    Box::pin(keep_answer(work, &answer)).await.map(|()| answer)
}

fn names_withheld(registry: &Registry, arguments: &Json) -> bool {
    let withheld = registry.entities.iter().flat_map(|entity| &entity.fields).filter(|field| field.withheld);
    has_member(arguments, &withheld.flat_map(Field::names).collect::<Vec<_>>())
}

/// At any depth.
fn has_member(given: &Json, names: &[&str]) -> bool {
    match given {
        Json::Object(members) => {
            members.iter().any(|(name, value)| names.contains(&name.as_str()) || has_member(value, names))
        }
        Json::Array(items) => items.iter().any(|item| has_member(item, names)),
        _ => false,
    }
}

/// Takes the key for this transaction, or gives its answer. A concurrent call with the same key waits here until this one ends.
async fn claim_key(work: &Work, user_id: Uuid, key: &str, arguments: &Json) -> Result<Option<Object>> {
    let (db, operation, mut canonical) = (work.db(), work.unit.operation, arguments.clone());
    canonical.sort_all_objects();
    // An agent must not learn that it has guessed a withheld value which its user's program wrote.
    if work.view().is_agent() && names_withheld(work.engine().registry, arguments) {
        canonical = Json::Array(vec![canonical]);
    }

    // Keyed, since the arguments may hold a secret that is short enough to guess.
    let digest =
        Sha256::new_with_prefix(&work.engine().seal_key).chain_update(canonical.to_string()).finalize().to_vec();
    db.lock_purges(false).await?;
    track_sources(work);
    db.apply(AnswerRow::TABLE.delete([AnswerRow::user_id.eq(user_id), AnswerRow::created_at.lt(work.now() - KEPT)]))
        .await?;
    let this_call = [
        AnswerRow::digest.set(digest.clone()),
        AnswerRow::change_id.set(work.change_id()),
        AnswerRow::created_at.set(work.now()),
    ];
    let blank = [
        AnswerRow::user_id.set(user_id),
        AnswerRow::operation.set(operation),
        AnswerRow::key.set(key),
        AnswerRow::answer.set(""),
        AnswerRow::witnesses.set(""),
    ];
    let claim = AnswerRow::TABLE.insert(blank.into_iter().chain(this_call.clone())).or_update(
        (AnswerRow::user_id, AnswerRow::operation, AnswerRow::key),
        this_call,
        [AnswerRow::answer.eq(""), AnswerRow::digest.ne(digest.clone())],
    );
    if db.apply(claim).await? == 1 {
        return Ok(None);
    }
    let this_key = [AnswerRow::user_id.eq(user_id), AnswerRow::operation.eq(operation), AnswerRow::key.eq(key)];
    let kept = db.first(lookup((AnswerRow::digest, AnswerRow::answer, AnswerRow::witnesses), this_key)).await?;
    let (first, answer, witnesses) =
        kept.ok_or_else(|| Error::conflict("The idempotency key is in use. Try again.").lost_race())?;
    if first != digest {
        return Err(Error::field(
            Operation::IDEMPOTENCY_KEY,
            "Was used with other arguments. Use a new key for a new request.",
        ));
    } else if answer.is_empty() {
        return Err(Error::conflict("This request was carried out before. Its answer has been erased by a purge."));
    }
    authorize_replay(work, &witnesses).await?;
    Ok(Some(serde_json::from_str(&answer)?))
}

/// What [`authorize_replay`] takes, for an answer that is given again later.
pub async fn witnesses_of(work: &Work) -> Result<String> {
    let written = visible_entries(work).await?.into_iter().filter(|(entry, _)| entry.action != Action::Delete);
    let mut shown: Vec<Record> = written.map(|(_, seen)| seen).collect();
    let unchanged = work.state().unchanged.clone();
    for record in &unchanged {
        shown.extend(visible_part(work, &work.callers_view(), record).await?);
    }
    let witnesses = shown.iter().map(|seen| {
        let fields = seen
            .entity
            .fields
            .iter()
            .filter(|field| (field.read.is_some() || field.withheld) && seen.cell(field).is_some());
        ShownRecord {
            entity: seen.entity.audit_name.to_owned(),
            id: seen.id(),
            tenant: seen.tenant(),
            fields: fields.map(|field| field.audit_name.to_owned()).collect(),
        }
    });
    Ok(serde_json::to_string(&witnesses.collect::<Vec<_>>())?)
}

async fn keep_answer(work: &Work, answer: &Object) -> Result<()> {
    let kept =
        [AnswerRow::answer.set(serde_json::to_string(answer)?), AnswerRow::witnesses.set(witnesses_of(work).await?)];
    tracked_sources(work).store(work.db(), work.change_id()).await?;
    work.db().apply(AnswerRow::TABLE.update(kept, [AnswerRow::change_id.eq(work.change_id())])).await.map(drop)
}

/// The key stays, so that a retry does not make the write again.
pub async fn forget_answer(db: &Session, change_id: Uuid) -> Result<()> {
    db.apply(
        AnswerRow::TABLE
            .update([AnswerRow::answer.set(""), AnswerRow::witnesses.set("")], [AnswerRow::change_id.eq(change_id)]),
    )
    .await
    .map(drop)
}

pub async fn expire_answers(store: &Store) -> Result<()> {
    store.apply(AnswerRow::TABLE.delete([AnswerRow::created_at.lt(Utc::now() - KEPT)])).await.map(drop)
}

/// The first answer is given again only while the caller can still see all that it may show.
pub async fn authorize_replay(work: &Work, witnesses: &str) -> Result<()> {
    let view = work.callers_view();
    let in_reach = |tenant| {
        view.caller
            .is_some_and(|caller| caller.role_in(tenant).is_some() || (caller.is_admin() && caller.reaches(tenant)))
    };
    for witness in serde_json::from_str::<Vec<ShownRecord>>(witnesses)? {
        let entity = view.registry.audited_entity(&witness.entity);
        let Some((entity, Ok(key))) = entity.map(|entity| (entity, entity.parse_id(&witness.id))) else { continue };
        let shown = entity.fields.iter().filter(|field| witness.fields.iter().any(|name| name == field.audit_name));
        let may_read = view.may(entity, Action::Read) && !shown.clone().any(|field| view.mask(entity, field).is(false));
        let seen = match fetch_records(work, &Select::whole(entity, Cond::key(entity, &key))).await?.pop() {
            Some(record) => visible_part(work, &view, &record).await?,
            // Of a row that is gone, only its entity, its fields and its tenant are left to ask about.
            None if may_read && witness.tenant.is_none_or(in_reach) => continue,
            None => None,
        };

        if !seen.is_some_and(|seen| shown.into_iter().all(|field| seen.cell(field).is_some())) {
            return Err(Error::forbidden("This request was carried out before, but you may no longer see its result."));
        }
    }
    Ok(())
}

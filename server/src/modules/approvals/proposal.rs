//! A proposal as it is stored.

use chrono::{TimeDelta, Utc};
use onefold_macros::enumeration;
use sea_orm::sea_query::{Expr, ExprTrait};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{plan::Plan, reason::Reason};
use crate::{
    engine::{Engine, Module},
    modules::{files::withdraw_file, identity::Delegation},
    schema::{Caller, Error, Operation, ProposalLink, Registry, Result, Timestamp},
    sql::{Assignment, Table, lookup, table},
    store::Session,
};

table!(ProposalRow = Table::new("onefold_proposals"), {
    id: Uuid, user_id: Uuid, credential_id: Uuid, call_key: Vec<u8>, is_shared: bool, tenant_id: Uuid | null,
    terms: String, request: String | null, plan: String | null, file_id: Uuid | null, run_id: Uuid | null,
    status: Status, approvers: String, rejected_by: Uuid | null, reason: String | null, change_id: Uuid | null,
    result: String | null, witnesses: String | null, created_at: Timestamp, expires_at: Timestamp,
    started_at: Timestamp | null, ended_at: Timestamp | null, is_noticed: bool,
});

#[enumeration]
pub enum Status {
    Pending,
    Applied,
    Rejected,
    Stale,
    Expired,
}

/// What approval runs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Call {
        arguments: Json,
        idempotency_key: Option<String>,
    },
    /// As the module of imports describes one.
    Import(Json),
    /// A run's step, by its name.
    Step {
        run_id: Uuid,
        name: String,
    },
}

impl Request {
    /// It is keyed, since the arguments may hold a secret that is short enough to guess.
    pub fn key(&self, engine: &Engine, caller: &Caller, operation: &str) -> Result<Vec<u8>> {
        let mut request = serde_json::to_value(self)?;
        // A model may make up a new key for each try.
        for terms in
            request.as_object_mut().filter(|_| caller.is_agent).into_iter().flat_map(|request| request.values_mut())
        {
            terms[Operation::IDEMPOTENCY_KEY] = Json::Null;
        }
        let mut call = json!([caller.credential_id(), caller.is_agent, caller.client, operation, request]);
        call.sort_all_objects();
        Ok(Sha256::new_with_prefix(&engine.seal_key).chain_update(call.to_string()).finalize().to_vec())
    }
}

/// Who asks, and why it waits. It holds no value of a record.
#[derive(Serialize, Deserialize)]
pub struct Terms {
    pub delegation: Delegation,
    /// The one tenant that the credential reaches, where it is narrowed to one.
    pub only_tenant: Option<Uuid>,
    pub surface: String,
    pub operation: String,
    /// What a generic tool or an import was called on.
    pub entity: Option<String>,
    pub reasons: Vec<Reason>,
    pub tenants: Vec<Uuid>,
    pub fingerprint: String,
    /// Whether applying it does what no rollback takes back.
    pub acts_outside: bool,
}

pub struct Proposal {
    pub id: Uuid,
    pub user_id: Uuid,
    pub terms: Terms,
    pub status: Status,
    pub approvers: Vec<Uuid>,
    /// A reviewer's, or why it is stale.
    pub reason: Option<String>,
    pub run_id: Option<Uuid>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    /// Whether it is approved, and on its way to a commit.
    pub has_started: bool,
}

const INTERRUPTED: &str =
    "The server stopped while it was being applied. It stored nothing, but may have had its outside effects.";

pub fn is_pending() -> Expr {
    ProposalRow::status.is(Status::Pending).and(ProposalRow::expires_at.gt(Utc::now()))
}

impl Proposal {
    /// Newest first.
    pub async fn find(registry: &Registry, db: &Session, conds: Vec<Expr>, limit: usize) -> Result<Vec<Self>> {
        use ProposalRow as Row;
        let columns = (
            Row::id,
            Row::user_id,
            Row::terms,
            Row::status,
            Row::approvers,
            Row::reason,
            Row::run_id,
            Row::created_at,
            Row::expires_at,
            Row::started_at,
        );
        let rows = db.all(lookup(columns, conds).descending(Row::id).limit(limit)).await?.into_iter();
        let proposals =
            rows.map(|(id, user_id, terms, status, approvers, reason, run_id, created_at, expires_at, started_at)| {
                let terms: Terms = serde_json::from_str(&terms)?;
                let most = registry.operation(&terms.operation).map(|operation| operation.timeout).unwrap_or_default();
                let was_interrupted =
                    terms.acts_outside && started_at.is_some_and(|at| at + most + TimeDelta::minutes(1) < Utc::now());
                let (status, reason) = match status {
                    Status::Pending if was_interrupted => (Status::Stale, Some(INTERRUPTED.into())),
                    Status::Pending if expires_at <= Utc::now() => (Status::Expired, reason),
                    status => (status, reason),
                };
                let (approvers, has_started) = (serde_json::from_str(&approvers)?, started_at.is_some());
                Ok(Self { id, user_id, terms, status, approvers, reason, run_id, created_at, expires_at, has_started })
            });
        proposals.collect()
    }

    pub async fn newest(registry: &Registry, db: &Session, cond: Expr) -> Result<Option<Self>> {
        Ok(Self::find(registry, db, vec![cond], 1).await?.pop())
    }

    pub fn this(&self) -> Expr {
        ProposalRow::id.eq(self.id)
    }

    /// `None` once it has been erased.
    pub async fn plan(&self, db: &Session) -> Result<Option<Plan>> {
        let stored = db.first(lookup(ProposalRow::plan, [self.this()])).await?.flatten();
        Ok(stored.map(|plan| serde_json::from_str(&plan)).transpose()?)
    }

    /// With the file that it holds.
    pub async fn request(&self, engine: &Engine) -> Result<(Request, Option<Uuid>)> {
        let stored =
            engine.store.reader().first(lookup((ProposalRow::request, ProposalRow::file_id), [self.this()])).await?;
        let (request, file_id) = stored.unwrap_or_default();
        let request = match engine.keyring.decrypt(&request.unwrap_or_default()) {
            Err(error) if engine.keyring.is_required => return Err(error),
            request => request.ok().and_then(|request| serde_json::from_str(&request).ok()),
        };
        Ok((request.ok_or_else(|| Error::conflict("Its arguments can no longer be read."))?, file_id))
    }

    pub fn link(&self, engine: &Engine) -> ProposalLink {
        let url = engine.url_of(&format!("/console/proposals/{}", self.id));
        ProposalLink { id: self.id.to_string(), url, is_pending: self.status == Status::Pending }
    }
}

/// The request may hold secrets, and is of no more use.
pub fn ending(status: Status, reason: Option<&str>) -> [Assignment; 4] {
    [
        ProposalRow::status.set(status),
        ProposalRow::reason.set(reason.map(str::to_owned)),
        ProposalRow::ended_at.set(Utc::now()),
        ProposalRow::request.set(None),
    ]
}

/// Ends those that are pending, and gives how many there were. A run that waits for one goes on.
pub async fn end_proposals(
    engine: &Engine,
    db: &Session,
    which: Expr,
    status: Status,
    reason: Option<&str>,
) -> Result<usize> {
    let (open, mut ended) = (ProposalRow::status.is(Status::Pending).and(which), 0);
    for id in db.all(lookup(ProposalRow::id, [open.clone()])).await? {
        let end = ProposalRow::TABLE.update(ending(status, reason), [ProposalRow::id.eq(id), open.clone()]);
        let Some((file_id, run_id)) = db.apply_returning(end, (ProposalRow::file_id, ProposalRow::run_id)).await?
        else {
            continue;
        };
        if let Some(id) = file_id {
            withdraw_file(db, id).await?;
        }
        if let Some((id, jobs)) = run_id.zip(engine.modules().find_map(Module::jobs)) {
            jobs.wake(db, id).await?;
        }
        ended += 1;
    }
    Ok(ended)
}

/// Makes the pending ones stale, where no run is left to tell: those of one run, or all.
pub async fn withdraw_proposals(db: &Session, run_id: Option<Uuid>, why: &str) -> Result<()> {
    // `secret-key forget` may meet a database that is yet to be migrated.
    if !db.has_table(ProposalRow::TABLE.name).await? {
        return Ok(());
    }
    let which =
        [ProposalRow::status.is(Status::Pending)].into_iter().chain(run_id.map(|id| ProposalRow::run_id.eq(id)));
    db.apply(ProposalRow::TABLE.update(ending(Status::Stale, Some(why)), which)).await.map(drop)
}

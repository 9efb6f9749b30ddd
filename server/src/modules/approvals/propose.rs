//! Rehearses a change that needs approval, and stores it as a proposal.

use chrono::{SubsecRound, TimeDelta, Utc};
use sea_orm::sea_query::ExprTrait;
use uuid::Uuid;

use super::{
    plan::Plan,
    proposal::{Proposal, ProposalRow as Row, Request, Status, Terms, end_proposals, is_pending},
    reason::describe_all,
    review::Review,
};
use crate::{
    engine::{
        Engine, Rehearsals, Requester, Sources, UnitOptions, Work, first_notes, retrying, track_sources,
        tracked_sources,
    },
    modules::{files::keep_uploads, identity::Delegation},
    schema::{Caller, Code, Error, Result, limits, sign_in},
    sql::Mutation,
    store::Session,
};

pub const LIFETIME: TimeDelta = TimeDelta::days(7);
/// For so long a repeat of a rejected call gets the same answer, so that an agent cannot wear a person down.
const REJECTION_LASTS: TimeDelta = TimeDelta::hours(1);

pub struct Draft<'a> {
    pub options: UnitOptions<'a>,
    pub request: Request,
    pub entity: Option<String>,
    /// A stored file that the request needs.
    pub file_id: Option<Uuid>,
    /// Makes a run wait. It commits with the proposal, and must touch a row.
    pub pause: Option<&'a (dyn Fn() -> Mutation + Sync)>,
}

impl<'a> Draft<'a> {
    pub fn new(options: UnitOptions<'a>, request: Request) -> Self {
        Self { options, request, entity: None, file_id: None, pause: None }
    }
}

/// What one rehearsal has shown.
struct Rehearsed {
    review: Review,
    sources: Sources,
    /// With the help of a second.
    fingerprint: String,
    /// The last before it.
    last_purge: i64,
}

async fn rehearse<T, F: Future<Output = Result<T>>>(
    rehearsals: &mut Rehearsals,
    options: UnitOptions<'_>,
    job: impl FnOnce(Work) -> F,
) -> Result<Rehearsed> {
    let planned = |work: Work| async move {
        Review::of(&work).await?.plan = Some(Plan::default());
        track_sources(&work);
        job(work).await
    };
    let (work, outcome) = rehearsals.run(options, planned).await?;
    if let Err(error) = outcome {
        error.into_confirmation()?;
    }
    let mut review = std::mem::take(&mut *Review::of(&work).await?);
    if let Some(plan) = &mut review.plan {
        plan.notes = first_notes(&work);
    }
    Ok(Rehearsed { review, sources: tracked_sources(&work), fingerprint: String::new(), last_purge: 0 })
}

/// Takes the job of a unit that has failed for want of approval. Gives the error for its caller.
pub async fn propose<T, F: Future<Output = Result<T>>>(
    engine: &Engine,
    draft: Draft<'_>,
    job: impl FnOnce(Work) -> F + Clone,
) -> Result<Error> {
    let (draft, caller) = (&draft, draft.options.requester.caller.as_deref().ok_or_else(sign_in)?);
    let attempt = move || {
        let (first, second) = (job.clone(), job.clone());
        async move {
            let last_purge = Sources::last_purge(&engine.store.reader()).await?;
            let mut rehearsals = Rehearsals::begin(engine).await?;
            let rehearsed = async {
                let first = rehearse(&mut rehearsals, draft.options, first).await?;
                Ok((first, rehearse(&mut rehearsals, draft.options, second).await?))
            };
            let outcome = rehearsed.await;
            let (first, second) = rehearsals.end(outcome).await?;
            let fingerprint = first.review.fingerprint.token(&second.review.fingerprint);
            store(engine, caller, draft, Rehearsed { fingerprint, last_purge, ..first }).await
        }
    };
    Ok(answer(engine, draft.options.requester, &retrying(attempt).await?))
}

/// That of the same call, if it is pending or has lately been rejected.
pub async fn earlier_proposal(engine: &Engine, db: &Session, call_key: Vec<u8>) -> Result<Option<Proposal>> {
    let is_rejected = Row::status.eq(Status::Rejected).and(Row::ended_at.gt(Utc::now() - REJECTION_LASTS));
    Proposal::newest(engine.registry, db, Row::call_key.eq(call_key).and(is_pending().or(is_rejected))).await
}

#[onefold_macros::boxed]
async fn store(engine: &Engine, caller: &Caller, draft: &Draft<'_>, first: Rehearsed) -> Result<Proposal> {
    if first.review.reasons.is_empty() {
        return Err(Error::new(
            Code::Unavailable,
            "The records changed while this call was checked. Nothing was done. Try again.",
        ));
    }
    let (db, key) = (engine.store.writer().await?, draft.request.key(engine, caller, draft.options.operation)?);
    db.lock_purges(false).await?;
    db.lock_id(caller.credential_id()).await?;
    if let Some(pause) = draft.pause
        && db.apply(pause()).await? == 0
    {
        return Err(Error::conflict("This run has been cancelled, or another worker has taken it over."));
    }
    let proposal = match earlier_proposal(engine, &db, key.clone()).await? {
        Some(earlier) if earlier.status == Status::Rejected => earlier,
        Some(earlier)
            if earlier.status == Status::Pending && first.review.fingerprint.matches(&earlier.terms.fingerprint) =>
        {
            earlier
        }
        earlier => {
            if let Some(earlier) = earlier.filter(|earlier| !earlier.has_started) {
                // Its plan goes, so that repeats cannot fill the database.
                db.apply(
                    Row::TABLE.update([Row::plan.set(None), Row::run_id.set(None)], [earlier.this(), is_pending()]),
                )
                .await?;
                let why = "The records have changed, and the same call has made a newer proposal.";
                end_proposals(engine, &db, earlier.this(), Status::Stale, Some(why)).await?;
            }
            insert(engine, &db, (caller, key), draft, first).await?
        }
    };
    engine.check_access(Some(caller)).await?;
    db.commit().await.map(|()| proposal)
}

async fn insert(
    engine: &Engine,
    db: &Session,
    (caller, key): (&Caller, Vec<u8>),
    draft: &Draft<'_>,
    Rehearsed { review, sources, fingerprint, last_purge }: Rehearsed,
) -> Result<Proposal> {
    let pending = db.first(Row::TABLE.count([Row::credential_id.eq(caller.credential_id()), is_pending()])).await?;
    if pending >= Some(limits::PENDING_PROPOSALS) {
        let most = limits::PENDING_PROPOSALS;
        return Err(Error::new(
            Code::RateLimited,
            format!("This needs approval, and {most} proposals wait already. Ask the person to decide on those."),
        ));
    }
    let Review { plan, reasons, tenants, acts_outside, .. } = review;
    let (plan, keyring) = (plan.unwrap_or_default(), &engine.keyring);
    if plan.has_secrets && draft.file_id.is_some() {
        return Err(Error::forbidden(
            "This needs approval, and a file with secrets in it is not kept for that. Ask the person to import it.",
        ));
    }
    let mut request = serde_json::to_string(&draft.request)?;
    if keyring.is_required || plan.has_secrets {
        keyring.hold(db).await?;
        request = keyring.encrypt(&request)?;
    }
    let (id, created_at) = (Uuid::now_v7(), Utc::now().trunc_subsecs(6));
    let run_id = if let Request::Step { run_id, .. } = draft.request { Some(run_id) } else { None };
    let is_shared =
        reasons.iter().filter_map(|reason| reason.declaration(engine.registry)).any(|(rule, _)| rule.by.is_some());
    let terms = Terms {
        delegation: Delegation::of(caller),
        only_tenant: caller.tenant,
        surface: draft.options.requester.surface.name().into(),
        operation: draft.options.operation.into(),
        entity: draft.entity.clone(),
        reasons: reasons.into_iter().collect(),
        tenants: tenants.into_iter().collect(),
        fingerprint,
        acts_outside,
    };
    let expires_at = created_at + LIFETIME;
    db.apply(Row::TABLE.insert([
        Row::id.set(id),
        Row::user_id.set(caller.id),
        Row::credential_id.set(caller.credential_id()),
        Row::call_key.set(key),
        Row::is_shared.set(is_shared),
        Row::tenant_id.set(terms.tenants.first().copied().filter(|_| terms.tenants.len() == 1)),
        Row::terms.set(serde_json::to_string(&terms)?),
        Row::request.set(request),
        Row::plan.set(serde_json::to_string(&plan)?),
        Row::file_id.set(draft.file_id),
        Row::run_id.set(run_id),
        Row::created_at.set(created_at),
        Row::expires_at.set(expires_at),
    ]))
    .await?;
    keep_uploads(db, caller.id, &[plan.files, Vec::from_iter(draft.file_id)].concat(), expires_at).await?;
    sources.store(db, id).await?;
    if Sources::any_purged(db, id, last_purge).await? {
        return Err(Error::conflict("A record that this call used has been purged.").lost_race());
    }
    let (status, approvers) = (Status::Pending, Vec::new());
    Ok(Proposal {
        id,
        user_id: caller.id,
        terms,
        status,
        approvers,
        reason: None,
        run_id,
        created_at,
        expires_at,
        has_started: false,
    })
}

pub fn answer(engine: &Engine, requester: &Requester, proposal: &Proposal) -> Error {
    let (link, view) = (proposal.link(engine), requester.view(engine.registry));
    let why = describe_all(&proposal.terms.reasons, &view);
    let detail = match (link.is_pending, view.is_agent()) {
        (false, _) => format!(
            "Nothing has changed: a person has rejected this.{} Do not try it again, or another way, unless they ask.",
            proposal.reason.as_ref().map(|reason| format!(" Their reason: {reason:?}.")).unwrap_or_default()
        ),
        (true, true) => format!(
            "Nothing has changed yet: this needs a person's approval. {why} Tell the person what you have proposed, and that it \
             waits at {} for a decision. Do not try another way. Afterwards get_proposal gives the outcome.",
            link.url
        ),
        (true, false) => format!("Nothing has changed yet: this needs approval. {why} It waits at {}", link.url),
    };
    Error::proposed(link, detail)
}

//! Takes the deliveries that are due by a lease, tries them, and records what came of that.

use std::time::Duration;

use chrono::TimeDelta;
use onefold_macros::boxed;
use sea_orm::sea_query::{Expr, ExprTrait, LockBehavior, LockType};
use uuid::Uuid;

use super::{
    history::Attempt,
    table::{DeliveryRow as Row, DeliveryState, advance_lane},
};
use crate::{
    engine::{Engine, guarded},
    schema::{Code, Result},
    sql::lookup,
    store::Session,
};

pub const ATTEMPT_TIME: Duration = Duration::from_secs(20);
/// It outlasts an attempt, so it needs no renewal.
const LEASE: TimeDelta = TimeDelta::seconds(40);
/// The seconds after each failure: 32 hours in all.
const PAUSES: [i64; 8] = [5, 60, 300, 1_800, 7_200, 18_000, 36_000, 50_400];
const KEPT_ATTEMPTS: usize = 20;
const ANSWER_CHARS: usize = 500;

pub struct Delivery {
    pub id: Uuid,
    pub place: i64,
    pub subject: String,
    pub about: String,
    pub content: Option<String>,
    /// Those that the receiver has seen.
    pub attempts: Vec<Attempt>,
    pub lane: String,
    failures: i64,
}

/// With the receiver's answer, or why there is none.
pub enum Outcome {
    Sent(String),
    /// With the pause that the receiver asks for.
    Retry(String, Option<TimeDelta>),
    Refused(String),
    Kept,
    /// It is not to be sent, nor listed.
    Dropped,
    /// Nothing was tried, so nothing is noted.
    Postponed,
}

pub trait Courier: Sync {
    #[boxed]
    async fn send(&self, engine: &Engine, delivery: &Delivery) -> Result<Outcome>;
}

/// Also one that is under way.
pub fn is_due(engine: &Engine) -> Expr {
    Row::due_at.is_set().and(Row::due_at.lte(engine.now()).or(Row::lease.is_set()))
}

/// Tries up to `most` at once. Says whether there were some, and the receiver has put none off.
#[boxed]
pub async fn send_due(engine: &Engine, destination: Uuid, most: usize, courier: &dyn Courier) -> Result<bool> {
    let (now, lease) = (engine.now(), Uuid::new_v4());
    let due = || [Row::destination.eq(destination), Row::due_at.lte(now)];
    // Looking first keeps an idle server away from SQLite's write lock.
    if engine.store.reader().first(lookup(Row::id, due()).limit(1)).await?.is_none() {
        return Ok(false);
    }
    let columns =
        (Row::id, Row::place, Row::subject, Row::about, Row::content, Row::attempts, Row::lane, Row::failures);
    let (db, mut next, mut taken) =
        (engine.store.writer().await?, lookup(columns, due()).ascending(Row::due_at).limit(most), Vec::new());
    next.0.lock_with_behavior(LockType::Update, LockBehavior::SkipLocked);
    for (id, place, subject, about, content, attempts, lane, failures) in db.all(next).await? {
        taken.push(Delivery {
            id,
            place,
            subject,
            about,
            content,
            attempts: serde_json::from_str(&attempts)?,
            lane,
            failures,
        });
    }
    let these = [Row::id.is_in(taken.iter().map(|delivery| delivery.id))];
    db.apply(Row::TABLE.update([Row::lease.set(lease), Row::due_at.set(engine.now() + LEASE)], these)).await?;
    db.commit().await?;

    let attempts =
        taken.iter().map(|delivery| guarded(ATTEMPT_TIME + ATTEMPT_TIME / 2, courier.send(engine, delivery)));
    let outcomes = futures_util::future::join_all(attempts).await;
    let (db, mut goes_on) = (engine.store.writer().await?, !taken.is_empty());
    db.lock_id(destination).await?;
    for (delivery, outcome) in taken.into_iter().zip(outcomes) {
        let outcome = outcome.unwrap_or_else(|error| {
            tracing::warn!(delivery = %delivery.id, ?error, "a delivery could not be tried");
            if error.code() == Code::Unavailable {
                Outcome::Postponed
            } else {
                Outcome::Retry(error.detail().into(), None)
            }
        });
        goes_on &= !matches!(outcome, Outcome::Retry(..) | Outcome::Postponed);
        record(engine, &db, (destination, lease), delivery, outcome).await?;
    }
    db.commit().await.map(|()| goes_on)
}

async fn record(
    engine: &Engine,
    db: &Session,
    (destination, lease): (Uuid, Uuid),
    mut delivery: Delivery,
    outcome: Outcome,
) -> Result<()> {
    let (now, this) = (engine.now(), [Row::id.eq(delivery.id), Row::lease.eq(lease)]);
    let usual = PAUSES.get(delivery.failures as usize).map(|seconds| TimeDelta::seconds(*seconds));
    let (status, answer, pause) = match outcome {
        Outcome::Dropped => {
            db.apply(Row::TABLE.delete(this)).await?;
            return advance_lane(db, destination, &delivery.lane, now).await;
        }
        Outcome::Postponed => (DeliveryState::Pending, None, Some(TimeDelta::seconds(1))),
        Outcome::Sent(answer) => (DeliveryState::Sent, Some(answer), None),
        Outcome::Kept => (DeliveryState::Kept, None, None),
        Outcome::Retry(answer, asked) if usual.is_some() => (DeliveryState::Pending, Some(answer), usual.max(asked)),
        Outcome::Retry(answer, _) | Outcome::Refused(answer) => (DeliveryState::Failed, Some(answer), None),
    };
    let has_failed = answer.is_some() && status != DeliveryState::Sent;
    let text = |answer: String| answer.chars().filter(|c| *c != '\0').take(ANSWER_CHARS).collect();
    delivery.attempts.extend(answer.map(|answer| Attempt { at: now, answer: text(answer) }));
    let attempts = &delivery.attempts[delivery.attempts.len().saturating_sub(KEPT_ATTEMPTS)..];
    let values = [
        Row::status.set(status),
        Row::lease.set(None),
        Row::due_at.set(pause.map(|pause| now + pause)),
        Row::ended_at.set(pause.is_none().then_some(now)),
        Row::failures.add(has_failed.into()),
        Row::attempts.set(serde_json::to_string(attempts)?),
    ];
    db.apply(
        Row::TABLE
            .update(values.into_iter().chain((status == DeliveryState::Sent).then(|| Row::content.set(None))), this),
    )
    .await?;
    if status == DeliveryState::Failed {
        tracing::error!(delivery = %delivery.id, "a delivery has failed for good");
    }
    advance_lane(db, destination, &delivery.lane, now).await
}

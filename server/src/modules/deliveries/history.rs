//! A destination's deliveries, as people look at them and send them again.

use onefold_macros::{input, output};
use sea_orm::sea_query::Expr;
use uuid::Uuid;

use super::table::{DeliveryRow as Row, DeliveryState, advance_lane};
use crate::{
    engine::Engine,
    schema::{Error, Result, Timestamp, limits},
    sql::lookup,
    store::Session,
};

#[input]
pub struct Attempt {
    pub at: Timestamp,
    /// The receiver's status and the start of its answer, or why there is none.
    pub answer: String,
}

#[output]
pub struct DeliveryStatus {
    pub id: Uuid,
    /// The event's type, or the mail's subject.
    pub subject: String,
    /// The record's id, or the mail's recipient.
    pub about: String,
    pub status: DeliveryState,
    pub created_at: Timestamp,
    pub next_attempt_at: Option<Timestamp>,
    pub attempts: Vec<Attempt>,
}

#[output]
pub struct Deliveries {
    pub deliveries: Vec<DeliveryStatus>,
    pub next_cursor: Option<Uuid>,
}

/// A page of those that pass `conds`, newest first.
pub async fn history(
    db: &Session,
    mut conds: Vec<Expr>,
    status: Option<DeliveryState>,
    cursor: Option<Uuid>,
) -> Result<Deliveries> {
    conds.extend([status.map(|status| Row::status.eq(status)), cursor.map(|id| Row::id.lt(id))].into_iter().flatten());
    let columns = (Row::id, Row::subject, Row::about, Row::status, Row::created_at, Row::due_at, Row::attempts);
    let (mut deliveries, found) =
        (Vec::new(), db.all(lookup(columns, conds).descending(Row::id).limit(limits::DEFAULT_PAGE + 1)).await?);
    let next_cursor = found.get(limits::DEFAULT_PAGE).map(|_| found[limits::DEFAULT_PAGE - 1].0);
    for (id, subject, about, status, created_at, next_attempt_at, attempts) in
        found.into_iter().take(limits::DEFAULT_PAGE)
    {
        deliveries.push(DeliveryStatus {
            id,
            subject,
            about,
            status,
            created_at,
            next_attempt_at,
            attempts: serde_json::from_str(&attempts)?,
        });
    }
    Ok(Deliveries { deliveries, next_cursor })
}

/// Under the same id, and with all its tries anew.
pub async fn send_again(engine: &Engine, db: &Session, destination: Uuid, which: Expr) -> Result<()> {
    db.lock_id(destination).await?;
    let this = [Row::destination.eq(destination), which, Row::lease.is_null()];
    let found = db.first(lookup((Row::lane, Row::status), this.clone())).await?;
    let (lane, status) = found
        .ok_or_else(|| Error::not_found("There is no such delivery to send again, or it is being sent right now."))?;
    let waiting = [Row::destination.eq(destination), Row::lane.eq(&lane), Row::status.is(DeliveryState::Pending)];
    if status != DeliveryState::Pending && db.first(lookup(Row::id, waiting).limit(1)).await?.is_some() {
        return Err(Error::conflict(
            "A later event of this record is still on its way. Try again once that has arrived.",
        ));
    }
    let anew =
        [Row::status.set(DeliveryState::Pending), Row::failures.set(0), Row::due_at.set(None), Row::ended_at.set(None)];
    db.apply(Row::TABLE.update(anew, this)).await?;
    advance_lane(db, destination, &lane, engine.now()).await
}

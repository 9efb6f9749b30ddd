//! The table of deliveries, and its lanes.

use onefold_macros::enumeration;
use uuid::Uuid;

use crate::{
    schema::{Result, Timestamp},
    sql::{Table, lookup, table},
    store::Session,
};

table!(
    /// `subject` and `about` are an event's type and its record's id, or a mail's subject and its recipient.
    DeliveryRow = Table::new("onefold_deliveries"), {
        id: Uuid, destination: Uuid, lane: String, place: i64, subject: String, about: String, content: String | null,
        status: DeliveryState, due_at: Timestamp | null, lease: Uuid | null, failures: i64, attempts: String,
        created_at: Timestamp, ended_at: Timestamp | null,
    }
);

#[enumeration]
pub enum DeliveryState {
    Pending,
    Sent,
    Failed,
    /// Mail for which no server is set.
    Kept,
}

/// Makes the first that waits in a lane due, unless it is. Hold the [lock](Session::lock_id) of the destination.
pub async fn advance_lane(db: &Session, destination: Uuid, lane: &str, now: Timestamp) -> Result<()> {
    use DeliveryRow as Row;
    let waiting = [Row::destination.eq(destination), Row::lane.eq(lane), Row::status.is(DeliveryState::Pending)];
    let first = Row::id.is_among(lookup(Row::id, waiting).ascending(Row::place).limit(1));
    db.apply(Row::TABLE.update([Row::due_at.set(now)], [first, Row::due_at.is_null()])).await.map(drop)
}

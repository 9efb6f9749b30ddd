//! Follows the audit. The position moves on in the transaction that notes the deliveries, so each is noted once.

use std::collections::BTreeMap;

use sea_orm::sea_query::{ExprTrait, Order};
use uuid::Uuid;

use super::subscription::{EventAction, Subscription, WebhookRow, lane_of};
use crate::{
    engine::{AuditRow, Engine, Requester, Surface, bare_entries, last_audit_number},
    modules::deliveries::{DeliveryRow as Row, DeliveryState, advance_lane},
    schema::Result,
    sql::lookup,
    store::{MetaRow, Session},
};

const POSITION: &str = "webhook_position";
const ENTRIES: usize = 200;
/// It bounds the work of one statement, however few of the entries are of interest.
const SPAN: i64 = 20_000;

/// The number of the last entry that is dealt with, and what is stored of that. `None` where there is no webhook.
async fn position(db: &Session) -> Result<Option<(i64, Option<String>)>> {
    let Some(oldest) = db.first(lookup(WebhookRow::start, []).ascending(WebhookRow::start).limit(1)).await? else {
        return Ok(None);
    };
    let stored = db.meta(POSITION).await?;
    Ok(Some((Ord::max(stored.as_deref().map_or(Ok(0), str::parse)?, oldest), stored)))
}

/// The number of the first audit entry of which an event may yet be made.
pub async fn first_needed_entry(db: &Session) -> Result<Option<i64>> {
    let Some((position, _)) = position(db).await? else { return Ok(None) };
    let waiting =
        lookup(Row::place, [Row::status.is(DeliveryState::Pending), Row::place.gt(0)]).ascending(Row::place).limit(1);
    Ok(Some(db.first(waiting).await?.unwrap_or(position + 1)))
}

/// Says whether there were new entries.
#[onefold_macros::boxed]
pub async fn catch_up(engine: &Engine) -> Result<bool> {
    let work = engine.reader(&Requester::new(None, Surface::Local), "webhooks");
    let Some((position, stored)) = position(work.db()).await? else { return Ok(false) };
    let last = last_audit_number(&work).await?;
    if position >= last {
        return Ok(false);
    }
    // After the last number, so that none is missing which was made before one of these entries.
    let subscriptions = Subscription::find(work.db(), Vec::new()).await?;
    let (last, entities) =
        (Ord::min(last, position + SPAN), engine.registry.entities.iter().map(|entity| entity.audit_name));
    let wanted =
        entities.filter(|name| subscriptions.iter().any(|each| each.terms.entities.iter().any(|own| own == name)));
    let new = AuditRow::seq.expr().between(position + 1, last).and(AuditRow::entity.is_in(wanted));
    let entries = bare_entries(&work, new, Order::Asc, ENTRIES).await?;
    let (reached, mut noted) =
        (entries.last().map_or(last, |entry| entry.seq).to_string(), BTreeMap::<_, Vec<_>>::new());
    for (entry, action) in entries.iter().filter_map(|entry| Some((entry, EventAction::of(entry)?))) {
        subscriptions
            .iter()
            .filter(|each| each.is_about(entry, action))
            .for_each(|each| noted.entry(each.id).or_default().push((entry, action)));
    }

    let (db, now) = (engine.store.writer().await?, engine.now());
    let has_moved = match stored {
        Some(stored) => {
            db.apply(
                MetaRow::TABLE
                    .update([MetaRow::value.set(reached)], [MetaRow::name.eq(POSITION), MetaRow::value.eq(stored)]),
            )
            .await?
                == 1
        }
        None => db.set_meta_once(POSITION, &reached).await?,
    };
    for (destination, events) in noted.into_iter().filter(|_| has_moved) {
        db.lock_id(destination).await?;
        for (entry, action) in events {
            let lane = lane_of(entry.entity, &entry.key);
            let values = [
                Row::id.set(Uuid::now_v7()),
                Row::destination.set(destination),
                Row::lane.set(&lane),
                Row::place.set(entry.seq),
                Row::subject.set(format!("{}.{action}", entry.entity.name)),
                Row::about.set(entry.entity.format_id(&entry.key)),
                Row::created_at.set(now),
            ];
            db.apply(Row::TABLE.insert(values)).await?;
            advance_lane(&db, destination, &lane, now).await?;
        }
    }
    db.commit().await.map(|()| true)
}

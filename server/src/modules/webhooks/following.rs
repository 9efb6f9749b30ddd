//! Follows the audit. The position moves on in the transaction that notes the deliveries, so each is noted once.

use std::collections::BTreeMap;

use sea_orm::sea_query::{ExprTrait, Order};
use uuid::Uuid;

use super::subscription::{EventAction, Subscription, WebhookRow, lane_of};
use crate::{
    engine::{AuditRow, Engine, Requester, Surface, bare_entries, last_audit_number},
    modules::deliveries::{DeliveryRow as Row, advance_lane},
    schema::Result,
    sql::lookup,
    store::MetaRow,
};

const POSITION: &str = "webhook_position";
const ENTRIES: usize = 200;
/// It bounds the work of one statement, however few of the entries are of interest.
const SPAN: i64 = 20_000;

/// Says whether there were new entries.
#[onefold_macros::boxed]
pub async fn catch_up(engine: &Engine) -> Result<bool> {
    let (work, active) =
        (engine.reader(&Requester::new(None, Surface::Local), "webhooks"), || WebhookRow::paused.is_null());
    let Some(oldest) =
        work.db().first(lookup(WebhookRow::start, [active()]).ascending(WebhookRow::start).limit(1)).await?
    else {
        return Ok(false);
    };
    let (stored, last) = (work.db().meta(POSITION).await?, last_audit_number(&work).await?);
    let position = Ord::max(stored.as_deref().map_or(Ok(0), str::parse)?, oldest);
    if position >= last {
        return Ok(false);
    }
    // After the last number, so that none is missing which was made before one of these entries.
    let subscriptions = Subscription::find(work.db(), vec![active()]).await?;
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

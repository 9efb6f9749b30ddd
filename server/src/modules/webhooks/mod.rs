//! Webhooks: tells other servers of changes, by the Standard Webhooks specification.
//!
//! A write does nothing for them. One reader [follows](following) the audit, and notes a delivery for each entry that a
//! subscription is about. Its [event] is made from that entry at each attempt, with the rights that the subscriber has then.

mod event;
mod following;
mod operations;
mod posting;
mod subscription;

use std::{collections::HashMap, time::Duration};

pub use following::first_needed_entry;
use onefold_macros::boxed;
pub use posting::Network;
use sea_orm::sea_query::{Expr, ExprTrait};
use subscription::{Subscription, WebhookRow, lane_of};
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::{
    engine::{Engine, Module, Observer, Work},
    modules::deliveries::{DeliveryRow, DeliveryState, is_due, send_due},
    schema::{Entity, Record, Result},
    sql::lookup,
};

const TICK: Duration = Duration::from_millis(500);
/// Requests to one endpoint, and endpoints, that a process has under way.
const AT_ONCE: usize = 8;
const ENDPOINTS: usize = 1_000;

pub struct Webhooks(pub Network);

/// Those that are open to deliveries, and have one that passes `cond`.
async fn waiting(engine: &Engine, cond: Expr) -> Result<Vec<Uuid>> {
    let is_open = WebhookRow::quiet_until.is_null().or(WebhookRow::quiet_until.lte(engine.now()));
    let has_some = lookup(DeliveryRow::id, [DeliveryRow::destination.equals(WebhookRow::id), cond]).finds_none().not();
    engine.store.reader().all(lookup(WebhookRow::id, [WebhookRow::paused.is_null(), is_open, has_some])).await
}

async fn drain(engine: Engine, id: Uuid) -> Result<()> {
    while let Some(subscription) =
        Subscription::find(&engine.store.reader(), vec![WebhookRow::id.eq(id), WebhookRow::paused.is_null()])
            .await?
            .pop()
        && send_due(&engine, id, AT_ONCE, &subscription).await?
    {}
    Ok(())
}

/// Each endpoint has a task of its own, so that a dead one delays no other.
async fn keep_sending(engine: &Engine) {
    let (mut tasks, mut busy) = (JoinSet::new(), HashMap::new());
    loop {
        while let Some(ended) = tasks.try_join_next_with_id() {
            if let Ok((_, Err(error))) = &ended {
                tracing::warn!(?error, "sending to a webhook failed");
            }
            let task = ended.map_or_else(|error| error.id(), |(task, _)| task);
            busy.retain(|_, own| *own != task);
        }
        for id in waiting(engine, DeliveryRow::due_at.lte(engine.now())).await.unwrap_or_default() {
            if busy.len() < ENDPOINTS {
                busy.entry(id).or_insert_with(|| tasks.spawn(drain(engine.clone(), id)).id());
            }
        }
        tokio::time::sleep(TICK).await;
    }
}

impl Module for Webhooks {
    #[boxed]
    async fn work(&self, engine: &Engine) {
        let following = engine.repeat(TICK, "following the audit for webhooks", || following::catch_up(engine));
        futures_util::future::join(following, engine.stop.run_until_cancelled(keep_sending(engine))).await;
    }

    #[boxed]
    async fn is_busy(&self, engine: &Engine) -> Result<bool> {
        Ok(following::catch_up(engine).await? || !waiting(engine, is_due(engine)).await?.is_empty())
    }

    /// A subscription goes with its user or its tenant, and leaves its deliveries.
    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        let is_gone = lookup(WebhookRow::id, [WebhookRow::id.equals(DeliveryRow::destination)]).finds_none();
        engine.store.apply(DeliveryRow::TABLE.delete([DeliveryRow::place.gt(0), is_gone])).await.map(drop)
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }
}

impl Observer for Webhooks {
    fn observes(&self, _: &Entity) -> bool {
        false
    }

    /// An endpoint's answer may quote the record. That it was told of the record stays, so that it is told of the purge.
    #[boxed]
    async fn on_purge(&self, work: &Work, record: &Record, _: &[Uuid]) -> Result<()> {
        let own = DeliveryRow::lane.eq(lane_of(record.entity, &record.key()));
        work.db().apply(DeliveryRow::TABLE.delete([own.clone(), DeliveryRow::status.ne(DeliveryState::Sent)])).await?;
        work.db().apply(DeliveryRow::TABLE.update([DeliveryRow::attempts.set("[]")], [own])).await.map(drop)
    }
}

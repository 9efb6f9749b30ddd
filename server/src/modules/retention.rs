//! Drops the audit's entries once they are older than the operator wants them.

use chrono::TimeDelta;
use onefold_macros::boxed;
use sea_orm::sea_query::ExprTrait;

use crate::{
    engine::{AuditRow as Row, Engine, Module, UndoneRow},
    modules::webhooks::first_needed_entry,
    schema::Result,
    sql::lookup,
};

/// Entries in one transaction.
const BATCH: i64 = 5_000;

/// Without a time they are kept for ever.
#[derive(Default)]
pub struct AuditRetention(pub Option<TimeDelta>);

impl Module for AuditRetention {
    /// Only the start of the audit goes, so that no record's history has a gap.
    #[boxed]
    async fn upkeep(&self, engine: &Engine) -> Result<()> {
        let Some(limit) = self.0.map(|kept| engine.now() - kept) else { return Ok(()) };
        let first = |conds: Vec<_>| lookup(Row::seq, conds).ascending(Row::seq).limit(1);
        let needed = first_needed_entry(&engine.store.reader()).await?.unwrap_or(i64::MAX);
        while let Some(oldest) = engine.store.reader().first(first(Vec::new())).await? {
            let (db, end) = (engine.store.writer().await?, Ord::min(oldest + BATCH, needed));
            let end = db.first(first(vec![Row::seq.lt(end), Row::at.gte(limit)])).await?.unwrap_or(end);
            // Half a change must not be undone.
            let is_cut = Row::change_id.is_among(lookup(Row::change_id, [Row::seq.lt(end)]));
            db.apply(
                Row::TABLE
                    .update([Row::irreversible.set(true)], [Row::seq.gte(end), is_cut, Row::irreversible.is_false()]),
            )
            .await?;
            db.apply(Row::TABLE.delete([Row::seq.lt(end).and(Row::at.lt(limit))])).await?;
            db.commit().await?;
            if end < oldest + BATCH {
                break;
            }
        }
        let is_gone = lookup(Row::seq, [Row::change_id.equals(UndoneRow::change_id)]).finds_none();
        engine.store.apply(UndoneRow::TABLE.delete([UndoneRow::at.lt(limit), is_gone])).await.map(drop)
    }
}

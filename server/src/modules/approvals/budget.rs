//! Counts what an agent writes through one credential, in the transaction that writes it.

use chrono::Utc;
use uuid::Uuid;

use crate::{
    engine::Engine,
    schema::{Caller, Error, Result},
    sql::{Table, lookup, table},
    store::{Session, Store},
};

table!(SpentRow = Table::new("onefold_agent_writes"), { credential_id: Uuid, minute: i64, writes: i64, deletes: i64 });

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub writes: i64,
    pub deletes: i64,
}

/// The present minute, and the first that may have a write of the last hour.
fn minutes() -> (i64, i64) {
    let now = Utc::now().timestamp() / 60;
    (now, now - 60)
}

/// Whether the caller's budget has room for this. With `spends` it is then counted.
pub async fn within_budget(db: &Session, caller: &Caller, usage: Usage, spends: bool) -> Result<bool> {
    let Some(budget) = caller.budget.filter(|_| caller.is_agent && usage != Usage::default()) else { return Ok(true) };
    let id = caller.credential_id();
    if spends {
        db.lock_id(id).await?;
    }
    let (now, first) = minutes();
    let spent =
        lookup((SpentRow::writes, SpentRow::deletes), [SpentRow::credential_id.eq(id), SpentRow::minute.gte(first)]);
    let (writes, deletes): (Vec<_>, Vec<_>) = db.all(spent).await?.into_iter().unzip();
    let fits = |more: i64, spent: Vec<i64>, most: u32| more == 0 || more + spent.iter().sum::<i64>() <= most.into();
    let has_room = fits(usage.writes, writes, budget.writes) && fits(usage.deletes, deletes, budget.deletes);
    if has_room && spends {
        let first = [
            SpentRow::credential_id.set(id),
            SpentRow::minute.set(now),
            SpentRow::writes.set(usage.writes),
            SpentRow::deletes.set(usage.deletes),
        ];
        let more = [SpentRow::writes.add(usage.writes), SpentRow::deletes.add(usage.deletes)];
        db.apply(SpentRow::TABLE.insert(first).or_update((SpentRow::credential_id, SpentRow::minute), more, []))
            .await?;
    }
    Ok(has_room)
}

/// For writes in a service that has no proposals. They are counted beforehand, whatever becomes of them.
pub async fn spend_elsewhere(engine: &Engine, caller: &Caller, writes: i64, deletes: i64) -> Result<()> {
    let db = engine.store.writer().await?;
    let has_room = within_budget(&db, caller, Usage { writes, deletes }, true).await?;
    db.commit().await?;
    has_room.then_some(()).ok_or_else(|| {
        Error::forbidden(
            "This goes over what this client may write in an hour, and that service takes no proposals. Ask the person to do it.",
        )
    })
}

pub async fn expire_usage(store: &Store) -> Result<()> {
    store.apply(SpentRow::TABLE.delete([SpentRow::minute.lt(minutes().1)])).await.map(drop)
}

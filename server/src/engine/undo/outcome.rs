//! Checks the references once all the reverse writes are made, since their order need not keep them sound.

use std::collections::BTreeMap;

use sea_orm::sea_query::{LockType, Order};

use crate::{
    engine::{
        Origin, Work, about, bare_entries, check_references, check_still_referable, fetch_records, reload,
        remove_record, still_referred_to, visible_part,
    },
    schema::{OnDelete, Record, Result},
    sql::{Cond, Select},
};

/// A record that the undo wrote.
pub struct Touched {
    /// As it was when the undo began, if its row was there.
    pub first: Option<Record>,
    /// As one of the reverse writes had it.
    pub last: Record,
    /// Whether the caller's own rights allowed a write to it.
    pub by_right: bool,
}

type AllTouched = BTreeMap<(&'static str, String), Touched>;

pub async fn check_outcome(work: &Work, touched: &AllTouched) -> Result<()> {
    for Touched { first, last, by_right } in touched.values() {
        match reload(work, last).await? {
            Some(live) if !live.is_deleted() => {
                check_still_referable(work, &live).await?;
                if *by_right {
                    check_references(work, first.as_ref(), &live)
                        .await
                        .map_err(|error| error.during("This cannot be undone"))?;
                }
            }
            binned => check_unreferenced(work, last, binned.is_none(), touched).await?,
        }
    }
    Ok(())
}

/// Nothing live may refer to a record in the bin, and nothing at all to one whose row is gone.
async fn check_unreferenced(work: &Work, record: &Record, is_gone: bool, touched: &AllTouched) -> Result<()> {
    for (hop, _) in
        work.view().registry.referrers(record.entity).filter(|(_, on_delete)| *on_delete != OnDelete::Database)
    {
        let referrers = Cond::beyond(hop, record).and(if is_gone { Cond::TRUE } else { Cond::live(hop.target) });
        while let Some(referrer) =
            fetch_records(work, &Select::whole(hop.target, referrers.clone()).locked(LockType::Update).limit(1))
                .await?
                .pop()
        {
            if !was_unmade(work, &referrer, record, touched).await? {
                return Err(still_referred_to(work, hop, &referrers).await?.during("This cannot be undone"));
            }
            let derived = work.system().with_origin(Origin { derived: true, ..Origin::default() });
            remove_record(&derived, &referrer, None, visible_part(work, &work.persons_view(), &referrer).await?)
                .await?;
            Box::pin(check_unreferenced(work, &referrer, true, touched)).await?;
        }
    }
    Ok(())
}

/// Whether a record came after `parent`, and is in the bin only because an undo took it back. Such a one goes
/// with its parent's row; what someone deleted themselves is theirs to restore.
async fn was_unmade(work: &Work, record: &Record, parent: &Record, touched: &AllTouched) -> Result<bool> {
    if !record.is_deleted() || record.born_at() < parent.born_at() {
        return Ok(false);
    }
    let latest = bare_entries(work, about(record.entity, &record.key()), Order::Desc, 1).await?.pop();
    Ok(touched.contains_key(&record.identity()) || latest.is_some_and(|entry| entry.operation == work.unit.operation))
}

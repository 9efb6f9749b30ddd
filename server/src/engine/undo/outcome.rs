//! Checks the references once all the reverse writes are made, since their order need not keep them sound.

use std::collections::BTreeMap;

use sea_orm::sea_query::{LockType, Order};

use super::history::about;
use crate::{
    Cx, Result,
    engine::cx::Origin,
    query::{Cond, Select},
    registry::Record,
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

impl Cx {
    pub(super) async fn check_outcome(&self, touched: &AllTouched) -> Result<()> {
        for Touched { first, last, by_right } in touched.values() {
            match self.reload(last).await? {
                Some(live) if !live.is_deleted() => {
                    self.check_still_referable(&live).await?;
                    if *by_right {
                        self.check_references(first.as_ref(), &live)
                            .await
                            .map_err(|error| error.during("This cannot be undone"))?;
                    }
                }
                binned => self.check_unreferenced(last, binned.is_none(), touched).await?,
            }
        }
        Ok(())
    }

    /// Nothing live may refer to a record in the bin, and nothing at all to one whose row is gone.
    async fn check_unreferenced(&self, record: &Record, is_gone: bool, touched: &AllTouched) -> Result<()> {
        for (hop, _) in self.view().registry.referrers(record.entity) {
            let referrers = Cond::beyond(hop, record).and(if is_gone { Cond::TRUE } else { Cond::live(hop.target) });
            while let Some(referrer) =
                self.fetch(&Select::whole(hop.target, referrers.clone()).locked(LockType::Update).limit(1)).await?.pop()
            {
                if !self.was_unmade(&referrer, record, touched).await? {
                    return Err(self.still_referred_to(hop, &referrers).await?.during("This cannot be undone"));
                }
                let derived = self.system().with_origin(Origin { derived: true, ..Origin::default() });
                derived.take_away(&referrer, None, self.sight(&self.persons_view(), &referrer).await?).await?;
                Box::pin(self.check_unreferenced(&referrer, true, touched)).await?;
            }
        }
        Ok(())
    }

    /// Whether a record came after `parent`, and is in the bin only because an undo took it back. Such a one goes
    /// with its parent's row; what someone deleted themselves is theirs to restore.
    async fn was_unmade(&self, record: &Record, parent: &Record, touched: &AllTouched) -> Result<bool> {
        let [born, parent_born] = [record, parent].map(|each| each.get(each.entity.created_at()));
        if !record.is_deleted() || born.compare(parent_born).is_none_or(|order| order.is_lt()) {
            return Ok(false);
        }
        let latest = self.bare_entries(about(record.entity, &record.key()), Order::Desc, 1).await?.pop();
        Ok(touched.contains_key(&record.identity())
            || latest.is_some_and(|entry| entry.operation == self.call.operation))
    }
}

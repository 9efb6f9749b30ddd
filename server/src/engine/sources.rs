//! Which records a run or a kept answer was made from, so that a purge finds the copies of their values.

use std::collections::{HashMap, HashSet};

use sea_orm::sea_query::{Expr, OnConflict, Query};
use uuid::Uuid;

use super::{Cx, key_text};
use crate::{Result, limits, registry::Record, store::Session};

/// In place of a key, it stands for any record of the entity. In place of an entity, for any record at all.
const ANY: &str = "";

/// The keys of the records, by entity. Past [`limits::PAGE`] records of one entity, any of them counts.
#[derive(Clone, Default)]
pub struct Sources(HashMap<&'static str, HashSet<String>>);

impl Sources {
    fn add(&mut self, entity: &'static str, key: String) {
        let keys = self.0.entry(entity).or_default();
        if key == ANY || keys.len() >= limits::PAGE {
            *keys = HashSet::from([ANY.to_owned()]);
        } else if !keys.contains(ANY) {
            keys.insert(key);
        }
    }

    /// For what goes round the engine.
    pub fn add_unknown(&mut self) {
        self.add(ANY, ANY.into());
    }

    pub fn extend(&mut self, more: Sources) {
        more.0.into_iter().for_each(|(entity, keys)| keys.into_iter().for_each(|key| self.add(entity, key)));
    }

    pub fn remove(&mut self, stored: &Sources) {
        self.0.retain(|entity, keys| {
            keys.retain(|key| !stored.0.get(entity).is_some_and(|stored| stored.contains(key)));
            !keys.is_empty()
        });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `holder` is a run's id, or the id of an answer's change.
    pub async fn store(&self, db: &Session, holder: Uuid) -> Result<()> {
        for (entity, keys) in &self.0 {
            let mut insert = Query::insert();
            insert.into_table("onefold_sources").columns(["entity", "record_key", "holder"]);
            for key in keys {
                insert.values([Expr::val(*entity), Expr::val(key), Expr::val(holder)])?;
            }
            db.execute(db.build(insert.on_conflict(OnConflict::new().do_nothing().to_owned()))).await?;
        }
        Ok(())
    }

    /// The number of the last purge in the audit. Any that commits later has a higher one.
    pub async fn last_purge(db: &Session) -> Result<i64> {
        db.lock_purges(false).await?;
        let last = "SELECT COALESCE(max(seq), 0) FROM onefold_audit WHERE action = 'purge'";
        Ok(db.one(last, Vec::new()).await?.unwrap_or_default())
    }

    /// Whether one of a holder's stored sources has been purged since [that](Sources::last_purge).
    pub async fn any_purged(db: &Session, holder: Uuid, since: i64) -> Result<bool> {
        let select = "SELECT s.holder FROM onefold_audit a JOIN onefold_sources s ON s.holder = $1 \
            AND s.entity IN (a.entity, '') AND s.record_key IN (a.record_key, '') WHERE a.action = 'purge' AND a.seq > $2 LIMIT 1";
        Ok(db.one::<Uuid>(select, vec![holder.into(), since.into()]).await?.is_some())
    }

    /// The runs and answers that may hold the record's values, which are then no longer known to.
    pub(super) async fn take_holders(db: &Session, record: &Record) -> Result<Vec<Uuid>> {
        let select = "SELECT DISTINCT holder FROM onefold_sources WHERE entity IN ($1, '') AND record_key IN ($2, '')";
        let rows =
            db.fetch(select, vec![record.entity.lineage.into(), key_text(record.entity, &record.key()).into()]).await?;
        let holders: Vec<Uuid> = rows.iter().map(|row| row.try_get_by_index(0)).collect::<Result<_, _>>()?;
        for holder in &holders {
            db.run("DELETE FROM onefold_sources WHERE holder = $1", vec![(*holder).into()]).await?;
        }
        Ok(holders)
    }
}

impl Cx {
    pub(crate) fn track_sources(&self) {
        self.ledger().sources.get_or_insert_default();
    }

    pub(crate) fn take_sources(&self) -> Sources {
        self.ledger().sources.take().unwrap_or_default()
    }

    /// Notes records whose values the call has had. A key alone is none.
    pub(super) fn used<'a>(&self, records: impl IntoIterator<Item = &'a Record>) {
        if let Some(sources) = &mut self.ledger().sources {
            for record in
                records.into_iter().filter(|record| record.cells.iter().flatten().count() > record.entity.key.len())
            {
                sources.add(record.entity.lineage, key_text(record.entity, &record.key()));
            }
        }
    }
}

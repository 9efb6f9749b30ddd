//! Which records a run, a proposal or a kept answer was made from, so that a purge finds the copies of their values.

use std::collections::{BTreeSet, HashMap, HashSet};

use sea_orm::sea_query::{Expr, ExprTrait, OnConflict, Query};
use uuid::Uuid;

use super::{idempotency::AnswerRow, work::Work};
use crate::{
    engine::{AuditRow, Engine, Module, Verb, key_text},
    schema::{Entity, Record, Result, limits},
    sql::{Col, Sql, Table, lookup, table},
    store::Session,
};

/// In place of a key, it stands for any record of the entity. In place of an entity, for any record at all.
const ANY: &str = "";

table!(SourceRow = Table::new("onefold_sources"), { entity: String, record_key: String, holder: Uuid });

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

    pub fn of(record: &Record) -> Self {
        let mut sources = Self::default();
        sources.add(record.entity.audit_name, key_text(record.entity, &record.key()));
        sources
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

    /// `holder` is the id of a run, of a proposal, or of an answer's change.
    pub async fn store(&self, db: &Session, holder: Uuid) -> Result<()> {
        for (entity, keys) in &self.0 {
            let mut insert = Query::insert();
            insert.into_table(SourceRow::TABLE.name).columns([
                SourceRow::entity.name,
                SourceRow::record_key.name,
                SourceRow::holder.name,
            ]);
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
        Ok(db
            .first(lookup(AuditRow::seq, [AuditRow::action.is(Verb::Purge)]).descending(AuditRow::seq).limit(1))
            .await?
            .unwrap_or_default())
    }

    /// Whether one of a holder's stored sources has been purged since [that](Sources::last_purge).
    pub async fn any_purged(db: &Session, holder: Uuid, since: i64) -> Result<bool> {
        let covers = |own: Col<String>, purged: Col<String>| own.eq(ANY).or(own.equals(purged));
        let used = Sql::all(vec![
            SourceRow::holder.eq(holder),
            covers(SourceRow::entity, AuditRow::entity),
            covers(SourceRow::record_key, AuditRow::record_key),
        ]);
        let purges = lookup(AuditRow::seq, [AuditRow::action.is(Verb::Purge), AuditRow::seq.gt(since)]);
        Ok(db.first(purges.join(SourceRow::TABLE, used).limit(1)).await?.is_some())
    }

    /// The runs and answers that may hold the record's values, which are then no longer known to.
    pub async fn take_holders(db: &Session, record: &Record) -> Result<Vec<Uuid>> {
        let of_record = [
            SourceRow::entity.is_in([record.entity.audit_name, ANY]),
            SourceRow::record_key.is_in([&key_text(record.entity, &record.key()), ANY]),
        ];
        let holders = db.all(lookup(SourceRow::holder, of_record)).await?.into_iter().collect::<BTreeSet<_>>();
        for holder in &holders {
            db.apply(SourceRow::TABLE.delete([SourceRow::holder.eq(*holder)])).await?;
        }
        Ok(holders.into_iter().collect())
    }

    /// Drops those whose holder is gone.
    pub async fn drop_orphans(engine: &Engine) -> Result<()> {
        let holders = engine.modules().filter_map(Module::holders).chain([AnswerRow::change_id]);
        let gone: Vec<_> = holders
            .map(|holders| {
                let held = holders.equals(SourceRow::holder);
                lookup(holders, [held]).finds_none()
            })
            .collect();
        engine.store.apply(SourceRow::TABLE.delete(gone)).await.map(drop)
    }

    /// The entities whose values a holder may have.
    pub async fn entities_of(work: &Work, holder: Uuid) -> Result<Vec<&'static Entity>> {
        let mut names = lookup(SourceRow::entity, [SourceRow::holder.eq(holder)]);
        names.0.distinct();
        let names = work.db().all(names).await?;
        let is_used = |entity: &&Entity| names.iter().any(|name| name == ANY || name == entity.audit_name);
        Ok(work.view().registry.entities.iter().filter(is_used).collect())
    }
}

/// For something that code has just put together. It counts as made from all that its change has written and its run has
/// used. Where those are many records, a purge of one must not take all that was made, so it counts only the last write.
pub async fn store_likely_sources(work: &Work, holder: Uuid) -> Result<()> {
    const FEW: usize = 20;
    let is_few = |keys: &[&String]| keys.len() <= FEW && keys.iter().all(|key| *key != ANY);
    let (mut sources, is_small) = (tracked_sources(work), work.mutations() <= FEW as u64);
    if !is_small || !is_few(&sources.0.values().flatten().collect::<Vec<_>>()) {
        sources = Sources::default();
    }
    let latest = if is_small { FEW } else { 1 };
    work.state()
        .entries
        .iter()
        .rev()
        .take(latest)
        .filter_map(|entry| entry.record())
        .for_each(|record| sources.extend(Sources::of(record)));
    if let Some(run) = work.caller().and_then(|caller| caller.service_run()) {
        let used = work
            .db()
            .all(lookup((SourceRow::entity, SourceRow::record_key), [SourceRow::holder.eq(run.id)]).limit(FEW + 1))
            .await?;
        if is_few(&used.iter().map(|(_, key)| key).collect::<Vec<_>>()) {
            let known =
                used.into_iter().filter_map(|(name, key)| Some((work.view().registry.audited_entity(&name)?, key)));
            known.for_each(|(entity, key)| sources.add(entity.audit_name, key));
        }
    }
    sources.store(work.db(), holder).await
}

pub fn track_sources(work: &Work) {
    work.state().sources.get_or_insert_default();
}

pub fn tracked_sources(work: &Work) -> Sources {
    work.state().sources.clone().unwrap_or_default()
}

/// Notes records whose values the call has had. A key alone is none.
pub fn note_sources<'a>(work: &Work, records: impl IntoIterator<Item = &'a Record>) {
    if let Some(sources) = &mut work.state().sources {
        for record in
            records.into_iter().filter(|record| record.cells.iter().flatten().count() > record.entity.key.len())
        {
            sources.add(record.entity.audit_name, key_text(record.entity, &record.key()));
        }
    }
}

/// For a value that any of the entity's records may have gone into.
pub fn note_all_as_sources(work: &Work, entity: &Entity) {
    if let Some(sources) = &mut work.state().sources {
        sources.add(entity.audit_name, ANY.into());
    }
}

//! Which agents have lately read untrusted text, and what they may still write unasked.

use chrono::Utc;
use uuid::Uuid;

use crate::{
    engine::{Engine, JournalEntry, Sources, Work},
    schema::{Action, Caller, Field, Result, SafeWrite, Timestamp, UntrustedPolicy},
    sql::{Table, lookup, table},
    store::{Session, Store},
};

table!(ReadRow = Table::new("onefold_untrusted_reads"), { credential_id: Uuid, expires_at: Timestamp });

async fn lasts_past(db: &Session, caller: &Caller, time: Timestamp) -> Result<bool> {
    let lasting = [ReadRow::credential_id.eq(caller.credential_id()), ReadRow::expires_at.gt(time)];
    Ok(db.first(lookup(ReadRow::credential_id, lasting)).await?.is_some())
}

pub async fn has_read_untrusted(engine: &Engine, db: &Session, caller: &Caller) -> Result<bool> {
    Ok(caller.is_agent && engine.registry.after_untrusted.is_some() && lasts_past(db, caller, Utc::now()).await?)
}

pub async fn record_read(engine: &Engine, caller: &Caller) -> Result<()> {
    let Some(UntrustedPolicy { duration, .. }) = engine.registry.after_untrusted else { return Ok(()) };
    // It lasts a tenth longer than it must, so that most reads need no write.
    let until = Utc::now() + duration;
    if !lasts_past(&engine.store.reader(), caller, until).await? {
        let expiry = ReadRow::expires_at.set(until + duration / 10);
        let first = ReadRow::TABLE.insert([ReadRow::credential_id.set(caller.credential_id()), expiry.clone()]);
        engine.store.apply(first.or_update(ReadRow::credential_id, [expiry], [])).await?;
    }
    Ok(())
}

/// For an answer that a run or a proposal has kept, which may quote any record that it used.
pub async fn note_untrusted_sources(work: &Work, holder: Uuid) -> Result<()> {
    if work.view().is_agent() {
        let entities = Sources::entities_of(work, holder).await?;
        work.note_untrusted(
            entities.into_iter().flat_map(|entity| entity.fields.iter().map(move |field| (entity, field))),
        );
    }
    Ok(())
}

/// What follows from another write is as safe as that one.
pub fn is_safe(policy: &UntrustedPolicy, entry: &JournalEntry) -> bool {
    let (has, origin) = (|write| policy.safe.contains(&write), entry.origin);
    let Some(entity) = entry.record().map(|record| record.entity.name) else { return true };
    let is_safe_field = |field: &Field| {
        let moves = origin.transition.filter(|_| !field.transitions.is_empty());
        has(SafeWrite::Field(entity, field.index)) || moves.is_some_and(|name| has(SafeWrite::Transition(entity, name)))
    };
    origin.derived
        || origin.operation.is_some_and(|name| has(SafeWrite::Operation(name)))
        || has(SafeWrite::Action(entity, entry.action))
        || (entry.action == Action::Update && entry.fields().into_iter().all(is_safe_field))
}

pub async fn expire_reads(store: &Store) -> Result<()> {
    store.apply(ReadRow::TABLE.delete([ReadRow::expires_at.lt(Utc::now())])).await.map(drop)
}

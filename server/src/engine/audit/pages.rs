//! Reads pages of the audit.

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use sea_orm::sea_query::{Expr, ExprTrait, Order};
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    entry::{AuditEntry, bare_entries, load_values},
    table::{AuditRow, key_text},
    visibility::{find_actor, present_entries, shows_departures, visible_in_audit},
};
use crate::{
    engine::{Work, budget, fetch_records},
    schema::{Entity, Error, Key, Result, Timestamp, limits},
    sql::{Select, Sql, lookup},
    store::Session,
};

/// Entries that are looked at in their order, and records whose entries are looked up by key.
const NEAR: i64 = 2_000;

#[derive(Default)]
pub struct AuditQuery<'a> {
    pub entity: Option<&'static Entity>,
    pub key: Option<Key>,
    /// An email or a user's id.
    pub actor: Option<&'a str>,
    pub client: Option<&'a str>,
    pub change_id: Option<Uuid>,
    pub since: Option<Timestamp>,
    pub newest_first: bool,
    pub limit: usize,
    pub cursor: Option<&'a str>,
}

async fn newest_number(db: &Session) -> Result<i64> {
    Ok(db.first(lookup(AuditRow::seq, []).descending(AuditRow::seq).limit(1)).await?.unwrap_or_default())
}

/// The condition on an entry that it is among those asked for.
pub async fn matching(work: &Work, query: &AuditQuery<'_>) -> Result<Expr> {
    let actor = match query.actor {
        Some(actor) => Some(find_actor(work, actor).await?),
        None => None,
    };
    let conditions = [
        query.entity.map(|entity| AuditRow::entity.eq(entity.audit_name)),
        query.entity.zip(query.key.as_ref()).map(|(entity, key)| AuditRow::record_key.eq(key_text(entity, key))),
        actor.map(|id| AuditRow::actor_id.eq(id)),
        query.client.map(|client| AuditRow::client.eq(client)),
        query.change_id.map(|id| AuditRow::change_id.eq(id)),
        query.since.map(|since| AuditRow::at.gte(since)),
    ];
    Ok(Sql::all(conditions.into_iter().flatten().collect()))
}

pub async fn read_audit(work: &Work, query: AuditQuery<'_>) -> Result<Json> {
    let after = query.cursor.map(|cursor| open_audit_cursor(work, cursor)).transpose()?;
    let cond = matching(work, &query).await?;
    // Whoever reads on from a cursor must not pass an entry that commits later. One record's entries commit in order.
    let is_followed = !query.newest_first && query.key.is_none() && query.change_id.is_none();
    let settled = if is_followed { work.db().settled_audit_number().await? } else { None };
    let mut entries = find_entries(work, &query, cond, after).await?;
    let found = entries.len();
    entries.retain(|entry| settled.is_none_or(|settled| entry.seq <= settled));
    let is_held_up = entries.len() < found.min(query.limit);
    entries.truncate(query.limit);
    load_values(work, &mut entries, limits::AUDIT_PAGE_BYTES).await?;

    let mut shown = present_entries(work, &entries).await?;
    if work.is_tool_call() {
        budget::fit_page(&mut shown, budget::fit_item);
    }
    let last = shown.len().checked_sub(1).map(|last| audit_cursor(work, entries[last].seq, entries[last].change_id));
    let last =
        last.or(query.cursor.map(str::to_owned)).or_else(|| is_held_up.then(|| audit_cursor(work, 0, Uuid::nil())));
    let note = match is_held_up {
        true => Some("More entries follow a change that is still being committed. Go on with next_cursor.".into()),
        false => budget::page_note("audit entries", shown.len(), entries.len()).filter(|_| work.is_tool_call()),
    };
    let next_cursor = last.clone().filter(|_| shown.len() < found);
    let mut page = json!({"entries": shown, "next_cursor": next_cursor, "last_cursor": last});
    if let Some(note) = note {
        page["_note"] = note.into();
    }
    Ok(page)
}

/// One more than a page of the entries that pass `cond` and that the caller may see, without their values.
pub async fn find_entries(
    work: &Work,
    query: &AuditQuery<'_>,
    cond: Expr,
    after: Option<i64>,
) -> Result<Vec<AuditEntry>> {
    let (view, most) = (work.callers_view(), query.limit + 1);
    let beyond = after.map(|after| if query.newest_first { AuditRow::seq.lt(after) } else { AuditRow::seq.gt(after) });
    let cond = Sql::all(beyond.into_iter().chain([cond]).collect());
    let find = |only: Option<&'static Entity>, narrower: Option<Expr>| {
        let cond = Sql::all([cond.clone()].into_iter().chain(narrower).chain([visible_in_audit(work, only)]).collect());
        bare_entries(work, cond, if query.newest_first { Order::Desc } else { Order::Asc }, most)
    };
    if view.is_admin() || query.key.is_some() || query.change_id.is_some() {
        return find(query.entity, None).await;
    }
    // Someone who sees much of the audit fills a page from the next few entries.
    let near = match (query.newest_first, after) {
        (false, after) => AuditRow::seq.lte(after.unwrap_or_default() + NEAR),
        (true, Some(after)) => AuditRow::seq.gte(after - NEAR),
        (true, None) => AuditRow::seq.gte(newest_number(work.db()).await? - NEAR),
    };
    let mut entries = find(query.entity, Some(near)).await?;
    if entries.len() == most {
        return Ok(entries);
    }
    // For anyone else it is quicker to start from their records.
    entries.clear();
    for entity in view.entities().filter(|entity| query.entity.is_none_or(|only| only.name == entity.name)) {
        let own = fetch_records(work, &Select::keys(entity, view.readable(entity)).limit(NEAR as usize)).await?;
        let of_entity = AuditRow::entity.eq(entity.audit_name);
        let narrower = match own.len() as i64 {
            _ if shows_departures(&view, entity) => of_entity,
            0 => continue,
            NEAR => of_entity,
            _ => of_entity.and(AuditRow::record_key.is_in(own.iter().map(|record| key_text(entity, &record.key())))),
        };
        entries.extend(find(Some(entity), Some(narrower)).await?);
    }
    entries.sort_by_key(|entry| if query.newest_first { -entry.seq } else { entry.seq });
    entries.truncate(most);
    Ok(entries)
}

/// The number up to which the audit can be read without missing an entry that commits later.
pub async fn last_audit_number(work: &Work) -> Result<i64> {
    Ok(match work.db().settled_audit_number().await? {
        Some(settled) => settled,
        None => newest_number(work.db()).await?,
    })
}

/// Some of the entries after one number and up to another, with their numbers, and the number read up to.
pub async fn audit_between(
    work: &Work,
    only: &[&'static Entity],
    after: i64,
    last: i64,
) -> Result<(Vec<(i64, Map<String, Json>)>, i64)> {
    // The span bounds the work of one statement, however few entries the caller may see.
    let last = Ord::min(last, after + 10_000);
    let named = (!only.is_empty()).then(|| AuditRow::entity.is_in(only.iter().map(|entity| entity.audit_name)));
    let conds = [AuditRow::seq.gt(after), AuditRow::seq.lte(last), visible_in_audit(work, None)];
    let cond = Sql::all(conds.into_iter().chain(named).collect());
    let mut entries = bare_entries(work, cond, Order::Asc, 200).await?;
    load_values(work, &mut entries, 1 << 20).await?;
    let reached = entries.last().map_or(last, |entry| entry.seq);
    let shown = present_entries(work, &entries).await?;
    Ok((entries.iter().map(|entry| entry.seq).zip(shown).collect(), reached))
}

/// Entry numbers are masked in cursors, since their gaps would tell how much happens out of the caller's sight.
fn cursor_mask(work: &Work, change_id: &[u8]) -> i64 {
    let digest = Sha256::new_with_prefix(&work.engine().seal_key).chain_update(change_id).finalize();
    digest.first_chunk().copied().map_or(0, i64::from_be_bytes)
}

pub fn audit_cursor(work: &Work, seq: i64, salt: Uuid) -> String {
    let salt = salt.as_bytes();
    URL_SAFE_NO_PAD.encode([salt, &(seq ^ cursor_mask(work, salt)).to_be_bytes()[..]].concat())
}

pub fn open_audit_cursor(work: &Work, cursor: &str) -> Result<i64> {
    let bytes = URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
    let seq =
        bytes.split_last_chunk().map(|(change_id, masked)| i64::from_be_bytes(*masked) ^ cursor_mask(work, change_id));
    seq.filter(|seq| (0..1 << 48).contains(seq))
        .ok_or_else(|| Error::field("cursor", "Is not a cursor of the audit. Pass one unchanged, or leave it out."))
}

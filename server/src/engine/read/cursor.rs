//! Where a page starts, also when its sort values are too long for a cursor to carry.

use chrono::TimeDelta;
use sea_orm::sea_query::ExprTrait;
use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};

use super::fetch::fetch_rows;
use crate::{
    engine::{AuditRow, Work, about, touching},
    schema::{Entity, Error, Field, Key, Record, Result, Timestamp, Value, secrets},
    sql::{Carried, Cond, Order, Position, Row, Select, lookup},
};

/// It is keyed, so that nobody can make a cursor to test a guess at a value.
fn text_fingerprint(work: &Work, text: &str) -> String {
    secrets::hex(&Sha256::new_with_prefix(&work.engine().seal_key).chain_update(text).finalize()[..12])
}

async fn whole_sort_values(work: &Work, entity: &'static Entity, order: &Order, key: &Key) -> Result<Vec<Value>> {
    let mut select = Select::visible(&work.view(), entity, |_| false, Cond::key(entity, key));
    (select.order, select.cuts_sort_values) = (Some(order.clone()), false);
    Ok(fetch_rows(work, &select).await?.pop().map(|Row { sort_values, .. }| sort_values).unwrap_or_default())
}

pub async fn cursor_after(
    work: &Work,
    order: &Order,
    record: &Record,
    mut values: Vec<Value>,
    now: Option<Timestamp>,
) -> Result<String> {
    work.note_untrusted(order.terms().flat_map(|term| term.quoted_fields(record.entity)));
    if order.has_long(&values) {
        values = Box::pin(whole_sort_values(work, record.entity, order, &record.key())).await?;
    }
    Ok(order.cursor((&values, now), || (record.key(), work.now()), |text| text_fingerprint(work, text)))
}

/// The sort values that the last record had. A long one is read from it again, or from the audit if it has changed.
pub async fn start_of_page(
    work: &Work,
    entity: &'static Entity,
    order: &Order,
    position: Position,
) -> Result<Vec<Value>> {
    let Position { values, record, .. } = position;
    let present = match &record {
        Some((key, _)) => whole_sort_values(work, entity, order, key).await?,
        None => Vec::new(),
    };
    let mut after = Vec::new();
    for (at, (carried, term)) in values.into_iter().zip(order.terms()).enumerate() {
        let (fingerprint, (key, time)) = match (carried, &record) {
            (Carried::Whole(value), _) => {
                after.push(value);
                continue;
            }
            (Carried::Fingerprint(fingerprint), record) => (fingerprint, record.clone().unwrap_or_default()),
        };
        let same = |text: &&str| text_fingerprint(work, text) == fingerprint;
        let value = match (present.get(at).and_then(Value::as_text).filter(same), term.path()) {
            (Some(text), _) => Some(text.to_owned()),
            (None, Some(path)) => {
                former_value(work, path.end(entity), path.steps.is_empty().then_some(&key), time, same).await?
            }
            (None, None) => None,
        };
        let lost = || {
            Error::field(
                "cursor",
                "Points at a record whose place in this order has changed, and can no longer be told. Start again.",
            )
        };
        after.push(Value::Text(value.ok_or_else(lost)?));
    }
    Ok(after)
}

async fn former_value(
    work: &Work,
    (entity, field): (&Entity, &Field),
    key: Option<&Key>,
    since: Timestamp,
    is_it: impl Fn(&&str) -> bool + Sync,
) -> Result<Option<String>> {
    // An entry has the time at which its change began.
    let only = match key {
        Some(key) => about(entity, key),
        None => AuditRow::entity.eq(entity.audit_name).and(AuditRow::at.gte(since - TimeDelta::minutes(1))),
    };
    let mut found = None;
    let look = |before: Option<String>| {
        let before: Map<String, Json> = serde_json::from_str(before.as_deref().unwrap_or("{}"))?;
        found = found.take().or_else(|| before.get(field.audit_name)?.as_str().filter(&is_it).map(str::to_owned));
        Ok(())
    };
    work.db().each(lookup(AuditRow::before, [only, touching(field)]), look).await.map(|()| found)
}

//! The entries of the changes to undo, newest first, a page at a time.

use std::collections::{HashMap, HashSet};

use sea_orm::sea_query::{Expr, ExprTrait, Order, Query};
use uuid::Uuid;

use super::changes::cannot;
use crate::{
    engine::{AuditEntry, AuditRow, Verb, Work, bare_entries, entry_numbered, load_values, visible_in_audit},
    schema::{Error, Result, limits},
    sql::lookup,
};

/// Bytes of values in a page.
const PAGE_BYTES: usize = 4 << 20;
const REMOVED: &str = "it touched an entity that has since been removed";

/// The numbers of the entries, newest first.
#[derive(Default)]
pub struct Numbers {
    pub all: Vec<i64>,
    pub updates: Vec<i64>,
}

impl Numbers {
    /// Fails where a change is unknown to the caller, or cannot be undone by anyone.
    pub async fn of(work: &Work, change_ids: &[Uuid]) -> Result<Self> {
        let (mut numbers, mut own, mut obstacle) = (Self::default(), HashSet::new(), None);
        let (registry, user) = (work.view().registry, work.user()?);
        let columns = (
            AuditRow::seq,
            AuditRow::change_id,
            AuditRow::actor_id,
            AuditRow::entity,
            AuditRow::action,
            AuditRow::erased,
            AuditRow::irreversible,
        );
        let entries = lookup(columns, [AuditRow::change_id.is_in(change_ids.iter().copied())]);
        let note = |(seq, change_id, actor, entity, action, erased, irreversible): (_, _, _, String, _, _, _)| {
            numbers.all.push(seq);
            numbers.updates.extend((action == Verb::Update).then_some(seq));
            let is_known = registry.audited_entity(&entity).is_some();
            own.extend((is_known && actor == Some(user.id)).then_some(change_id));
            let obstacles = [
                (!is_known, REMOVED),
                (erased, "a record that it touched has been purged"),
                (
                    irreversible,
                    "it had outside effects, or the database removed more than the audit has, or part of it has left the audit",
                ),
            ];
            obstacle = obstacle.into_iter().chain(obstacles.into_iter().enumerate().find(|(_, (is, _))| *is)).min();
            Ok(())
        };
        work.db().each_slowly(entries, note).await?;
        for id in change_ids.iter().filter(|id| !own.contains(id)) {
            let visible = AuditRow::change_id.eq(*id).and(visible_in_audit(work, None));
            if work.db().first(lookup(AuditRow::seq, [visible]).limit(1)).await?.is_none() {
                let elsewhere = if user.services.is_empty() { "" } else { " An undo cannot cross services." };
                return Err(Error::not_found(format!(
                    "No change has the id {id}. A call that changed nothing leaves none.{elsewhere}"
                )));
            }
        }
        [&mut numbers.all, &mut numbers.updates].into_iter().for_each(|list| list.sort_unstable_by(|a, b| b.cmp(a)));
        obstacle.map_or(Ok(numbers), |(_, (_, why))| Err(cannot(why)))
    }
}

/// Takes the first of these numbers away, and gives their entries with their values.
pub async fn next_page(work: &Work, left: &mut &[i64]) -> Result<Vec<AuditEntry>> {
    let numbers = &left[..left.len().min(limits::SET)];
    let mut page = bare_entries(work, AuditRow::seq.is_in(numbers.iter().copied()), Order::Desc, numbers.len()).await?;
    if page.len() < numbers.len() {
        return Err(cannot(REMOVED));
    }
    match page.iter().position(AuditEntry::is_too_large) {
        Some(0) => page = vec![entry_numbered(work, numbers[0]).await?],
        large => {
            page.truncate(large.unwrap_or(numbers.len()));
            load_values(work, &mut page, PAGE_BYTES).await?;
        }
    }
    *left = &left[page.len()..];
    Ok(page)
}

/// Where an entry stands among those of its record.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub is_latest: bool,
    /// Among those since the first that is undone.
    pub is_earliest: bool,
}

/// Call once their records are locked.
pub async fn places_of(work: &Work, page: &[AuditEntry], first: i64) -> Result<Vec<Place>> {
    let others = |range: Expr| {
        let of_record =
            Expr::cust("other.entity = onefold_audit.entity AND other.record_key = onefold_audit.record_key");
        let mut others = Query::select();
        others.expr(Expr::cust("count(*)")).from_as(AuditRow::TABLE.name, "other").and_where(of_record);
        Expr::from(others.and_where(range).take())
    };
    // Adding 0 keeps PostgreSQL to the index by record. Just after an import it does not know how large the others are.
    let earlier = Expr::cust("other.seq + 0").gte(first).and(Expr::cust("other.seq + 0 < onefold_audit.seq"));
    let mut select = lookup(AuditRow::seq, [AuditRow::seq.is_in(page.iter().map(|entry| entry.seq))]).0;
    select.exprs([others(Expr::cust("other.seq + 0 > onefold_audit.seq")), others(earlier)]);
    let mut places = HashMap::new();
    for row in work.db().query(work.db().build(&select)).await? {
        let (seq, later, earlier): (i64, i64, i64) = row.try_get_many_by_index()?;
        places.insert(seq, Place { is_latest: later == 0, is_earliest: earlier == 0 });
    }
    // Other records are locked only when their turn comes.
    let place = |entry: &AuditEntry| {
        let place = places.get(&entry.seq).copied().unwrap_or_default();
        Place { is_latest: place.is_latest && work.writes_sets_of(entry.entity), ..place }
    };
    Ok(page.iter().map(place).collect())
}

//! The entries of the changes to undo, newest first, a page at a time.

use std::collections::{HashMap, HashSet};

use sea_orm::{
    QueryResult,
    sea_query::{Expr, ExprTrait, Order, Query},
};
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
    /// The names in the audit of their entities.
    pub entities: HashSet<String>,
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
            numbers.entities.insert(entity);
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

/// The numbers of a record's last entry, and of its first among those since `first`.
#[derive(Clone, Copy)]
pub struct Extent {
    pub earliest: i64,
    pub latest: i64,
}

/// Takes one entry of each record, and gives their extents by the numbers of those.
pub async fn extents_of(work: &Work, entries: Vec<i64>, first: i64) -> Result<HashMap<i64, Extent>> {
    // Adding 0 keeps PostgreSQL to the index by record. Just after an import it does not know how large the others are.
    let of_record = |figure: &'static str| {
        let same = Expr::cust("other.entity = onefold_audit.entity AND other.record_key = onefold_audit.record_key");
        let mut others = Query::select();
        others.expr(Expr::cust(figure)).from_as(AuditRow::TABLE.name, "other").and_where(same);
        Expr::from(others.and_where(Expr::cust("other.seq + 0").gte(first)).take())
    };
    let mut select = lookup(AuditRow::seq, [AuditRow::seq.is_in(entries)]).0;
    select.exprs(["min(other.seq + 0)", "max(other.seq + 0)"].map(of_record));
    let extent = |row: &QueryResult| {
        let (seq, earliest, latest) = row.try_get_many_by_index()?;
        Ok((seq, Extent { earliest, latest }))
    };
    work.db().query(work.db().build(&select)).await?.iter().map(extent).collect()
}

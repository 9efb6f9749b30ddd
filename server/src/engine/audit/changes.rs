//! Lists the audit by change: who made each, and how many records it wrote.

use std::collections::HashMap;

use indexmap::IndexSet;
use sea_orm::sea_query::{Asterisk, Expr, ExprTrait, Query};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::{
    entry::AuditEntry,
    pages::{AuditQuery, audit_cursor, find_entries, matching, open_audit_cursor},
    table::AuditRow,
    visibility::{present_entries, visible_in_audit},
};
use crate::{
    engine::{Work, budget},
    schema::{Object, Result},
    sql::Sql,
};

/// What all the entries of one change have in common.
const SHARED: [&str; 10] = [
    "change_id",
    "at",
    "actor",
    "client",
    "surface",
    "operation",
    "is_agent",
    "proposal_id",
    "approved_by",
    "undone_by",
];

/// Of the entries of one change that match and that the caller may see.
#[derive(Default)]
struct Tally {
    /// By entity, and then by action.
    counts: Json,
    numbers: Vec<i64>,
}

/// A change stands where the first of its entries does, in the order asked for.
pub async fn read_changes(work: &Work, query: AuditQuery<'_>) -> Result<Json> {
    let mut after = query.cursor.map(|cursor| open_audit_cursor(work, cursor)).transpose()?;
    let cond = matching(work, &query).await?;
    let (mut changes, mut met): (Vec<(AuditEntry, Json)>, IndexSet<Uuid>) = Default::default();
    while changes.len() <= query.limit {
        let unmet = Sql::all(vec![cond.clone(), AuditRow::change_id.is_in(met.clone()).not()]);
        let mut entries = find_entries(work, &query, unmet, after).await?;
        let is_last = entries.len() <= query.limit;
        after = entries.last().map(|entry| entry.seq);
        entries.retain(|entry| met.insert(entry.change_id));
        let mut tallies = tally(work, &query, cond.clone(), &entries).await?;
        for entry in entries {
            let Tally { counts, numbers } = tallies.remove(&entry.change_id).unwrap_or_default();
            // Otherwise an earlier page has had it.
            let first = if query.newest_first { numbers.iter().max() } else { numbers.iter().min() };
            changes.extend((first == Some(&entry.seq)).then_some((entry, counts)));
        }
        if is_last {
            break;
        }
    }
    let found = changes.len();
    let (entries, counts): (Vec<_>, Vec<_>) = changes.into_iter().take(query.limit).unzip();
    let shown = present_entries(work, &entries).await?.into_iter().zip(counts).map(|(mut entry, counts)| {
        entry.retain(|name, _| SHARED.contains(&name.as_str()));
        entry.into_iter().chain([("counts".into(), counts)]).collect::<Object>()
    });
    let mut shown: Vec<_> = shown.collect();
    if work.is_tool_call() {
        budget::fit_page(&mut shown, budget::fit_item);
    }
    let last = shown.len().checked_sub(1).filter(|_| shown.len() < found).map(|last| &entries[last]);
    let mut page = json!({"entries": [], "changes": shown, "next_cursor": last.map(|entry| audit_cursor(work, entry.seq, entry.change_id))});
    if let Some(note) = budget::page_note("changes", shown.len(), entries.len()).filter(|_| work.is_tool_call()) {
        page["_note"] = note.into();
    }
    Ok(page)
}

async fn tally(work: &Work, query: &AuditQuery<'_>, cond: Expr, firsts: &[AuditEntry]) -> Result<HashMap<Uuid, Tally>> {
    let (keys, seq) = ([AuditRow::change_id.name, AuditRow::entity.name, AuditRow::action.name], AuditRow::seq.expr());
    let mut select = Query::select();
    select.columns(keys).from(AuditRow::TABLE.name).group_by_columns(keys);
    select.exprs([Expr::col(Asterisk).count(), ExprTrait::min(seq.clone()), ExprTrait::max(seq)]);
    select.and_where(Sql::all(vec![
        AuditRow::change_id.is_in(firsts.iter().map(|entry| entry.change_id)),
        cond,
        visible_in_audit(work, query.entity),
    ]));
    let mut tallies: HashMap<_, Tally> = HashMap::new();
    for row in work.db().query(work.db().build(&select)).await? {
        let audit_name = AuditRow::entity.of(&row)?;
        let Some(entity) = work.view().registry.audited_entity(&audit_name) else {
            continue;
        };
        let [count, least, greatest] = [3, 4, 5].map(|at| row.try_get_by_index::<i64>(at));
        let tally = tallies.entry(AuditRow::change_id.of(&row)?).or_default();
        tally.counts[entity.name][AuditRow::action.of(&row)?.as_str()] = count?.into();
        tally.numbers.extend([least?, greatest?]);
    }
    Ok(tallies)
}

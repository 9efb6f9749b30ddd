//! `aggregate_records`.

use std::collections::BTreeMap;

use onefold_macros::{input, operation};
use serde_json::json;

use crate::{
    engine::{Cx, budget},
    schema::{Error, Names, Object, Result, limits, members_of},
    sql::{Cond, parse_filter},
};

#[input]
pub struct AggregateRecords {
    entity: String,
    /// As in list_records.
    filter: Option<Object>,
    /// Fields or paths through relations to one. A date takes :year, :month or :day. Leave out for one total.
    group_by: Option<Names>,
    /// Names with their measures, like {"revenue": "sum(unit_price * quantity)"}. Functions: count(),
    /// count_distinct, sum, avg, min, max, over + - * of fields and numbers. Leave out to count.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    measures: Option<Object>,
    /// Measure names or group_by keys; a leading - sorts downwards.
    sort: Option<Names>,
    #[field(range = 1..=limits::PAGE)]
    limit: Option<usize>,
}

/// Count, sum, average or find extremes over all matching records, in groups or in total. Decimals are exact.
#[operation(access = public, read_only)]
async fn aggregate_records(Cx { work }: &Cx, input: AggregateRecords) -> Result<Object> {
    let (view, db) = (work.view(), work.db());
    let entity = view.readable_entity(&input.entity)?;
    let measures = input
        .measures
        .filter(|measures| !measures.is_empty())
        .unwrap_or_else(|| members_of(json!({"count": "count()"})));
    let measures: Vec<_> =
        measures.into_iter().map(|(name, text)| (name, text.as_str().unwrap_or_default().to_owned())).collect();
    let filter = parse_filter(&view, entity, input.filter);
    let cond = filter.clone().unwrap_or(Cond::FALSE).and(Cond::live(entity));
    let aggregate =
        view.aggregate(entity, cond, &input.group_by.unwrap_or_default(), &measures, &input.sort.unwrap_or_default());
    Error::together([filter.as_ref().err(), aggregate.as_ref().err()])?;
    let aggregate = aggregate?;

    // One more row than is asked for says whether there are more.
    let limit = input.limit.unwrap_or(limits::PAGE);
    let rows = db.query(db.build(&aggregate.statement(db.dialect(), limit + 1))).await?;
    let mut groups =
        rows.iter().take(limit).map(|row| aggregate.decode(row).map(members_of)).collect::<Result<Vec<_>>>()?;
    if work.is_tool_call() {
        budget::fit_page(&mut groups, budget::fit_item);
    }
    work.note_untrusted(aggregate.quoted_fields().filter(|_| !groups.is_empty()));
    let (shown, mut result) = (groups.len(), members_of(json!({"groups": groups})));
    if shown < rows.len() {
        result.insert("truncated".into(), true.into());
    }
    if work.is_tool_call() && (shown == 0 || shown < rows.len()) {
        let cut = format!(
            "Only the first {shown} groups are shown, and there are more. Sort by what matters, or narrow the filter."
        );
        result
            .insert("_note".into(), if shown == 0 { format!("No {} records match.", entity.name) } else { cut }.into());
    }
    Ok(result)
}

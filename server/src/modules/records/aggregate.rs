//! `aggregate_records`.

use std::collections::BTreeMap;

use onefold_macros::{input, operation};
use serde_json::{Value as Json, json};

use super::empty::{joined, why_empty};
use crate::{
    engine::{Cx, budget, timed},
    schema::{Error, Names, Object, Result, digest, limits, members_of},
    sql::{Cond, GroupRequest, SearchMatch},
};

#[input]
pub struct AggregateRecords {
    entity: String,
    filter: Option<Object>,
    search: Option<String>,
    r#match: Option<SearchMatch>,
    /// A date takes :year :quarter :month :week :day :weekday :hour. Leave out for one total.
    group_by: Option<Names>,
    /// Like {"mean": "sum(price * quantity where country = 'USA') / count()"}. Also count_distinct, avg, min, max,
    /// median, percentile(x, 0.9), share(sum(x)). Leave out to count.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    measures: Option<Object>,
    /// A filter on the measures' names.
    having: Option<Object>,
    sort: Option<Names>,
    time_zone: Option<String>,
    #[field(range = 1..=limits::PAGE)]
    limit: Option<usize>,
    cursor: Option<String>,
}

/// Count, sum or average all matching records, in groups or in total. Decimals are exact.
#[operation(access = public, read_only)]
async fn aggregate_records(Cx { work }: &Cx, input: AggregateRecords) -> Result<Object> {
    let (view, db) = (work.view(), work.db());
    let entity = view.readable_entity(&input.entity)?;
    let AggregateRecords { filter, search, r#match, group_by, measures, having, sort, time_zone, .. } = &input;
    // It ties a cursor to the question, whose groups are worked out anew for each page.
    let question =
        digest(&json!([entity.name, filter, search, r#match, group_by, measures, having, sort, time_zone]).to_string());
    let start = format!("{}-", &question[..8]);
    let offset = input.cursor.as_ref().map_or(Some(0), |cursor| cursor.strip_prefix(&start)?.parse::<u32>().ok());
    let offset = offset.ok_or_else(|| {
        Error::field(
            "cursor",
            "Is not a next_cursor of this call. Pass one with the same other arguments, or leave it out.",
        )
    })?;

    let measures = measures
        .clone()
        .filter(|measures| !measures.is_empty())
        .unwrap_or_else(|| members_of(json!({"count": "count()"})));
    let measures: Vec<_> =
        measures.into_iter().map(|(name, text)| (name, text.as_str().unwrap_or_default().to_owned())).collect();
    let (filter, having) =
        (view.filter(entity, filter.clone().map(Json::Object).as_ref()), having.clone().map(Json::Object));
    let search = view.search(entity, search.as_deref(), *r#match);
    let cond = Cond::all(
        [filter.clone().map(|filter| filter.cond), search.clone().map(|search| search.cond)]
            .map(|cond| cond.unwrap_or(Cond::FALSE)),
    );
    let request = GroupRequest {
        group_by: group_by.as_deref().unwrap_or_default(),
        measures: &measures,
        having: having.as_ref(),
        sort: sort.as_deref().unwrap_or_default(),
        time_zone: time_zone.as_deref(),
    };
    let aggregate = view.aggregate(entity, cond.clone().and(Cond::live(entity)), &request);
    Error::together([filter.as_ref().err(), search.as_ref().err(), aggregate.as_ref().err()])?;
    let (aggregate, filter) = (aggregate?, filter?);

    // One more row than is asked for says whether there are more.
    let limit = input.limit.unwrap_or(limits::PAGE);
    let query = db.query(db.build(&aggregate.statement(db.dialect(), offset.into(), limit + 1)));
    let rows = timed(work, (entity, &view.readable(entity).and(cond), None), query).await?;
    let mut groups = rows.iter().take(limit).map(|row| aggregate.decode(row)).collect::<Result<Vec<_>>>()?;
    if work.is_tool_call() {
        budget::fit_page(&mut groups, budget::fit_item);
    }
    work.note_untrusted(aggregate.quoted_fields().filter(|_| !groups.is_empty()));
    let is_blank =
        |value: &Json| value.is_null() || value.as_f64().or_else(|| value.as_str()?.parse().ok()) == Some(0.0);
    let is_empty = groups.iter().all(|group| request.group_by.is_empty() && group.values().all(is_blank));
    let (shown, mut result) = (groups.len(), members_of(json!({"groups": groups})));
    if shown < rows.len() {
        result.extend(members_of(
            json!({"truncated": true, "next_cursor": format!("{start}{}", offset as usize + shown)}),
        ));
    }
    let note = match shown {
        _ if !work.is_tool_call() => None,
        0 if having.is_some() => Some("No groups match.".into()),
        0 => Some(format!("No {} records match.", entity.name)),
        _ => (shown < rows.len()).then(|| {
            format!(
                "Only {shown} groups are shown, and there are more. Go on from next_cursor, or sort by what matters."
            )
        }),
    };
    let why = if is_empty && work.is_tool_call() { why_empty(work, entity, &filter.texts, None).await } else { None };
    let advice = search?.advice.filter(|_| is_empty && having.is_none()).map(str::to_owned);
    result.extend(
        joined([note, why, advice, filter.note, view.note_on_hidden(&[&filter.cond], aggregate.terms())])
            .map(|note| ("_note".into(), note.into())),
    );
    Ok(result)
}

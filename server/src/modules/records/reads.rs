//! `list_records` and `get_record`.

use onefold_macros::{input, operation};
use serde_json::Value as Json;

use super::empty::{joined, why_empty};
use crate::{
    engine::{Answer, Cx, Deleted, Listing, budget, read_one, read_page},
    schema::{Error, Id, Names, Object, Result, limits},
    sql::{Filter, SearchMatch},
};

#[input]
pub struct ListRecords {
    entity: String,
    /// Like {"genre.name": "Rock", "price": {"gte": 1}, "or": [...]}. Operators: eq ne lt lte gt gte in not_in
    /// is_null contains starts_with ends_with; on a to-many relation some, none, every.
    filter: Option<Object>,
    search: Option<String>,
    r#match: Option<SearchMatch>,
    /// A leading - sorts downwards.
    sort: Option<Names>,
    /// Only these, and the key.
    fields: Option<Names>,
    expand: Option<Names>,
    /// Like {"invoices": {"filter": {}, "sort": ["-total"], "limit": 3}}.
    related: Option<Object>,
    #[field(range = 1..=limits::PAGE, default = limits::DEFAULT_PAGE)]
    limit: usize,
    cursor: Option<String>,
    count: Option<bool>,
    deleted: Option<Deleted>,
}

/// Find records, a page at a time. filter, sort and fields also take album.title, price * quantity or invoices.count().
#[operation(access = public, read_only)]
async fn list_records(Cx { work }: &Cx, input: ListRecords) -> Result<Answer> {
    let view = work.view();
    let entity = view.readable_entity(&input.entity)?;
    let search = view.search(entity, input.search.as_deref(), input.r#match);
    let filter = view.filter(entity, input.filter.map(Json::Object).as_ref());
    let order = view.order(entity, &input.sort.unwrap_or_default());
    let selection = view.selection(
        entity,
        &input.fields.unwrap_or_default(),
        &input.expand.unwrap_or_default(),
        input.related.as_ref(),
    );
    Error::together([filter.as_ref().err(), search.as_ref().err(), order.as_ref().err(), selection.as_ref().err()])?;
    let (Filter { cond, note, texts }, deleted) = (filter?, input.deleted.unwrap_or_default());
    let (search, order, selection) = (search?, order?, selection?);
    let hidden = view.note_on_hidden(&[&cond, &selection.all_filters()], order.terms().chain(&selection.all_terms()));
    let (wanted, explains) = (cond.and(search.cond.clone()), work.is_tool_call() && input.cursor.is_none());
    let in_bin = (explains && entity.soft_delete && deleted == Deleted::Exclude).then(|| wanted.clone());
    let listing = Listing {
        cond: wanted.and(deleted.cond(entity)),
        selection,
        order: order.or_ranked(&search),
        limit: input.limit,
        cursor: input.cursor.as_deref(),
        count: input.count.unwrap_or_default(),
    };
    let mut page = read_page(work, &listing).await?;
    let why = if explains && page.is_empty() { why_empty(work, entity, &texts, in_bin).await } else { None };
    let advice = search.advice.filter(|_| page.is_empty() && input.cursor.is_none()).map(str::to_owned);
    page.note = joined([page.note, why, advice, note, hidden]);
    Ok(page.into())
}

#[input]
pub struct GetRecord {
    entity: String,
    /// Join a composite key's parts with commas.
    id: Id,
    fields: Option<Names>,
    expand: Option<Names>,
    related: Option<Object>,
    deleted: Option<Deleted>,
    /// Where to read on in a text that was cut.
    text_offset: Option<usize>,
}

/// Get one record by its id.
#[operation(access = public, read_only)]
async fn get_record(Cx { work }: &Cx, input: GetRecord) -> Result<Object> {
    let view = work.view();
    let entity = view.readable_entity(&input.entity)?;
    let mut selection = view.selection(
        entity,
        &input.fields.unwrap_or_default(),
        &input.expand.unwrap_or_default(),
        input.related.as_ref(),
    )?;
    entity.version().into_iter().for_each(|version| selection.include(version));
    let mut record = read_one(work, &selection, &input.id.key(entity)?, input.deleted.unwrap_or_default()).await?;
    let note = view.note_on_hidden(&[&selection.all_filters()], &selection.all_terms());
    record.extend(note.map(|note| ("_note".into(), note.into())));
    let offset = input.text_offset.unwrap_or_default();
    Ok(if work.is_tool_call() || offset > 0 { budget::fit_record(record, entity, offset) } else { record })
}

//! `search_records`: one search in many entities.

use std::cmp::Reverse;

use onefold_macros::{input, operation, output};

use super::empty::joined;
use crate::{
    engine::{Cx, Work, fetch_rows, weigh_words},
    schema::{Action, Entity, Error, Field, Key, Names, Object, Result, limits, words},
    sql::{Cond, Order, Search, SearchMatch, Select, Term},
};

/// The most that an excerpt has.
const EXCERPT_CHARS: usize = 160;
/// So many parts of a long text are tried for an excerpt after the first that has a word.
const FURTHER_PARTS: usize = 200;

#[input]
pub struct SearchRecords {
    search: String,
    entities: Option<Names>,
    r#match: Option<SearchMatch>,
    #[field(range = 1..=limits::SEARCH_HITS, default = 10)]
    limit: usize,
}

#[output]
pub struct SearchHit {
    entity: String,
    id: String,
    label: Option<String>,
    /// The field that the excerpt is from. Both are left out where only the label matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    excerpt: Option<String>,
}

#[output]
pub struct SearchHits {
    /// The best first.
    records: Vec<SearchHit>,
    #[serde(flatten)]
    notes: Object,
}

/// Find records of any entity by their words, the best first.
#[operation(access = public, read_only, route = "GET /api/v1/system/search")]
async fn search_records(Cx { work }: &Cx, input: SearchRecords) -> Result<SearchHits> {
    let view = work.view();
    if input.search.trim().is_empty() {
        return Err(Error::field("search", "Must have a word."));
    }
    let mut entities = Vec::new();
    for name in input.entities.as_deref().unwrap_or_default() {
        let entity = view.readable_entity(name)?;
        if entity.key.is_empty() {
            return Err(Error::field("entities", format!("{name} records have no id. Search them with list_records.")));
        }
        entities.extend(entities.iter().all(|known: &&Entity| known.name != entity.name).then_some(entity));
    }
    if entities.is_empty() {
        entities.extend(view.entities().filter(|entity| {
            view.may(entity, Action::Read) && !entity.key.is_empty() && !view.search_sources(entity).is_empty()
        }));
    }
    if entities.is_empty() {
        work.user()?;
    }
    let searches = entities.iter().map(|entity| view.search(entity, Some(&input.search), input.r#match));
    let searches = searches.collect::<Result<Vec<_>>>()?;
    let mut selects = Vec::new();
    for (entity, search) in entities.iter().zip(&searches) {
        let cond = search.cond.clone().and(Cond::live(entity));
        let mut select = Select::visible(&view, entity, |field| field.label || entity.key.contains(&field.index), cond);
        select.order = Some(Order::by_key(entity).or_ranked(search));
        selects.push(select.limit(input.limit + 1));
    }
    weigh_words(work.db(), &mut selects).await?;
    let (mut found, asked) = (Vec::new(), words::stored(&input.search, None));
    for (select, search) in selects.iter().zip(&searches) {
        for row in fetch_rows(work, select).await? {
            let score = row.sort_values[0].as_int().filter(|_| search.query.is_some());
            // Of those that are called just so, an artist comes before an album and a track that name it.
            let is_named = row.record.label().is_some_and(|label| words::stored(&label, None) == asked);
            let standing = is_named.then_some(Reverse(select.entity.searches_labels_of.len()));
            found.push(((standing, score), select.entity, search, row.record.key()));
        }
    }
    found.sort_by_key(|(score, ..)| Reverse(*score));
    let mut records = Vec::new();
    for (_, entity, search, key) in found.iter().take(input.limit) {
        records.extend(hit(work, entity, search, key).await?);
    }
    let note = match found.len() {
        0 => joined([
            Some("No records match.".into()),
            searches.iter().find_map(|search| search.advice).map(str::to_owned),
        ]),
        count if count > input.limit => {
            Some("More records match. Add a word, or page through one entity with list_records.".into())
        }
        _ => None,
    };
    Ok(SearchHits { records, notes: note.map(|note| ("_note".into(), note.into())).into_iter().collect() })
}

/// Texts may be long, so they are read for one record at a time.
async fn hit(work: &Work, entity: &'static Entity, search: &Search, key: &Key) -> Result<Option<SearchHit>> {
    let view = work.view();
    let sources = view.search_sources(entity);
    let mut select = Select::visible(&view, entity, |field| field.label, Cond::key(entity, key));
    select.terms = sources.iter().cloned().map(Term::from).collect();
    let Some(row) = fetch_rows(work, &select).await?.pop() else { return Ok(None) };
    let label = row.record.label();
    let texts = sources.iter().zip(&row.term_values).filter_map(|(source, value)| Some((source, value.as_text()?)));
    let shows = |text| label.as_ref().is_some_and(|label| label.contains(text));
    let excerpts = texts.filter(|(source, text)| !(source.steps.is_empty() && source.field.label && shows(*text)));
    let excerpts = excerpts.filter_map(|(source, text)| Some((source, excerpt(search, source.field, text)?)));
    let (field, excerpt) = excerpts
        .min_by_key(|(_, (found, _))| Reverse(*found))
        .map(|(source, (_, excerpt))| (source.name(), excerpt))
        .unzip();
    Ok(Some(SearchHit { entity: entity.name.into(), id: entity.format_id(key), label, field, excerpt }))
}

/// The part of a text that has most of the search's words, with their number.
fn excerpt(search: &Search, field: &Field, text: &str) -> Option<(usize, String)> {
    // Half an excerpt on, at a space if there is one.
    let next = |from: &usize| {
        let rest = &text[*from..];
        let half = rest.char_indices().nth(EXCERPT_CHARS / 2).map(|(at, _)| at);
        let step = half.map_or(rest.len(), |half| {
            rest[..half].rfind(char::is_whitespace).filter(|at| *at > half / 2).unwrap_or(half)
        });
        (step > 0).then_some(from + step)
    };
    let parts = std::iter::successors(Some(0), next)
        .map(|from| from..next(&from).map_or(from, |middle| next(&middle).unwrap_or(middle)));
    let counted = parts.map(|part| (search.found_in(field, &text[part.clone()]), part));
    let (found, part) =
        counted.skip_while(|(found, _)| *found == 0).take(FURTHER_PARTS).min_by_key(|(found, _)| Reverse(*found))?;
    let [before, after] = [part.start > 0, part.end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
    Some((found, format!("{before}{}{after}", text[part].split_whitespace().collect::<Vec<_>>().join(" "))))
}

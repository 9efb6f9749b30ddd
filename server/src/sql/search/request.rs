//! Parses what a caller searches for, and finds the fields in which they may look.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use onefold_macros::enumeration;
use regex::Regex;

use crate::{
    schema::{
        Entity, Error, Field, Result, limits,
        words::{self, Language, Word},
    },
    sql::{
        Cond, Match, View,
        query::path::{End, Path},
    },
};

#[enumeration]
#[derive(Default)]
pub enum SearchMatch {
    #[default]
    All,
    Any,
}

/// One of the things that a search asks for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wanted {
    /// A word that begins so, or has the same stem.
    Word(Word),
    /// These whole words in a row.
    Phrase(Vec<String>),
}

/// What [stored words](words::stored) have where they match.
pub(super) struct Patterns {
    pub beginning: Option<String>,
    pub whole: Vec<String>,
}

impl Wanted {
    pub(super) fn patterns(&self, language: Option<Language>) -> Patterns {
        match self {
            Self::Phrase(words) => {
                Patterns { beginning: None, whole: vec![words.iter().flat_map(|word| [" ", word, "."]).collect()] }
            }
            Self::Word(word) => {
                let mut whole: Vec<_> = word.stems(language).iter().map(|stem| format!(" #{stem}.")).collect();
                whole.extend(whole.is_empty().then(|| format!(" {}.", word.plain)));
                Patterns { beginning: Some(format!(" {}", word.plain)), whole }
            }
        }
    }
}

impl Patterns {
    /// Enough of them to tell a match.
    pub(super) fn telling(&self) -> impl Iterator<Item = &String> {
        let is_implied = |whole: &&String| self.beginning.as_ref().is_some_and(|start| whole.starts_with(start));
        self.beginning.iter().chain(self.whole.iter().filter(move |whole| !is_implied(whole)))
    }
}

/// A search for words.
#[derive(Debug)]
pub struct WordQuery {
    pub(super) entity: &'static Entity,
    pub(super) wanted: Vec<Wanted>,
    pub(super) sources: Vec<Path>,
    pub(super) needs_all: bool,
}

#[derive(Clone)]
pub struct Search {
    pub cond: Cond,
    /// It is missing where there is no word, and so no rank.
    pub(crate) query: Option<Arc<WordQuery>>,
    /// What to tell a caller who has found nothing.
    pub advice: Option<&'static str>,
}

/// A quotation opens where a word does, so that the mark for inches opens none.
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:\B"|[“„«「])([^"“”»」]*)["“”»」]"#).expect("it is valid"));

fn parse(text: &str, needs_all: bool) -> Vec<Wanted> {
    let words_of = |text| {
        let mut all = Vec::new();
        words::each_word(text, |word| all.push(word));
        all
    };
    let phrase = |words: &[Word]| Wanted::Phrase(words.iter().map(|word| word.plain.clone()).collect());
    let quoted = QUOTED.captures_iter(text).map(|found| words_of(found.extract::<1>().1[0]));
    let mut all: Vec<_> = quoted.filter(|words| !words.is_empty()).map(|words| phrase(&words)).collect();
    for part in QUOTED.split(text).flat_map(|rest| rest.split(|c: char| c.is_whitespace() || ",，、。".contains(c)))
    {
        for run in words_of(part).chunk_by(|a, b| a.is_character && b.is_character) {
            match run {
                [word] if !word.is_character => all.push(Wanted::Word(word.clone())),
                // It may be a whole sentence, and most words have two characters.
                [_, _, ..] if !needs_all => all.extend(run.windows(2).map(phrase)),
                _ => all.push(phrase(run)),
            }
        }
    }
    all.iter()
        .enumerate()
        .filter(|(at, wanted)| !all[..*at].contains(wanted))
        .map(|(_, wanted)| wanted.clone())
        .collect()
}

impl View<'_> {
    /// The texts that the caller's search looks in: the entity's own, and then those of related records.
    pub fn search_sources(&self, entity: &'static Entity) -> Vec<Path> {
        let own = entity.fields.iter().filter(|field| field.search);
        let mut sources: Vec<_> =
            own.map(|field| Path { mask: self.mask(entity, field), ..Path::own(field) }).collect();
        for path in entity.searches_labels_of {
            let Ok((mut steps, End::Relation(last))) = self.resolve(entity, path, 0) else { continue };
            let far = last.hop.target;
            steps.push(*last);
            sources.extend(far.text_labels().map(|field| Path {
                steps: steps.clone(),
                field,
                mask: self.mask(far, field),
            }));
        }
        sources.retain(|source| !source.mask.is(false));
        sources
    }

    pub fn search(&self, entity: &'static Entity, text: Option<&str>, how: Option<SearchMatch>) -> Result<Search> {
        let Some(text) = text else { return Ok(Search { cond: Cond::TRUE, query: None, advice: None }) };
        let (sources, needs_all) = (self.search_sources(entity), how != Some(SearchMatch::Any));
        if sources.is_empty() {
            let message = format!("{} has no search fields; use a filter with `contains`.", entity.name);
            return Err(Error::field("search", message));
        }
        let mut wanted = (text.chars().count() <= limits::SEARCH_CHARS).then(|| parse(text, needs_all));
        // A sentence without spaces has more pairs than words.
        wanted.iter_mut().filter(|_| !needs_all).for_each(|wanted| wanted.truncate(limits::SEARCH_WORDS));
        let fits = |wanted: &Vec<_>| wanted.len().max(text.split_whitespace().count()) <= limits::SEARCH_WORDS;
        let Some(wanted) = wanted.filter(fits) else {
            let message =
                format!("Must have at most {} words and {} characters.", limits::SEARCH_WORDS, limits::SEARCH_CHARS);
            return Err(Error::field("search", message));
        };
        // Signs alone are no words.
        if wanted.is_empty() {
            let parts = text.split_whitespace().map(|part| {
                Cond::any(
                    sources.iter().map(|source| source.test(Cond::Text(source.field, Match::Anywhere, part.into()))),
                )
            });
            let cond = if needs_all || text.trim().is_empty() { Cond::all(parts) } else { Cond::any(parts) };
            return Ok(Search { cond, query: None, advice: None });
        }
        let advice = needs_all.then_some(
            "A search needs all its words, each at the start of a word. With match: \"any\" it ranks partial matches.",
        );
        let query = Arc::new(WordQuery { entity, wanted, sources, needs_all });
        Ok(Search { cond: Cond::Search(query.clone()), query: Some(query), advice })
    }
}

impl WordQuery {
    pub fn each_field(&self, each: &mut dyn FnMut(&'static Entity, &'static Field)) {
        self.sources.iter().map(|source| source.end(self.entity)).for_each(|(entity, field)| each(entity, field));
    }
}

/// It ties a cursor to its search.
impl fmt::Display for WordQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.wanted.iter().flat_map(|wanted| wanted.patterns(None).whole).try_for_each(|words| f.write_str(&words))
    }
}

impl Search {
    /// How many of the things that it asks for are in a part of a field's text.
    pub fn found_in(&self, field: &Field, text: &str) -> usize {
        let stored = words::stored(text, field.language);
        let is_found =
            |wanted: &&Wanted| wanted.patterns(field.language).telling().any(|pattern| stored.contains(pattern));
        self.query.iter().flat_map(|query| &query.wanted).filter(is_found).count()
    }
}

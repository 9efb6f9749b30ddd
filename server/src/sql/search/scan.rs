//! Searches a table of others, which has no words beside it: each word becomes a regular expression for its spellings.

use std::{collections::HashMap, sync::LazyLock};

use sea_orm::sea_query::{BinOper, DynIden, Expr, ExprTrait};

use super::request::{Wanted, WordQuery};
use crate::{
    schema::{Entity, WordIndex, derived_name, words},
    sql::{
        Cond, Dialect, Match, Sql,
        existing::catalog::CatalogTable,
        query::{path::Path, sql::balanced},
        quoted,
    },
};

/// The characters of words in the scripts that have spaces.
const LETTERS: &str = "0-9A-Za-zÀ-ÖØ-öø-\u{2AF}\u{300}-\u{58F}\u{5D0}-\u{5EA}\u{620}-\u{669}\u{1E00}-\u{1FFF}";
/// Accents that stand by themselves, and the signs within words such as `don't`.
const BETWEEN: &str = "[\u{300}-\u{36F}'’./-]*";
/// PostgreSQL cannot index the words of a much longer text. It gets one word, which every search asks for.
const INDEXED_CHARS: usize = 100_000;
const TOO_LONG: &str = "0nefoldtoolong";

/// The letters that have each [plain](words::Word::plain) spelling.
static SPELLINGS: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let mut spellings = HashMap::<_, String>::new();
    for letter in ('A'..='\u{58F}').chain('\u{1E00}'..='\u{1FFF}').filter(|letter| letter.is_alphabetic()) {
        words::each_word(&letter.to_string(), |word| spellings.entry(word.plain).or_default().push(letter));
    }
    spellings
});

fn spelled(plain: &str) -> String {
    let class = |plain: &str| SPELLINGS.get(plain).map(|letters| format!("[{letters}]"));
    let one = |letter: &char| class(&letter.to_string()).unwrap_or(letter.to_string());
    let (letters, mut parts) = (Vec::from_iter(plain.chars()), Vec::new());
    let mut rest = letters.as_slice();
    while let [first, later @ ..] = rest {
        // `ß` stands for two letters.
        let pair = later.first().and_then(|second| Some((second, class(&format!("{first}{second}"))?)));
        rest = &later[pair.iter().len()..];
        parts.push(
            pair.map_or(one(first), |(second, both)| format!("(?:{}{BETWEEN}{}|{both})", one(first), one(second))),
        );
    }
    parts.join(BETWEEN)
}

impl Wanted {
    /// The beginning that a word shares with its other forms.
    fn beginning<'a>(word: &'a words::Word, source: &Path) -> &'a str {
        let stems = word.stems(source.field.language).into_iter().filter(|stem| word.plain.starts_with(stem));
        &word.plain[..stems.map(|stem| stem.len()).min().unwrap_or(word.plain.len())]
    }

    fn found_in(&self, source: &Path, is_whole: bool) -> Cond {
        let (pattern, ends, is_whole) = match self {
            Self::Word(word) if is_whole => (spelled(&word.plain), [&word.plain; 2], true),
            Self::Word(word) => (spelled(Self::beginning(word, source)), [&word.plain; 2], false),
            Self::Phrase(words) => {
                let each: Vec<_> = words.iter().map(|word| spelled(word)).collect();
                (each.join(&format!("[^{LETTERS}]*")), [&words[0], &words[words.len() - 1]], true)
            }
        };
        let [starts, stops] = ends.map(|word| word.chars().all(|letter| letter < '\u{800}'));
        let before = if starts { format!("(?:^|[^{LETTERS}])") } else { String::new() };
        let after = if stops && is_whole { format!("[\u{300}-\u{36F}]*(?:$|[^{LETTERS}])") } else { String::new() };
        source.test(Cond::Text(source.field, Match::Pattern, before + &pattern + &after))
    }
}

impl WordQuery {
    pub(super) fn is_scanned(&self) -> bool {
        self.sources.iter().any(|source| source.end(self.entity).0.words.is_none())
    }

    fn anywhere(&self, wanted: &Wanted) -> Cond {
        Cond::any(self.sources.iter().map(|source| wanted.found_in(source, false)))
    }

    pub(super) fn scan(&self, sql: &Sql, record: &DynIden) -> Expr {
        let each = self.wanted.iter().map(|wanted| self.anywhere(wanted));
        let matches =
            sql.cond(std::slice::from_ref(record), &if self.needs_all { Cond::all(each) } else { Cond::any(each) });
        Sql::all(self.narrowing(record).into_iter().chain([matches]).collect())
    }

    /// A word counts where it is found, more where that is a label, and most where it is whole there.
    pub(super) fn scanned_relevance(&self, sql: &Sql, record: &DynIden) -> Expr {
        let mut points = vec![Expr::cust("0")];
        for wanted in &self.wanted {
            let labels = self.sources.iter().filter(|source| source.field.label && source.steps.is_empty());
            let in_label =
                [false, true].map(|is_whole| Cond::any(labels.clone().map(|label| wanted.found_in(label, is_whole))));
            let found = if self.needs_all { Cond::TRUE } else { self.anywhere(wanted) };
            for (cond, worth) in in_label.iter().map(|cond| (cond, "1000")).chain([(&found, "3000")]) {
                points.push(
                    Expr::case(sql.cond(std::slice::from_ref(record), cond), Expr::cust(worth))
                        .finally(Expr::cust("0"))
                        .into(),
                );
            }
        }
        sql.dialect.typed(balanced(points, BinOper::Add), "bigint")
    }

    /// The condition that the owner's index serves. It has only ASCII.
    fn narrowing(&self, record: &DynIden) -> Option<Expr> {
        let is_indexed =
            self.entity.mapping.existing?.has_search_index && self.sources.iter().all(|source| source.steps.is_empty());
        let words = self.wanted.iter().map(|wanted| match wanted {
            Wanted::Word(word) => {
                self.sources.iter().map(|source| Wanted::beginning(word, source)).min_by_key(|start| start.len())
            }
            Wanted::Phrase(words) => words.first().map(String::as_str),
        });
        let mut words: Vec<_> =
            words.map(|word| word.filter(|word| word.is_ascii()).map(|word| format!("'{word}':*"))).collect();
        words.retain(|word| word.is_some() || !self.needs_all);
        let words: Vec<_> =
            words.into_iter().collect::<Option<_>>().filter(|words: &Vec<_>| is_indexed && !words.is_empty())?;
        let query = format!("({}) | '{TOO_LONG}'", words.join(if self.needs_all { " & " } else { " | " }));
        let tokens = Expr::cust(ScanIndex::tokens(self.entity, &format!("{}.", quoted(&record.to_string()))));
        Some(tokens.binary(BinOper::Custom("@@"), Dialect::Postgres.fill("CAST({} AS tsquery)", query.into())))
    }
}

/// An index that the owner of a table on PostgreSQL can make, with no extension.
pub struct ScanIndex {
    pub name: String,
    tokens: String,
}

impl ScanIndex {
    pub fn of(entity: &Entity) -> Option<Self> {
        let tokens = entity.fields.iter().any(|field| field.search).then(|| Self::tokens(entity, ""))?;
        let name = derived_name(WordIndex::PREFIX, entity, &tokens).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        Some(Self { name: name.to_lowercase(), tokens })
    }

    /// Each word in ASCII, once as its signs part it and once without them.
    fn tokens(entity: &Entity, table: &str) -> String {
        let columns = entity.fields.iter().filter(|field| field.search);
        let columns: Vec<_> =
            columns.map(|field| format!("coalesce({table}{}::text, '')", quoted(field.column.name))).collect();
        let text = columns.join(" || ' ' || ");
        let mut plain = format!("translate(normalize({text}, NFKD), 'ØøŁłĐđÐðĦħıÆŒÞẞ', 'oollddddhhiæœþß')");
        for (one, two) in [("ß", "ss"), ("æ", "ae"), ("œ", "oe"), ("þ", "th")] {
            plain = format!("replace({plain}, '{one}', '{two}')");
        }
        let plain = format!(r"regexp_replace(lower({plain} COLLATE pg_catalog.ucs_basic), '[\u0300-\u036f]', '', 'g')");
        let both = format!("{plain} || ' ' || translate({plain}, '’./-' || chr(39), '')");
        // A word of over 2,000 bytes would fail the owner's write.
        let words = format!(r"regexp_replace({both}, '([a-z0-9]{{100}})[a-z0-9]+|[^a-z0-9]+', '\1 ', 'g')");
        format!(
            "(array_to_tsvector(array_remove(string_to_array(CASE WHEN length({text}) > {INDEXED_CHARS} THEN '{TOO_LONG}' ELSE {words} END, ' '), '')))"
        )
    }

    pub fn statement(&self, table: &CatalogTable) -> String {
        let how = if table.is_partitioned { "" } else { " CONCURRENTLY" };
        format!("CREATE INDEX{how} {} ON {} USING gin ({});", self.name, table.sql(), self.tokens)
    }
}

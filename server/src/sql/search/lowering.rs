//! Lowers a search to SQL: the records that the index names, and then a test of each one's words.

use sea_orm::sea_query::{Asterisk, BinOper, DynIden, Expr, ExprTrait, Func, Query, SelectStatement, UnionType};

use super::{
    request::{Wanted, WordQuery},
    tables::{TOO_MANY_WORDS, WordTable},
};
use crate::{
    schema::Entity,
    sql::{
        Dialect, Sql, Step,
        query::{path::Path, sql::column},
    },
};

/// So many of a search's words go to the indexes where it includes related labels. Each takes a pass of its own.
const NARROWING: usize = 3;

/// The words of one of the query's sources, within [`WordQuery::on_words`].
pub(super) fn words_of(source: usize) -> Expr {
    Expr::col(("searched", format!("s{source}")))
}

pub(super) fn has(dialect: Dialect, source: usize, pattern: &str) -> Expr {
    let find = if dialect == Dialect::Sqlite { "instr" } else { "strpos" };
    Func::cust(find).args([words_of(source), Expr::val(pattern)]).gt(Expr::cust("0"))
}

/// PostgreSQL cannot tell how rare a word's beginning is, and would read the whole table. It takes an array for short.
fn among(dialect: Dialect, value: Expr, found: SelectStatement) -> Expr {
    match dialect {
        Dialect::Sqlite => value.in_subquery(found),
        Dialect::Postgres => value.binary(BinOper::In, dialect.fill("(SELECT unnest(ARRAY {}))", found.into())),
    }
}

/// Picks a record's row among its entity's words, unless they are yet to be worked out.
fn row_of(entity: &'static Entity, record: &DynIden) -> SelectStatement {
    let mut row = Query::select();
    for (at, field) in entity.key_fields().enumerate() {
        row.and_where(Expr::col(("words", format!("k{at}"))).eq(column(record, field)));
    }
    row.from_as(WordTable::name_of(entity), "words").and_where(Expr::col(("words", "tokens")).is_not_null()).take()
}

impl WordQuery {
    /// The condition on a record.
    pub fn lower(&self, sql: &Sql, record: &DynIden) -> Expr {
        if self.is_scanned() {
            return self.scan(sql, record);
        }
        let tests = self.wanted.iter().map(|wanted| self.finds(sql.dialect, wanted)).collect();
        let matches = self.on_words(sql, record, if self.needs_all { Sql::all(tests) } else { Sql::any(tests) });
        let key = self.entity.key_fields().take(1);
        Sql::all(
            key.map(|key| among(sql.dialect, column(record, key), self.candidates(sql))).chain([matches]).collect(),
        )
    }

    pub(super) fn finds(&self, dialect: Dialect, wanted: &Wanted) -> Expr {
        let mut tests = Vec::new();
        for (at, source) in self.sources.iter().enumerate() {
            tests.extend(wanted.patterns(source.field.language).telling().map(|pattern| has(dialect, at, pattern)));
        }
        Sql::any(tests)
    }

    /// Works out `value` from the words of a record that the caller may read. Hidden ones count as none.
    pub(super) fn on_words(&self, sql: &Sql, record: &DynIden, value: Expr) -> Expr {
        let has_own = self.sources.iter().any(|source| source.steps.is_empty());
        let mut words = if has_own { row_of(self.entity, record) } else { Query::select() };
        for (at, source) in self.sources.iter().enumerate() {
            let (entity, field) = source.end(self.entity);
            let stored = Expr::col(("words", WordTable::column_of(entity, field)));
            let seen = sql.beyond(record, &source.steps, |far| {
                let stored = if source.steps.is_empty() {
                    stored
                } else {
                    row_of(entity, &far.alias).expr(stored).take().into()
                };
                match source.mask.is(true) {
                    true => stored,
                    false => Expr::case(sql.cond(std::slice::from_ref(&far.alias), &source.mask), stored).into(),
                }
            });
            // Joining has PostgreSQL unpack a long text once.
            words.expr_as(sql.dialect.fill("coalesce({}, '') || ''", seen), format!("s{at}"));
        }
        // An offset keeps either database from fetching the words again at each use.
        Query::select().expr(value).from_subquery(words.limit(1).offset(0).take(), "searched").take().into()
    }

    /// The first part of the key of each record that matches, and of some that do not.
    fn candidates(&self, sql: &Sql) -> SelectStatement {
        let mut wanted: Vec<_> = self.wanted.iter().collect();
        if !self.needs_all {
            return self.holders(sql, &wanted);
        }
        // A short beginning takes the index long, and rules out little.
        let length = |wanted: &Wanted| if let Wanted::Word(word) = wanted { word.plain.len() } else { usize::MAX };
        wanted.sort_by_key(|wanted| std::cmp::Reverse(length(wanted)));
        wanted.truncate(wanted.partition_point(|wanted| length(wanted) > 2).max(1));
        if self.sources.iter().all(|source| source.steps.is_empty()) {
            return self.holders(sql, &wanted);
        }
        let each = wanted.chunks(1).take(NARROWING);
        let each =
            each.map(|one| Query::select().column(Asterisk).from_subquery(self.holders(sql, one), "held").take());
        combined(each, UnionType::Intersect)
    }

    fn holders(&self, sql: &Sql, wanted: &[&Wanted]) -> SelectStatement {
        let route = |source: &Path| source.steps.iter().map(|step| step.hop.name).collect::<Vec<_>>();
        let places = self.sources.chunk_by(|a, b| route(a) == route(b)).map(|sources| {
            let each: Vec<_> = wanted.iter().map(|wanted| index_query(sql.dialect, wanted, sources)).collect();
            leading_to(sql, self.entity, &sources[0].steps, joined(sql.dialect, &each, self.needs_all))
        });
        combined(places, UnionType::All)
    }
}

fn combined(mut parts: impl Iterator<Item = SelectStatement>, how: UnionType) -> SelectStatement {
    parts.next().unwrap_or_default().unions(parts.map(|part| (how, part))).take()
}

fn joined(dialect: Dialect, parts: &[String], needs_all: bool) -> String {
    let operators = if dialect == Dialect::Sqlite { [" OR ", " AND "] } else { [" | ", " & "] };
    format!("({})", parts.join(operators[usize::from(needs_all)]))
}

/// In the syntax of the database's index. A word has no sign that means anything there.
fn index_query(dialect: Dialect, wanted: &Wanted, sources: &[Path]) -> String {
    let (quote, goes_on) = if dialect == Dialect::Sqlite { ('"', "*") } else { ('\'', ":*") };
    match wanted {
        Wanted::Phrase(words) => {
            joined(dialect, &words.iter().map(|word| format!("{quote}{word}{quote}")).collect::<Vec<_>>(), true)
        }
        Wanted::Word(word) => {
            let stems = sources.iter().flat_map(|source| word.stems(source.field.language));
            let mut tokens: Vec<_> = stems.map(|stem| format!("{quote}#{stem}{quote}")).collect();
            tokens.dedup();
            tokens.push(format!("{quote}{}{quote}{goes_on}", word.plain));
            joined(dialect, &tokens, false)
        }
    }
}

/// The records from which `steps` lead to one that the index finds for `query`.
fn leading_to(sql: &Sql, entity: &'static Entity, steps: &[Step], query: String) -> SelectStatement {
    if let [step, rest @ ..] = steps {
        let mut from = sql.from(entity);
        let far = leading_to(sql, step.hop.target, rest, query);
        from.select.exprs(entity.key_fields().take(1).map(|key| column(&from.alias, key)));
        return from.select.and_where(among(sql.dialect, column(&from.alias, step.hop.here), far)).take();
    }
    let table = WordTable::name_of(entity);
    let found = match sql.dialect {
        Dialect::Sqlite => sql.dialect.fill(&format!("id IN (SELECT rowid FROM {table}_index({{}}))"), query.into()),
        Dialect::Postgres => {
            sql.dialect.fill("tokens @@ CAST({} AS tsquery)", format!("{query} | '{TOO_MANY_WORDS}'").into())
        }
    };
    Query::select().column("k0").from(table).and_where(found).take()
}

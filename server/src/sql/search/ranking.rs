//! How well a record matches: for each word, BM25 in its label and in the best of its other fields.
//!
//! The databases' own ranks differ, and count records that the caller may not see. Here a word's rarity is counted
//! among the caller's matches alone, and a text's length is held against a fixed one. All is in whole numbers, so that both
//! databases give one order.

use sea_orm::{
    QueryResult,
    sea_query::{BinOper, DynIden, Expr, ExprTrait, Func, Query, SelectStatement},
};

use super::{
    lowering::{has, words_of},
    request::WordQuery,
};
use crate::{
    schema::Result,
    sql::{Cond, Dialect, Sql, query::sql::balanced},
};

/// The bytes of stored words in a usual label, and in any other usual text.
const LABEL_BYTES: i64 = 100;
const TEXT_BYTES: i64 = 1_000;
/// What a word that only begins rightly adds to a count of whole words, in thousandths.
const BEGINNING: i64 = 250;

fn number(value: i64) -> Expr {
    Expr::cust(format!("CAST({value} AS bigint)"))
}

fn sum(parts: Vec<Expr>) -> Expr {
    Expr::Tuple(vec![balanced(parts, BinOper::Add)])
}

fn bytes(text: Expr) -> Expr {
    Func::cust("octet_length").arg(text).into()
}

impl WordQuery {
    /// `weights` has one for each thing that is asked for. Without any, all count the same.
    pub fn relevance(&self, sql: &Sql, record: &DynIden, weights: &[u8]) -> Expr {
        if self.is_scanned() {
            return self.scanned_relevance(sql, record);
        }
        let mut scores = Vec::new();
        for (place, wanted) in self.wanted.iter().enumerate() {
            let (mut labels, mut others) = (Vec::new(), vec![number(0)]);
            for (at, source) in self.sources.iter().enumerate() {
                let patterns = wanted.patterns(source.field.language);
                let counts = patterns.whole.iter().map(|pattern| {
                    let rest = Func::cust("replace").args([words_of(at), Expr::val(pattern), Expr::cust("''")]);
                    bytes(words_of(at)).sub(bytes(rest.into())).div(pattern.len() as i64).mul(number(1_000))
                });
                let begins = patterns
                    .beginning
                    .map(|start| Expr::case(has(sql.dialect, at, &start), number(BEGINNING)).finally(number(0)).into());
                let count = sum(counts.chain(begins).collect());
                // BM25's usual k1 of 1.2 and b of 0.75. Its `count / (count + half)` is written with the count once.
                let usual = if source.field.label { LABEL_BYTES } else { TEXT_BYTES };
                let half = bytes(words_of(at)).mul(number(900)).div(number(usual)).add(number(300));
                let is_label = source.field.label && source.steps.is_empty();
                let (most, shares) =
                    if is_label { (number(200_000), &mut labels) } else { (number(100_000), &mut others) };
                shares.push(most.clone().sub(most.mul(half.clone()).div(count.add(half))));
            }
            labels.push(if others.len() > 1 { Func::greatest(others).into() } else { number(0) });
            scores.push(sum(labels).mul(i64::from(weights.get(place).copied().unwrap_or(1))));
        }
        Func::coalesce([self.on_words(sql, record, sum(scores)), number(0)]).into()
    }

    /// How many weights it takes. Where every match has every word, none is rarer than another.
    pub fn weights_needed(&self) -> usize {
        if self.needs_all || self.wanted.len() < 2 || self.is_scanned() { 0 } else { self.wanted.len() }
    }

    /// One row, for [`WordCounts::add`], about the records that pass `cond`.
    pub fn count_words(&self, dialect: Dialect, cond: &Cond) -> SelectStatement {
        let sql = Sql::new(dialect);
        let mut from = sql.from(self.entity);
        let bits = self.wanted.iter().enumerate();
        let bits =
            bits.map(|(at, wanted)| Expr::case(self.finds(dialect, wanted), number(1 << at)).finally(number(0)).into());
        from.select.expr_as(self.on_words(&sql, &from.alias, sum(bits.collect())), "found");
        from.select.and_where(sql.cond(std::slice::from_ref(&from.alias), cond)).limit(i64::MAX as u64).offset(0);
        let counts = (0..self.wanted.len()).map(|at| Expr::cust(format!("count(nullif((found >> {at}) & 1, 0))")));
        Query::select().expr(Expr::cust("count(*)")).exprs(counts).from_subquery(from.select, "matches").take()
    }
}

/// How many records match a search, and then how many have each thing that it asks for.
#[derive(Default)]
pub struct WordCounts(Vec<i64>);

impl WordCounts {
    pub fn add(&mut self, query: &WordQuery, row: &QueryResult) -> Result<()> {
        self.0.resize(query.wanted.len() + 1, 0);
        for (at, count) in self.0.iter_mut().enumerate() {
            *count += row.try_get_by_index::<i64>(at)?;
        }
        Ok(())
    }

    /// Each one's rarity, in tenths.
    pub fn weights(&self) -> Vec<u8> {
        let Some((all, each)) = self.0.split_first() else { return Vec::new() };
        let rarity = |count: f64| (10.0 * ((*all as f64 + 1.0) / (count + 0.5)).ln()).round().max(1.0) as u8;
        each.iter().map(|count| rarity(*count as f64)).collect()
    }
}

//! The functions that make one value of many records'.

use sea_orm::sea_query::{Expr, ExprTrait, Func};

use super::term::{Node, Sign, Term};
use crate::{
    schema::{Codec, Kind, Result, Scaled},
    sql::{
        Dialect,
        query::{path::Step, sql::rank},
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Count,
    CountDistinct,
    Sum,
    Avg,
    Min,
    Max,
    /// At this fraction of the way from the least value to the greatest.
    Percentile(Scaled),
}

impl Function {
    pub(super) const MEDIAN: Self = Self::Percentile(Scaled { units: 5, scale: 1 });

    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "count" => Self::Count,
            "count_distinct" => Self::CountDistinct,
            "sum" => Self::Sum,
            "avg" => Self::Avg,
            "min" => Self::Min,
            "max" => Self::Max,
            "median" | "percentile" => Self::MEDIAN,
            _ => return None,
        })
    }

    /// Takes neither an average nor a percentile, which are made of sums.
    pub(super) fn lower(self, dialect: Dialect, value: Expr, kind: &Kind) -> Expr {
        match self {
            Self::Count => value.count(),
            Self::CountDistinct => value.count_distinct(),
            Self::Min => dialect.as_stored(Codec::of(kind), ExprTrait::min(rank(kind, value))),
            Self::Max => dialect.as_stored(Codec::of(kind), ExprTrait::max(rank(kind, value))),
            _ if kind.scale().is_none() => Func::coalesce([value.sum(), Expr::cust("0.0")]).into(),
            _ => dialect.typed(Func::coalesce([value.sum(), Expr::cust("0")]).into(), "bigint"),
        }
    }

    /// `part` gives the term for one SQL function, from its argument and the kind of its result.
    pub(super) fn of(self, term: Term, part: &mut dyn FnMut(Self, Term, Kind) -> Term) -> Result<Term, String> {
        let term = term.widened();
        let (kind, is_number) = (term.kind.clone(), term.kind.is_number());
        Ok(match self {
            Self::Count | Self::CountDistinct => part(self, term, Kind::I64),
            Self::Min | Self::Max if is_number || kind.is_timestamp() || matches!(kind, Kind::Text | Kind::Date) => {
                part(self, term, kind)
            }
            Self::Min | Self::Max => return Err("`min` and `max` need numbers, text, dates or times.".into()),
            _ if !is_number => return Err("A sum, an average or a percentile needs numbers.".into()),
            Self::Sum => part(self, term, if kind.is_integer() { Kind::I64 } else { kind }),
            Self::Avg => Term::arithmetic(Self::Sum.of(term.clone(), part)?, Sign::Div, Self::Count.of(term, part)?)?,
            Self::Percentile(fraction) => match kind.scale() {
                Some(scale) if scale + fraction.scale > 18 => return Err("Has more than 18 decimal places.".into()),
                Some(scale) => {
                    let exact = part(self, term, Kind::Decimal(scale + fraction.scale));
                    if kind.is_integer() { exact.converted(Kind::F64) } else { exact }
                }
                None => part(self, term, kind),
            },
        })
    }

    /// Over the records that these relations lead to, of which `term` is about one.
    pub fn over(self, steps: &[Step], term: Term) -> Result<Term, String> {
        if matches!(self, Self::Percentile(_)) {
            return Err("Only aggregate_records gives a median or a percentile.".into());
        }
        self.of(term, &mut |function, term, kind| Term {
            node: Node::Beyond(steps.to_vec(), Some(function), term.into()),
            kind,
        })
    }
}

/// One SQL function over the records of a group.
pub(super) struct Measure {
    pub function: Function,
    pub term: Term,
    pub kind: Kind,
}

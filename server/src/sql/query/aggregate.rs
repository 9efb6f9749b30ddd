//! One statement that groups records and measures each group.

use sea_orm::{
    QueryResult,
    sea_query::{self, Asterisk, Expr, ExprTrait, Func, NullOrdering, Query, SelectStatement},
};
use serde_json::{Map, Value as Json};

use super::{
    cond::Cond,
    measure::{Function, Measure},
    order::Order,
    path::Path,
    sql::{Sql, rank},
    view::View,
};
use crate::{
    schema::{
        Codec, Entity, Error, Field, FieldErrors, Kind, Result, SAFE_INTEGER, Scaled, Value, limits, spelling,
        too_large,
    },
    sql::{Dialect, read_value},
};

/// The places that an exact average has beyond those of its terms.
const AVERAGE_PLACES: u8 = 4;
/// SQLite joins at most 64 tables.
const JOINS: usize = 48;

struct Grouping {
    name: String,
    path: Path,
    /// For a date bucket: how many characters of the ISO date it keeps.
    bucket: Option<u8>,
}

impl Grouping {
    fn kind(&self) -> &Kind {
        if self.bucket.is_some() { &Kind::Text } else { &self.path.field.kind }
    }
}

pub struct Aggregate {
    entity: &'static Entity,
    cond: Cond,
    groupings: Vec<Grouping>,
    measures: Vec<(String, Measure)>,
    /// Positions among the groupings and then the measures, each with whether it sorts downwards.
    sort: Vec<(usize, bool)>,
}

impl View<'_> {
    pub fn aggregate(
        &self,
        entity: &'static Entity,
        cond: Cond,
        group_by: &[String],
        measures: &[(String, String)],
        sort: &[String],
    ) -> Result<Aggregate> {
        if [group_by.len(), measures.len(), sort.len()].into_iter().any(|terms| terms > limits::TERMS) {
            return Err(Error::invalid(format!(
                "group_by, measures and sort each take at most {} terms.",
                limits::TERMS
            )));
        }
        let mut faults = FieldErrors::default();
        let groupings: Vec<_> =
            group_by.iter().filter_map(|name| faults.keep("group_by", self.grouping(entity, name))).collect();
        let names: Vec<&str> =
            group_by.iter().chain(measures.iter().map(|(name, _)| name)).map(String::as_str).collect();
        let measures = measures.iter().filter_map(|(name, text)| {
            let measure = match group_by.contains(name) || name.len() > 64 {
                true => Err("Needs a name of at most 64 characters that no group_by key has.".to_owned()),
                false => self.measure(entity, text),
            };
            Some((name.clone(), faults.keep(&format!("measures.{}", spelling::excerpt(name)), measure)?))
        });
        let measures: Vec<_> = measures.collect();
        let sort = sort.iter().filter_map(|term| {
            let (name, descending) = Order::direction(term);
            let at = names.iter().position(|known| *known == name);
            faults.keep(
                "sort",
                at.map(|at| (at, descending)).ok_or_else(|| spelling::unknown("key or measure", name, &names)),
            )
        });
        let sort = sort.collect();

        let terms = measures.iter().filter_map(|(_, measure)| measure.term.as_ref()).flat_map(|term| term.paths());
        let paths = groupings.iter().map(|grouping| &grouping.path).chain(terms);
        let routes = paths.flat_map(|path| {
            (1..=path.steps.len()).map(|n| path.steps[..n].iter().map(|step| step.hop.name).collect())
        });
        if routes.collect::<std::collections::BTreeSet<Vec<_>>>().len() > JOINS {
            faults.add("measures", format!("Must follow at most {JOINS} relations in all."));
        }
        faults.finish()?;
        Ok(Aggregate { entity, cond: self.readable(entity).and(cond), groupings, measures, sort })
    }

    fn grouping(&self, entity: &'static Entity, name: &str) -> Result<Grouping, String> {
        let (dotted, bucket) = name.split_once(':').map_or((name, None), |(dotted, bucket)| (dotted, Some(bucket)));
        let path = self.path(entity, dotted)?;
        let bucket = match bucket {
            None => None,
            Some(_) if !matches!(path.field.kind, Kind::Date | Kind::Timestamp) => {
                return Err(format!("`{dotted}` is no date or time, so it takes no bucket."));
            }
            Some("year") => Some(4),
            Some("month") => Some(7),
            Some("day") => Some(10),
            Some(other) => return Err(spelling::unknown("bucket", other, &["year", "month", "day"])),
        };
        Ok(Grouping { name: name.to_owned(), path, bucket })
    }
}

impl Aggregate {
    /// The fields whose values its answer may have.
    pub fn quoted_fields(&self) -> impl Iterator<Item = (&'static Entity, &'static Field)> {
        let measured = self.measures.iter().filter_map(|(_, measure)| measure.quoted_path());
        self.groupings.iter().map(|grouping| &grouping.path).chain(measured).map(|path| path.end(self.entity))
    }

    /// The inner statement works out each record's keys and terms, and the outer one groups them: PostgreSQL cannot
    /// group by an expression that has bound values.
    pub fn statement(&self, dialect: Dialect, limit: usize) -> SelectStatement {
        let sql = Sql::new(dialect);
        let mut from = sql.from(self.entity);
        let mut outer = Query::select();
        let mut ranks = Vec::new();
        from.select.expr_as(Expr::cust("1"), "one");
        for (at, grouping) in self.groupings.iter().enumerate() {
            let mut value = sql.value(&mut from, &grouping.path);
            if let Some(length) = grouping.bucket {
                // Both databases write dates, and times in UTC, in ISO form.
                value = Func::cust("substr").arg(value.cast_as("text")).arg(1).arg(i32::from(length)).into();
            }
            let name = format!("g{at}");
            from.select.expr_as(value, name.clone());
            outer.column(name.clone()).group_by_col(name.clone());
            ranks.push(rank(grouping.kind(), Expr::col(name)));
        }
        for (at, (_, Measure { function, term })) in self.measures.iter().enumerate() {
            let mut value = Expr::col(Asterisk);
            if let Some(term) = term {
                let lowered = term.lower(&sql, &mut from);
                from.select.expr_as(lowered, format!("m{at}"));
                value = Expr::col(format!("m{at}"));
            }
            let measured = match function {
                Function::Count => value.clone().count(),
                Function::CountDistinct => value.clone().count_distinct(),
                Function::Sum => Func::coalesce([value.clone().sum(), Expr::cust("0")]).into(),
                Function::Avg => value.clone().sum(),
                Function::Min => ExprTrait::min(value.clone()),
                Function::Max => ExprTrait::max(value.clone()),
            };
            // PostgreSQL sums into a wider type. On SQLite a cast would hide an overflow.
            let is_exact = term.as_ref().is_some_and(|term| term.kind.scale().is_some());
            outer.expr(if is_exact && dialect == Dialect::Postgres {
                measured.clone().cast_as("bigint")
            } else {
                measured.clone()
            });
            if *function == Function::Avg {
                outer.expr(value.clone().count());
                ranks.push(measured.cast_as("double precision").div(value.count()));
            } else {
                ranks.push(measured);
            }
        }
        from.select.and_where(sql.cond(std::slice::from_ref(&from.alias), &self.cond));

        let ties = (0..self.groupings.len()).map(|at| (at, false));
        for (at, descending) in self.sort.iter().copied().chain(ties) {
            let direction = if descending { sea_query::Order::Desc } else { sea_query::Order::Asc };
            outer.order_by_expr_with_nulls(ranks[at].clone(), direction, NullOrdering::Last);
        }
        outer.from_subquery(from.select, "terms").limit(limit as u64).take()
    }

    pub fn decode(&self, row: &QueryResult) -> Result<Json> {
        let mut group = Map::new();
        let mut at = 0..;
        let mut next = || at.next().unwrap_or_default();
        for grouping in &self.groupings {
            group.insert(
                grouping.name.clone(),
                grouping.kind().to_json(&read_value(row, next(), Codec::of(grouping.kind()))?),
            );
        }
        for (name, Measure { function, term }) in &self.measures {
            let counts = matches!(function, Function::Count | Function::CountDistinct);
            let kind = term.as_ref().filter(|_| !counts).map_or(&Kind::I64, |term| &term.kind);
            let column = next();
            // SQLite gives a whole 0 for an empty sum of floats.
            let value = read_value(row, column, Codec::of(kind)).or_else(|error| match kind {
                Kind::F64 => Ok(Value::Float(0.0)),
                _ => Err(error),
            })?;
            let count = if *function == Function::Avg { row.try_get_by_index::<i64>(next())? } else { 1 };
            let measured = match (value, kind) {
                (Value::Float(sum), _) if !sum.is_finite() => return Err(too_large()),
                (Value::Float(sum), _) => (sum / count as f64).into(),
                (Value::Int(sum), Kind::Decimal(scale)) if *function == Function::Avg => {
                    let average =
                        Scaled { units: sum.into(), scale: *scale }.divided(count.into(), scale + AVERAGE_PLACES);
                    average.ok_or_else(too_large)?.to_string().into()
                }
                (Value::Int(sum), _) if *function == Function::Avg => (sum as f64 / count as f64).into(),
                (Value::Int(sum), Kind::I64) if sum.unsigned_abs() > SAFE_INTEGER.unsigned_abs() => {
                    sum.to_string().into()
                }
                (value, kind) => kind.to_json(&value),
            };
            group.insert(name.clone(), measured);
        }
        Ok(group.into())
    }
}

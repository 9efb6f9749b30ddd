//! The statement that groups records, and the groups that it gives.

use sea_orm::{
    QueryResult,
    sea_query::{
        self, Asterisk, Expr, ExprTrait, NullOrdering, OverStatement, Query, SelectStatement, WindowStatement,
    },
};

use super::{
    aggregate::{Aggregate, Output},
    bucket::local_time,
    measure::{Function, Measure},
    term::{QUOTIENT_PLACES, Term},
};
use crate::{
    schema::{Codec, Kind, Object, Result, Scaled, Value, too_large},
    sql::{
        Dialect,
        query::sql::{Joins, Sql, rank},
        read_value,
    },
};

fn around(inner: SelectStatement) -> SelectStatement {
    Query::select().from_subquery(inner, "t").take()
}

impl Aggregate {
    /// Each stage is a statement around the one before: PostgreSQL cannot group by an expression that has bound values.
    pub fn statement(&self, dialect: Dialect, offset: u64, limit: usize) -> SelectStatement {
        let sql = Sql::new(dialect);
        let mut values = Joins::closed("t".into());
        values.select = around(self.groups(dialect, self.ranked(self.records(&sql))));
        for (at, Output { term, average, .. }) in self.outputs.iter().enumerate() {
            let names = ["v", "sum", "count"].map(|name| format!("{name}{at}"));
            for (name, term) in names.into_iter().zip([term].into_iter().chain(average.iter().flatten())) {
                let value = term.lower(&sql, &mut values);
                values.select.expr_as(value, name);
            }
        }
        let mut page = around(values.select);
        for (at, Output { term, average, .. }) in self.outputs.iter().enumerate() {
            page.expr(dialect.shown(&term.kind, Expr::col(format!("v{at}"))));
            page.columns(average.iter().flat_map(|_| [format!("sum{at}"), format!("count{at}")]));
        }
        page.and_where(sql.cond(&[], &self.having));
        let ties = (0..self.groupings.len()).map(|at| (at, false));
        for (at, descending) in self.sort.iter().copied().chain(ties) {
            let direction = if descending { sea_query::Order::Desc } else { sea_query::Order::Asc };
            let value = rank(&self.outputs[at].term.kind, Expr::col(("t", format!("v{at}"))));
            page.order_by_expr_with_nulls(value, direction, NullOrdering::Last);
        }
        page.limit(limit as u64).offset(offset).take()
    }

    /// Each record's keys as `g0`, and what is measured of it as `m0`.
    fn records(&self, sql: &Sql) -> SelectStatement {
        let (mut from, mut zoned) = (sql.from(self.entity), Vec::new());
        for (at, grouping) in self.groupings.iter().enumerate() {
            let value = grouping.term.lower(sql, &mut from);
            let zone = self.zone.as_ref().filter(|_| matches!(grouping.term.kind, Kind::Timestamp));
            match (grouping.bucket, zone) {
                (Some(bucket), Some(zone)) => {
                    zoned.push((at, bucket.lower(sql.dialect, local_time(sql.dialect, zone, &format!("s{at}")))));
                    from.select.expr_as(sql.dialect.seconds(value), format!("s{at}"))
                }
                (Some(bucket), None) => from.select.expr_as(bucket.lower(sql.dialect, value), format!("g{at}")),
                (None, _) => from.select.expr_as(value, format!("g{at}")),
            };
        }
        for (at, measure) in self.measures.iter().enumerate() {
            let value = measure.term.lower(sql, &mut from);
            from.select.expr_as(value, format!("m{at}"));
        }
        from.select.and_where(sql.cond(std::slice::from_ref(&from.alias), &self.cond));
        if zoned.is_empty() {
            return from.select;
        }
        // An offset keeps either database from working the seconds out again at each use.
        let mut keys = around(from.select.limit(i64::MAX as u64).offset(0).take());
        keys.column(Asterisk);
        zoned.into_iter().for_each(|(at, key)| _ = keys.expr_as(key, format!("g{at}")));
        keys
    }

    /// For each percentile, adds the record's place in its group as `r0`, and the number of values there as `n0`.
    fn ranked(&self, records: SelectStatement) -> SelectStatement {
        let is_percentile = |at: &usize| matches!(self.measures[*at].function, Function::Percentile(_));
        let percentiles: Vec<_> = (0..self.measures.len()).filter(is_percentile).collect();
        if percentiles.is_empty() {
            return records;
        }
        let (mut ranked, mut group) = (around(records), WindowStatement::new());
        (0..self.groupings.len()).for_each(|at| _ = group.add_partition_by(Expr::col(format!("g{at}"))));
        ranked.column(Asterisk);
        for at in percentiles {
            let (value, mut in_order) = (Expr::col(format!("m{at}")), group.clone());
            in_order.order_by_expr_with_nulls(value.clone(), sea_query::Order::Asc, NullOrdering::Last);
            ranked.expr_window_as(Expr::cust("ROW_NUMBER()"), in_order, format!("r{at}"));
            ranked.expr_window_as(value.count(), group.clone(), format!("n{at}"));
        }
        ranked
    }

    /// Each group's keys, and each function's result as `a0`.
    fn groups(&self, dialect: Dialect, records: SelectStatement) -> SelectStatement {
        let mut groups = around(records);
        (0..self.groupings.len()).for_each(|at| _ = groups.column(format!("g{at}")).group_by_col(format!("g{at}")));
        for (at, Measure { function, kind, .. }) in self.measures.iter().enumerate() {
            let value = match function {
                Function::Percentile(fraction) => percentile(dialect, at, *fraction, kind),
                _ => function.lower(dialect, Expr::col(format!("m{at}")), kind),
            };
            groups.expr_as(value, format!("a{at}"));
        }
        groups
    }

    pub fn decode(&self, row: &QueryResult) -> Result<Object> {
        let mut at = 0..;
        let mut next = |term: &Term| read_value(row, at.next().unwrap_or(0_usize), Codec::of(&term.kind));
        let mut group = Object::new();
        for Output { name, term, average } in &self.outputs {
            let mut value = term.to_json(&next(term)?)?;
            if let Some([sum, count]) = average
                && let (Value::Int(units), Value::Int(count)) = (next(sum)?, next(count)?)
                && count != 0
            {
                let (units, scale) =
                    (i128::from(units) * i128::from(count.signum()), sum.kind.scale().unwrap_or_default());
                let exact = Scaled { units, scale }.divided(i128::from(count).abs(), scale + QUOTIENT_PLACES);
                value = exact.ok_or_else(too_large)?.to_string().into();
            }
            group.insert(name.clone(), value);
        }
        Ok(group)
    }
}

/// Weighs the two values around the place, in whole parts of the fraction's last digit.
fn percentile(dialect: Dialect, at: usize, fraction: Scaled, kind: &Kind) -> Expr {
    let (one, place) = (10_i64.pow(fraction.scale.into()), format!("({} * (n{at} - 1))", fraction.units));
    let weighed = Expr::cust(format!(
        "(m{at} * CASE r{at} - 1 - {place} / {one} WHEN 0 THEN {one} - {place} % {one} WHEN 1 THEN {place} % {one} END)"
    ));
    match kind.scale() {
        Some(_) => dialect.typed(dialect.exact(weighed).sum(), "bigint"),
        None => weighed.sum().div(Expr::cust(format!("{one}.0"))),
    }
}

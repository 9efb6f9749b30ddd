//! Lowers a term to SQL.

use sea_orm::sea_query::{BinOper, Expr, ExprTrait, Func};

use super::term::{Node, Sign, Term};
use crate::{
    schema::{Codec, Field, Kind, Result, Scaled, Value},
    sql::{
        Columns, Dialect,
        query::sql::{Joins, Sql},
    },
};

fn grouped(value: Expr) -> Expr {
    Expr::Tuple(vec![value])
}

impl Term {
    /// Its value for the record that `from` is about.
    pub fn lower(&self, sql: &Sql, from: &mut Joins) -> Expr {
        let value = self.unchecked(sql, from);
        if self.may_overflow() { sql.dialect.exact(value) } else { value }
    }

    /// The same, as a statement gives it out.
    pub fn selected(&self, sql: &Sql, from: &mut Joins) -> Expr {
        match self.path() {
            Some(path) => sql.value(from, path, Field::selected),
            None => sql.dialect.shown(&self.kind, self.lower(sql, from)),
        }
    }

    /// Reads what [`Term::selected`] has given out.
    pub fn read(&self, row: &dyn Columns, at: usize) -> Result<Value> {
        self.path().map_or_else(|| row.value(at, Codec::of(&self.kind)), |path| path.field.read(row, at))
    }

    /// On SQLite an overflow turns into a float, and stays one to the end of the arithmetic.
    fn unchecked(&self, sql: &Sql, from: &mut Joins) -> Expr {
        let scope = [from.alias.clone()];
        match &self.node {
            Node::Field(path) => sql.value(from, path, Field::usual),
            Node::Constant(value) => sql.dialect.constant(Codec::of(&self.kind), value),
            Node::Now => sql.dialect.constant(Codec::Timestamp, &Value::Timestamp(sql.now())),
            Node::Column(name) => Expr::col(name.clone()),
            Node::Arithmetic(left, sign, right) => {
                let [left, right] = [left, right].map(|side| grouped(side.unchecked(sql, from)));
                let divisor = || Expr::from(Func::cust("nullif").args([right.clone(), Expr::cust("0")]));
                match sign {
                    Sign::Add => left.add(right),
                    Sign::Sub => left.sub(right),
                    Sign::Mul => left.mul(right),
                    Sign::Div if matches!(self.kind, Kind::Numeric) && sql.dialect == Dialect::Sqlite => {
                        left.cast_as("real").div(divisor())
                    }
                    Sign::Div if self.kind.scale().is_none() => left.div(divisor()),
                    // Both databases cut a whole quotient towards zero. The larger half of twice that is rounded.
                    Sign::Div => {
                        let twice = grouped(grouped(left.mul(Expr::cust("2"))).div(divisor()));
                        twice.clone().sub(grouped(twice.div(Expr::cust("2"))))
                    }
                }
            }
            Node::Converted(inner) => {
                let value = grouped(inner.unchecked(sql, from));
                let power = |places: u8| Expr::cust(10_i64.pow(places.into()).to_string());
                let whole =
                    Dialect::Postgres.column_type(if self.kind.is_integer() { self.kind.name() } else { "i64" });
                match (&inner.kind, inner.kind.scale(), self.kind.scale()) {
                    (Kind::Timestamp | Kind::LocalTimestamp, _, None) => {
                        sql.dialect.date_at(sql.dialect.seconds(value))
                    }
                    (Kind::Date, _, None) => sql.dialect.time_at(sql.dialect.seconds(value)),
                    (..) if matches!(self.kind, Kind::Date) => sql.dialect.date_at(value.mul(Expr::cust("86400"))),
                    (Kind::Date, ..) => grouped(sql.dialect.seconds(value)).div(Expr::cust("86400")),
                    (Kind::Timestamp | Kind::LocalTimestamp, ..) => sql.dialect.seconds(value),
                    (_, own, _) if matches!(self.kind, Kind::Numeric) => {
                        let unit = Scaled { units: 1, scale: own.unwrap_or_default() };
                        value.cast_as("numeric").mul(Expr::cust(unit.to_string()))
                    }
                    (_, None, None) => value.cast_as("double precision"),
                    (_, Some(own), None) => value.cast_as("double precision").div(power(own)),
                    (_, None, wanted) => {
                        sql.dialect.rounded(value.mul(power(wanted.unwrap_or_default()))).cast_as(whole)
                    }
                    (_, Some(own), Some(wanted)) => {
                        let value = sql.dialect.typed(value, whole);
                        if own == wanted { value } else { value.mul(power(wanted - own)) }
                    }
                }
            }
            Node::Joined(left, right) => {
                let [left, right] =
                    [left, right].map(|side| Expr::from(Func::coalesce([side.lower(sql, from), Expr::cust("''")])));
                grouped(left.binary(BinOper::Custom("||"), right))
            }
            Node::Holds(cond) => grouped(Sql::flag(sql.cond(&scope, cond))),
            Node::If(cond, then, otherwise) => {
                Expr::case(sql.cond(&scope, cond), then.lower(sql, from)).finally(otherwise.lower(sql, from)).into()
            }
            Node::Beyond(steps, function, inner) => sql.beyond(&from.alias, steps, |far| {
                let value = inner.lower(sql, far);
                function.map_or(value.clone(), |function| function.lower(sql.dialect, value, &self.kind))
            }),
            Node::Relevance(query, weights) => query.relevance(sql, &from.alias, weights),
            Node::Whole(inner) => {
                let whole = sql.dialect.fill("sum({}) OVER ()", inner.lower(sql, from));
                if self.kind.scale().is_some() { sql.dialect.typed(whole, "bigint") } else { whole }
            }
        }
    }
}

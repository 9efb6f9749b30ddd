//! The expressions by which a statement reads and compares a column of others.

use sea_orm::sea_query::{DynIden, Expr, ExprTrait};

use super::values::MOST_SECONDS;
use crate::{
    schema::{Codec, ExistingColumn, Field, Form, Kind, Result, Value},
    sql::{Columns, Dialect, quoted},
};

fn named(alias: &DynIden, column: &str) -> String {
    format!("{}.{}", quoted(&alias.to_string()), quoted(column))
}

pub(super) fn cast_to(value: sea_orm::Value, cast: Option<&str>) -> Expr {
    match cast {
        Some(cast) => Expr::from(sea_orm::sea_query::Func::cast_as(value, cast.to_owned())),
        None => Expr::val(value),
    }
}

impl Field {
    /// The column as it is, and as its reference compares it.
    pub fn raw(&self, alias: &DynIden) -> Expr {
        match self.column.existing.and_then(|column| column.collation.as_ref()) {
            Some(collation) => Expr::cust(format!("{} COLLATE {}", named(alias, self.column.name), quoted(collation))),
            None => Expr::col((alias.clone(), self.column.name)),
        }
    }

    /// The column, for [`Field::read`].
    pub fn selected(&self, alias: &DynIden) -> Expr {
        let Some(column) = self.column.existing else { return self.raw(alias) };
        let c = named(alias, self.column.name);
        Expr::cust(match &column.form {
            Form::Digest(names) => column.digested(alias, names),
            _ if column.cast.is_none() => c,
            Form::Bytes => format!("encode({c}, 'base64')"),
            Form::Array(_) => format!("CAST(to_json(CAST({c} AS text[])) AS text)"),
            _ => format!("CAST({c} AS text)"),
        })
    }

    /// Reads what [`Field::selected`] has given out.
    pub fn read(&self, row: &dyn Columns, at: usize) -> Result<Value> {
        let Some(column) = self.column.existing else { return row.value(at, self.column.codec) };
        let stored = row.value(at, if column.cast.is_some() { Codec::Text } else { Codec::Loose })?;
        Ok(column.decode(&self.kind, stored))
    }

    /// The column as a table of Onefold's own would have it. A value that does not fit counts as missing.
    pub fn usual(&self, alias: &DynIden) -> Expr {
        let Some(column) = self.column.existing else { return self.raw(alias) };
        let c = named(alias, self.column.name);
        let sql = if column.cast.is_some() {
            on_postgres(&c, &column.form, &self.kind)
        } else {
            on_sqlite(&c, column, &self.kind)
        };
        Expr::cust(format!("({sql})"))
    }

    /// The column, to compare with one of another table. An index can serve that where the forms agree.
    pub fn joined(&self, alias: &DynIden, other: Option<&Field>) -> Expr {
        let form = |field: &Field| field.column.existing.map(|column| &column.form);
        let is_usual = self.column.existing.is_some_and(|column| match column.form {
            Form::Integer | Form::Text => true,
            Form::Uuid | Form::Date | Form::Moment { has_zone: true } => column.cast.is_some(),
            _ => false,
        });
        let is_alike = other.is_some_and(|other| form(other) == form(self)) && form(self) != Some(&Form::Enum);
        if is_usual || is_alike { self.raw(alias) } else { self.usual(alias) }
    }

    /// The column's description, where it compares with [stored](ExistingColumn::stored) values as it is, and so by an index.
    pub fn comparable(&self) -> Option<&'static ExistingColumn> {
        self.column.existing.filter(|column| match column.form {
            Form::Integer | Form::Float | Form::Text | Form::LooseText | Form::Span | Form::Bytes | Form::Enum => true,
            Form::Exact if !matches!(self.kind, Kind::Decimal(_)) => true,
            Form::Other => column.is_key && column.cast.is_some(),
            Form::Json | Form::Array(_) | Form::Digest(_) => false,
            // SQLite may have them in several spellings.
            Form::Exact | Form::Bool | Form::Uuid | Form::Date | Form::Moment { .. } => column.cast.is_some(),
        })
    }

    /// As [`Field::comparable`], where it also has the order that callers expect.
    pub fn ordered(&self) -> Option<&'static ExistingColumn> {
        self.comparable().filter(|column| column.form == Form::Span || !matches!(self.kind, Kind::Text | Kind::Enum(_)))
    }
}

impl ExistingColumn {
    /// The type that an [encoded](ExistingColumn::encode) value must be cast to.
    pub(super) fn needed_cast(&self) -> Option<&str> {
        self.cast.as_deref().filter(|_| self.form != Form::Integer)
    }

    /// A value as the column would hold it.
    pub fn stored(&self, kind: &Kind, value: &Value) -> Expr {
        cast_to(self.encode(kind, value), self.needed_cast())
    }

    /// Whether an array has an item, given in its wire form.
    pub fn has(&self, array: Expr, kind: &Kind, item: &serde_json::Value) -> Expr {
        array.binary(sea_orm::sea_query::BinOper::Custom("@>"), self.stored(kind, &Value::json([item.clone()].into())))
    }

    /// A null adds nothing, so that a new column changes no version.
    fn digested(&self, alias: &DynIden, names: &[String]) -> String {
        let dialect = if self.cast.is_some() { Dialect::Postgres } else { Dialect::Sqlite };
        let parts = names.iter().map(|name| named(alias, name)).enumerate().map(|(at, c)| match dialect {
            Dialect::Postgres => format!("coalesce('{at}' || quote_literal(CAST({c} AS text)), '')"),
            Dialect::Sqlite => format!("coalesce(',{at}:' || nullif(quote({c}), 'NULL'), '')"),
        });
        // SQLite limits the depth of an expression.
        let groups: Vec<_> =
            parts.collect::<Vec<_>>().chunks(50).map(|group| format!("({})", group.join(" || "))).collect();
        let row = groups.join(" || ");
        if dialect == Dialect::Postgres { format!("encode(sha256(convert_to({row}, 'UTF8')), 'hex')") } else { row }
    }
}

fn power(places: u8) -> i64 {
    10_i64.pow(places.into())
}

fn on_postgres(c: &str, form: &Form, kind: &Kind) -> String {
    let finite =
        |value: String| format!("CASE WHEN {c} BETWEEN '0001-01-01' AND '9999-12-31 23:59:59.999999' THEN {value} END");
    match (form, kind.scale()) {
        (Form::Integer | Form::Bool | Form::Uuid, _) => {
            format!("CAST({c} AS {})", Dialect::Postgres.column_type(kind.name()))
        }
        // By way of its text, so that a `real` is the number that shows.
        (Form::Float, _) => {
            format!("CASE WHEN abs({c}) < 'Infinity' THEN CAST(CAST({c} AS text) AS double precision) END")
        }
        (Form::Exact, Some(places)) => format!("CAST(nullif({c}, 'NaN') * {} AS bigint)", power(places)),
        (Form::Exact, None) => format!("nullif(CAST({c} AS numeric), 'NaN')"),
        (Form::Date, _) => finite(format!("CAST({c} AS date)")),
        (Form::Moment { .. }, _) => finite(format!("CAST({c} AS timestamptz)")),
        (Form::Bytes, _) => format!("translate(encode({c}, 'base64'), chr(10), '') COLLATE \"C\""),
        (Form::Array(_), _) => format!("CAST(to_json({c}) AS text) COLLATE \"C\""),
        _ => format!("CAST({c} AS text) COLLATE \"C\""),
    }
}

fn on_sqlite(c: &str, column: &ExistingColumn, kind: &Kind) -> String {
    let form = &column.form;
    let number = |value: String| format!("CASE WHEN typeof({c}) IN ('integer', 'real') THEN {value} END");
    match (form, kind.scale()) {
        (Form::Integer, _) => format!("CASE WHEN typeof({c}) = 'integer' THEN {c} END"),
        (Form::Float, _) => number(format!("CAST({c} AS real)")),
        (Form::Exact, Some(places)) => number(format!("CAST(round({c} * {}) AS integer)", power(places))),
        (Form::Exact, None) => number(c.into()),
        (Form::Bool, _) => format!(
            "CASE WHEN lower({c}) IN ('1', 't', 'true') THEN 1 WHEN lower({c}) IN ('0', 'f', 'false') THEN 0 END"
        ),
        (Form::Uuid, _) => format!("unhex({c}, '-')"),
        (Form::Date, _) => format!("CASE WHEN {c} LIKE '____-%' THEN date({c}) END"),
        (Form::Moment { .. }, _) => {
            let ticks =
                column.ticks().map_or(format!("iif(abs({c}) > {MOST_SECONDS}, 1000, 1)"), |ticks| ticks.to_string());
            let part = format!("(({c} % {ticks} + {ticks}) % {ticks})");
            let counted = format!(
                "datetime(({c} - {part}) / {ticks}, 'unixepoch') || printf('.%06d', {part} * 1000000 / {ticks})"
            );
            let text =
                format!("(CASE WHEN typeof({c}) = 'integer' THEN {counted} WHEN {c} LIKE '____-%' THEN {c} END)");
            // SQLite's own functions keep only milliseconds. Zeros at the end go in threes.
            let micros =
                format!("iif(substr({text}, 20, 1) = '.', round(CAST(substr({text}, 20) AS real) * 1000000), 0)");
            let fraction = format!("replace(replace(printf('.%06d+', {micros}), '.000000', ''), '000+', '+')");
            format!("strftime('%FT%T', {text}) || {fraction} || '00:00'")
        }
        (Form::Bytes, _) => format!("CASE WHEN {c} IS NOT NULL THEN hex({c}) END"),
        _ => format!("CAST({c} AS text) COLLATE BINARY"),
    }
}

//! The few expressions that the two databases spell differently.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use sea_orm::{
    DbBackend,
    sea_query::{BinOper, Expr, ExprTrait, Func, Query},
};
use serde_json::Value as Json;

use crate::{
    schema::{Codec, Kind, Value},
    sql::bind,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// Where in a text a literal must stand. Case is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    Anywhere,
    Start,
    End,
    /// It is a regular expression that both databases read alike.
    Pattern,
}

/// A table's or a column's name, for SQL.
pub fn quoted(name: &str) -> String {
    let mut sql = String::with_capacity(name.len() + 2);
    push_quoted(&mut sql, name);
    sql
}

pub(super) fn push_quoted(sql: &mut String, name: &str) {
    // Where two parts meet, the quotation mark is doubled.
    name.split('"').for_each(|part| sql.extend(["\"", part, "\""]));
}

impl Dialect {
    /// The hidden column that tells the rows of any table apart, and its type.
    pub fn row_id(self) -> (&'static str, &'static str) {
        if self == Dialect::Sqlite { ("_rowid_", "bigint") } else { ("ctid", "tid") }
    }

    pub fn build(self, statement: &impl sea_orm::StatementBuilder) -> sea_orm::Statement {
        self.backend().build(statement)
    }

    pub fn backend(self) -> DbBackend {
        match self {
            Dialect::Sqlite => DbBackend::Sqlite,
            Dialect::Postgres => DbBackend::Postgres,
        }
    }

    /// Matches a literal in any case. Neither database folds case beyond ASCII in the same way, or whatever its
    /// locale, so the pattern spells every letter's cases out: `[éÉ]`.
    pub fn matches(self, text: Expr, place: Match, literal: &str) -> Expr {
        if place == Match::Pattern {
            return self.fits(text, literal.into());
        }
        let mut pattern = String::new();
        for c in literal.chars() {
            let mut cases = ClassUnicode::new([ClassUnicodeRange::new(c, c)]);
            cases.case_fold_simple();
            let cases: String = cases.iter().flat_map(|range| range.start()..=range.end()).collect();
            match cases.chars().count() {
                1 => regex_syntax::escape_into(&cases, &mut pattern),
                _ => pattern.extend(["[", &cases, "]"]),
            }
        }
        let pattern = match place {
            Match::Anywhere | Match::Pattern => pattern,
            Match::Start => format!("^{pattern}"),
            Match::End => format!("{pattern}$"),
        };
        self.fits(text, pattern)
    }

    /// Matches a regular expression. Not LIKE or GLOB, whose cost is the text's length times the pattern's.
    pub fn fits(self, text: Expr, pattern: String) -> Expr {
        text.binary(BinOper::Custom(if self == Dialect::Sqlite { "REGEXP" } else { "~" }), pattern)
    }

    /// Whether a list field has an item, given in its wire form.
    pub fn list_has(self, list: Expr, item: &Json) -> Expr {
        let wrapped = Json::Array(vec![item.clone()]).to_string();
        match self {
            Dialect::Postgres => {
                list.cast_as("jsonb").binary(BinOper::Custom("@>"), Expr::val(wrapped).cast_as("jsonb"))
            }
            Dialect::Sqlite => {
                let wanted = Func::cust("json_extract").arg(wrapped).arg("$[0]");
                let mut items = Query::select();
                items.expr(Expr::cust("1")).from_function(Func::cust("json_each").arg(list), "item");
                Expr::exists(items.and_where(Expr::col(("item", "value")).eq(wanted)).take())
            }
        }
    }

    /// Whole-number arithmetic that fails where it overflows. SQLite would go on in floats, but `abs` of the least
    /// integer is an error there too.
    pub fn exact(self, arithmetic: Expr) -> Expr {
        if self == Dialect::Postgres {
            return arithmetic;
        }
        let overflowed = Expr::from(Func::cust("typeof").arg(arithmetic.clone())).eq(Expr::cust("'real'"));
        let failure = Func::abs(Expr::cust("-9223372036854775807").sub(Expr::Tuple(vec![overflowed.clone()])));
        Expr::case(overflowed, failure).finally(arithmetic).into()
    }

    /// Puts an expression in the place of `{}`.
    pub fn fill(self, template: &str, value: Expr) -> Expr {
        Expr::cust_with_expr(template.replace("{}", if self == Dialect::Sqlite { "?" } else { "$1" }), value)
    }

    /// PostgreSQL sums into a wider type, and has narrower ones. On SQLite a cast would hide an overflow.
    pub fn typed(self, number: Expr, name: &'static str) -> Expr {
        if self == Dialect::Postgres { number.cast_as(name) } else { number }
    }

    /// A bound value that compares as a column would.
    pub fn constant(self, codec: Codec, value: &Value) -> Expr {
        self.as_stored(codec, Self::bound(codec, value))
    }

    pub fn bound(codec: Codec, value: &Value) -> Expr {
        let bound = Expr::val(bind(codec, value));
        if codec == Codec::Numeric { bound.cast_as("numeric") } else { bound }
    }

    /// A value as a statement gives it out.
    pub fn shown(self, kind: &Kind, value: Expr) -> Expr {
        if matches!(kind, Kind::Numeric) { self.typed(value, "text") } else { value }
    }

    /// PostgreSQL compares no two texts of different collations.
    pub fn as_stored(self, codec: Codec, value: Expr) -> Expr {
        match (self, codec) {
            (Dialect::Postgres, Codec::Text) => self.fill("({} COLLATE \"C\")", value),
            _ => value,
        }
    }

    /// The whole seconds from 1970 to a date or a time.
    pub fn seconds(self, moment: Expr) -> Expr {
        match self {
            Dialect::Sqlite => self.fill("unixepoch(substr({}, 1, 19))", moment),
            Dialect::Postgres => self.fill("floor(extract(epoch FROM {}))", moment).cast_as("bigint"),
        }
    }

    pub fn date_at(self, seconds: Expr) -> Expr {
        self.fill(
            if self == Dialect::Sqlite { "date({}, 'unixepoch')" } else { "CAST(to_timestamp({}) AS date)" },
            seconds,
        )
    }

    pub fn time_at(self, seconds: Expr) -> Expr {
        self.fill(
            if self == Dialect::Sqlite { "strftime('%FT%T+00:00', {}, 'unixepoch')" } else { "to_timestamp({})" },
            seconds,
        )
    }

    /// With halves away from zero, which PostgreSQL does only for its exact numbers.
    pub fn rounded(self, float: Expr) -> Expr {
        Func::round(self.typed(float, "numeric")).into()
    }

    /// One part of a key that is kept as a JSON array, as a value that compares with its column.
    pub fn key_part(self, key: Expr, at: usize, kind: &Kind) -> Expr {
        let part = |json: Expr| json.binary(BinOper::Custom("->>"), Expr::cust(at.to_string()));
        match (self, kind) {
            (_, Kind::Decimal(places)) => {
                Func::round(part(self.typed(key, "json")).cast_as("numeric").mul(10_i64.pow((*places).into()))).into()
            }
            (Dialect::Postgres, _) => part(key.cast_as("json")).cast_as(self.column_type(kind.name())),
            (Dialect::Sqlite, Kind::Uuid) => Func::cust("unhex").arg(part(key)).arg("-").into(),
            (Dialect::Sqlite, Kind::LocalTimestamp) => part(key).binary(BinOper::Custom("||"), Expr::cust("'+00:00'")),
            (Dialect::Sqlite, Kind::Timestamp) => Func::cust("replace").arg(part(key)).arg("Z").arg("+00:00").into(),
            (Dialect::Sqlite, _) => part(key),
        }
    }

    /// The SQL type of a column, from the name of its kind.
    pub fn column_type(self, kind: &str) -> &'static str {
        match (self, kind) {
            (Dialect::Sqlite, "bool" | "i16" | "i32" | "i64" | "decimal") => "INTEGER",
            (Dialect::Sqlite, "f64") => "REAL",
            (Dialect::Sqlite, "uuid") => "BLOB",
            (Dialect::Sqlite, _) => "TEXT",
            (Dialect::Postgres, "bool") => "boolean",
            (Dialect::Postgres, "i16") => "smallint",
            (Dialect::Postgres, "i32") => "integer",
            (Dialect::Postgres, "i64" | "decimal") => "bigint",
            (Dialect::Postgres, "f64") => "double precision",
            (Dialect::Postgres, "uuid") => "uuid",
            (Dialect::Postgres, "date") => "date",
            (Dialect::Postgres, "numeric") => "numeric",
            (Dialect::Postgres, "timestamp" | "local_timestamp") => "timestamptz",
            (Dialect::Postgres, _) => "text",
        }
    }
}

//! Groups dates and times by a part of the calendar.

use sea_orm::sea_query::{Expr, ExprTrait, Func};

use crate::{
    schema::{Kind, Result, Zone, spelling},
    sql::Dialect,
};

const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Clone, Copy, PartialEq)]
pub enum Bucket {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Weekday,
    Hour,
}

const NAMES: [(&str, Bucket); 7] = [
    ("year", Bucket::Year),
    ("quarter", Bucket::Quarter),
    ("month", Bucket::Month),
    ("week", Bucket::Week),
    ("day", Bucket::Day),
    ("weekday", Bucket::Weekday),
    ("hour", Bucket::Hour),
];

impl Bucket {
    pub fn named(name: &str) -> Result<Self, String> {
        let found = NAMES.into_iter().find(|(known, _)| *known == name);
        found.map(|(_, bucket)| bucket).ok_or_else(|| spelling::unknown("bucket", name, &NAMES.map(|(name, _)| name)))
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Weekday => Kind::Enum(&WEEKDAYS),
            Self::Hour => Kind::I32,
            _ => Kind::Text,
        }
    }

    /// Both databases write dates, and times in UTC, in ISO form.
    pub fn lower(self, dialect: Dialect, moment: Expr) -> Expr {
        let part = |from: u8, length: u8| {
            dialect.fill(&format!("substr({{}}, {from}, {length})"), moment.clone().cast_as("text"))
        };
        let formatted = |sqlite: &'static str, postgres: &'static str| match dialect {
            Dialect::Sqlite => Expr::from(Func::cust("strftime").args([Expr::cust(sqlite), part(1, 10)])),
            Dialect::Postgres => Func::cust("to_char")
                .args([moment.clone().cast_as("date").cast_as("timestamp"), Expr::cust(postgres)])
                .into(),
        };
        let pick = |number: Expr, names: &[&str]| {
            let cases: String = names.iter().zip(1..).map(|(name, at)| format!(" WHEN {at} THEN '{name}'")).collect();
            dialect.fill(&format!("CASE {{}}{cases} END"), number)
        };
        match self {
            Self::Year => part(1, 4),
            Self::Month => part(1, 7),
            Self::Day => part(1, 10),
            Self::Hour => part(12, 2).cast_as("integer"),
            Self::Week => formatted("'%G-W%V'", "'IYYY-\"W\"IW'"),
            Self::Weekday => pick(formatted("'%u'", "'ID'").cast_as("integer"), &WEEKDAYS),
            Self::Quarter => {
                let quarter =
                    Expr::Tuple(vec![part(6, 2).cast_as("integer").add(Expr::cust("2"))]).div(Expr::cust("3"));
                let join = sea_orm::sea_query::BinOper::Custom("||");
                part(1, 4).binary(join, pick(quarter, &["-Q1", "-Q2", "-Q3", "-Q4"]))
            }
        }
    }
}

/// The time in UTC whose clock reads as the zone's does, given a column of seconds since 1970. The offsets come from
/// here, since SQLite knows no zones and PostgreSQL's may be of another age.
pub fn local_time(dialect: Dialect, zone: &Zone, seconds: &str) -> Expr {
    let (changes, offsets) = zone.offsets();
    let (end, cycle) = (Zone::REPEATS_FROM + Zone::CYCLE, Zone::CYCLE);
    let folded =
        format!("CASE WHEN {seconds} < {end} THEN {seconds} ELSE {end} - {cycle} + ({seconds} - {end}) % {cycle} END");
    let list = |numbers: &[i64]| numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
    let (offset, time) = match dialect {
        Dialect::Postgres => (
            format!(
                "('{{{}}}'::int[])[width_bucket({folded}, '{{{}}}'::bigint[]) + 1]",
                list(&offsets),
                list(&changes)
            ),
            "to_timestamp({})",
        ),
        Dialect::Sqlite => (
            format!("(SELECT {} FROM (SELECT {folded} AS s LIMIT 1 OFFSET 0))", search(&changes, &offsets)),
            "datetime({}, 'unixepoch')",
        ),
    };
    // The first and the last day of the calendar stay as they are.
    let (first, last) = (Zone::SECONDS.start() + 86_400, Zone::SECONDS.end() - 86_400);
    Expr::cust(
        time.replace(
            "{}",
            &format!("{seconds} + CASE WHEN {seconds} BETWEEN {first} AND {last} THEN {offset} ELSE 0 END"),
        ),
    )
}

/// A binary search for the offset at `s`.
fn search(changes: &[i64], offsets: &[i64]) -> String {
    let middle = changes.len() / 2;
    let Some(change) = changes.get(middle) else { return offsets[0].to_string() };
    let (before, after) =
        (search(&changes[..middle], &offsets[..=middle]), search(&changes[middle + 1..], &offsets[middle + 1..]));
    format!("iif(s<{change},{before},{after})")
}

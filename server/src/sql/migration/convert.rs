//! How the stored values of a column become those of its new type.

use super::{
    ddl::{literal, text},
    snapshot::{Column, Type},
};
use crate::{
    schema::Value,
    sql::{Dialect, quoted},
};

pub struct Conversion {
    /// The new value, in terms of the old column.
    pub value: String,
    /// Conditions on a row that cannot be converted, each with what is wrong with it.
    pub obstacles: Vec<(String, String)>,
    /// What the conversion loses, if anything.
    pub loss: Option<String>,
}

impl Conversion {
    fn to(value: String) -> Self {
        Self { value, obstacles: Vec::new(), loss: None }
    }

    fn unless(mut self, condition: String, wrong: impl Into<String>) -> Self {
        self.obstacles.push((condition, wrong.into()));
        self
    }

    fn losing(self, loss: impl Into<String>) -> Self {
        Self { loss: Some(loss.into()), ..self }
    }
}

/// A stored value as the text that callers see, for the types where SQL can say it.
pub fn as_text(dialect: Dialect, ty: &Type, value: &str) -> Option<String> {
    Some(match (ty.name.as_str(), dialect) {
        ("bool", _) => format!("CASE WHEN {value} THEN 'true' WHEN NOT {value} THEN 'false' END"),
        ("uuid", Dialect::Sqlite) => {
            let parts = [(1, 8), (9, 4), (13, 4), (17, 4), (21, 12)]
                .map(|(from, length)| format!("substr(hex({value}), {from}, {length})"));
            format!("CASE WHEN {value} IS NOT NULL THEN lower({}) END", parts.join(" || '-' || "))
        }
        ("decimal", _) if ty.scale > 0 => {
            let unit = 10_i64.pow(ty.scale.into());
            let fraction = format!("substr(CAST(abs({value}) % {unit} + {unit} AS text), 2)");
            format!(
                "CASE WHEN {value} < 0 THEN '-' ELSE '' END || CAST(abs({value}) / {unit} AS text) || '.' || {fraction}"
            )
        }
        ("text" | "enum" | "secret" | "list" | "json", _) => value.to_owned(),
        ("i16" | "i32" | "i64" | "decimal" | "date" | "uuid", _) => format!("CAST({value} AS text)"),
        _ => return None,
    })
}

/// The largest stored number that a type takes.
fn largest(ty: &Type) -> i64 {
    match ty.name.as_str() {
        "i16" => i16::MAX.into(),
        "i32" => i32::MAX.into(),
        "decimal" => 999_999_999_999_999_999,
        _ => i64::MAX,
    }
}

/// `None` where there is no conversion that is safe to make without the author.
pub fn conversion(dialect: Dialect, old: &Column, new: &Column) -> Option<Conversion> {
    let mut conversion = retype(dialect, &old.ty, new)?;
    if old.nullable && !new.nullable {
        conversion = match &new.fill {
            Some(fill) => Conversion {
                value: format!("COALESCE({}, {})", conversion.value, literal(dialect, fill)),
                ..conversion
            },
            None => conversion
                .unless(format!("{} IS NULL", quoted(&new.name)), "have no value; declare a `default` or a `backfill`"),
        };
    }
    Some(conversion)
}

fn retype(dialect: Dialect, from: &Type, new: &Column) -> Option<Conversion> {
    let (to, old) = (&new.ty, quoted(&new.name));
    let exact = |ty: &Type| matches!(ty.name.as_str(), "i16" | "i32" | "i64" | "decimal");
    let power = |scale: u8| 10_i64.pow(scale.into());
    let too_large = format!("hold a number that is too large for {to}");
    let same = Conversion::to(old.clone());
    Some(match (from.name.as_str(), to.name.as_str()) {
        _ if from == to => same,
        ("enum", "enum") => revalue(dialect, from, new),
        ("list", "list") if from.item == to.item && !to.values.is_empty() => revalue(dialect, from, new),
        ("i16", "i32") | ("i16" | "i32", "i64") | ("text", "secret") | ("list", "json") => same,
        // Such a list was never encrypted, and can no longer be declared.
        ("list", "list") if from.item.as_deref() == Some("secret") && to.item.as_deref() == Some("text") => same,
        ("secret", "text") => same.losing("makes secrets readable"),
        ("text", "enum") => {
            let values: Vec<_> = to.values.iter().map(|value| text(value)).collect();
            same.unless(format!("{old} NOT IN ({})", values.join(", ")), format!("hold text that is no value of {to}"))
        }
        (_, "text") => Conversion::to(as_text(dialect, from, &old)?),
        _ if exact(from) && exact(to) && to.scale >= from.scale => {
            let (factor, most) = (power(to.scale - from.scale), largest(to) / power(to.scale - from.scale));
            let least = if matches!(to.name.as_str(), "i16" | "i32") { -most - 1 } else { -most };
            let value = if factor == 1 { old.clone() } else { format!("CAST({old} AS bigint) * {factor}") };
            Conversion::to(value).unless(format!("{old} NOT BETWEEN {least} AND {most}"), too_large)
        }
        _ if exact(from) && exact(to) => {
            let divisor = power(from.scale - to.scale);
            let value = format!("({old} + CASE WHEN {old} < 0 THEN -{0} ELSE {0} END) / {divisor}", divisor / 2);
            Conversion::to(value.clone())
                .unless(format!("abs({value}) > {}", largest(to)), too_large)
                .losing(format!("rounds to {} places", to.scale))
        }
        (_, "f64") if exact(from) => {
            let floating = Conversion::to(format!("CAST({old} AS double precision) / {}", power(from.scale)));
            if matches!(from.name.as_str(), "i16" | "i32") {
                floating
            } else {
                floating.losing("keeps only about fifteen digits")
            }
        }
        ("f64", _) if exact(to) => {
            let rounded = format!("{old} * {} + sign({old}) * 0.5", power(to.scale));
            let value = if dialect == Dialect::Postgres {
                format!("CAST(trunc({rounded}) AS bigint)")
            } else {
                format!("CAST({rounded} AS bigint)")
            };
            let limit = largest(to).min(999_999_999_999_999_999) / power(to.scale);
            Conversion::to(value)
                .unless(format!("abs({old}) >= {limit}"), too_large)
                .losing(format!("rounds to {} places", to.scale))
        }
        ("bool", "i16" | "i32" | "i64") => Conversion::to(format!("CASE WHEN {old} THEN 1 WHEN NOT {old} THEN 0 END")),
        ("text", "i16" | "i32" | "i64") => {
            let number = format!("CAST({old} AS bigint)");
            // Only text that reads back the same, so that a code such as 0171 does not silently become 171.
            let is_number = match dialect {
                Dialect::Sqlite => format!("CAST({number} AS text) = {old} AND length(ltrim({old}, '-')) <= 18"),
                Dialect::Postgres => format!("{old} ~ '^(0|-?[1-9][0-9]{{0,17}})$'"),
            };
            let wrong =
                format!("CASE WHEN {is_number} THEN abs({number}) > {} ELSE {old} IS NOT NULL END", largest(to));
            Conversion::to(number).unless(wrong, format!("hold text that is not plainly an {to}"))
        }
        ("date", "timestamp") if dialect == Dialect::Sqlite => Conversion::to(format!("{old} || 'T00:00:00+00:00'")),
        ("date", "timestamp") => Conversion::to(format!("CAST({old} AS timestamptz)")),
        ("timestamp", "date") => {
            let day = if dialect == Dialect::Sqlite {
                format!("substr({old}, 1, 10)")
            } else {
                format!("CAST({old} AS date)")
            };
            Conversion::to(day).losing("drops the time of day")
        }
        _ => return None,
    })
}

/// For an enum, or a list of one, whose values changed.
fn revalue(dialect: Dialect, from: &Type, new: &Column) -> Conversion {
    let (old, is_list) = (quoted(&new.name), from.item.is_some());
    let mut conversion = Conversion::to(old.clone());
    let (mut arms, mut removed) = (String::new(), Vec::new());
    for value in from.values.iter().filter(|value| !new.ty.values.contains(value)) {
        let renamed =
            new.renamed_values.iter().find(|(former, _)| former == value).map(|(_, now)| Value::Text((*now).into()));
        removed.extend(renamed.is_none().then_some(value.as_str()));

        let cure = format!("put `#[value(renamed_from = {value})]` on the variant that takes them");
        let item = text(&format!("\"{value}\""));
        match (renamed, is_list) {
            (Some(Value::Text(now)), true) => {
                conversion.value = format!("replace({}, {item}, {})", conversion.value, text(&format!("\"{now}\"")))
            }
            (Some(now), _) => arms += &format!(" WHEN {} THEN {}", text(value), literal(dialect, &now)),
            (None, true) => {
                conversion = conversion
                    .unless(format!("replace({old}, {item}, '') <> {old}"), format!("still list `{value}`; {cure}"))
            }
            (None, false) => {
                conversion =
                    conversion.unless(format!("{old} = {}", text(value)), format!("still hold `{value}`; {cure}"));
            }
        }
    }
    if !arms.is_empty() {
        conversion.value = format!("CASE {old}{arms} ELSE {old} END");
    }
    if removed.is_empty() {
        return conversion;
    }
    let hint = "say where its records go, with `#[value(renamed_from = …)]` on that variant or in a data step";
    conversion.losing(format!("removes the value {} ({hint})", removed.join(", ")))
}

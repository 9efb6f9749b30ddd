//! Reads a cell by its field's declared type, so that `0171` stays text and `1,5` becomes a number.
//!
//! Some spellings have two readings: `01/02/2021`, and `1,234`. An option decides, or else the file's other cells.
//! What cannot be read is passed on as it is, for the field's own check to refuse.

use std::cell::OnceCell;

use chrono::{FixedOffset, NaiveDateTime, NaiveTime};
use serde_json::Value as Json;

use super::{
    dates,
    formula::{self, Medium},
    numbers,
    options::{DateOrder, DecimalMark, Format, NullWords},
    source::{Cell, Source, plain},
};
use crate::schema::{Field, Kind, Result, Zone, check_values, excerpt, limits, too_many_values};

/// For numbers and for dates: whether some cell has only its first reading, and whether some has only its second.
#[derive(Default)]
struct Evidence {
    numbers: [bool; 2],
    dates: [bool; 2],
}

pub struct Reading<'a> {
    source: &'a Source,
    zone: Option<Zone>,

    evidence: OnceCell<Evidence>,
}

/// Why a cell has no value.
pub enum Fault {
    Own(String),
    /// An option is missing, which would be said of many cells.
    Undecided(String),
}

fn is_time(kind: &Kind) -> bool {
    matches!(kind, Kind::Date) || kind.is_timestamp()
}

fn note<T>(evidence: &mut [bool; 2], readings: [Option<T>; 2]) {
    let [first, second] = readings.map(|reading| reading.is_some());
    *evidence = [evidence[0] || (first && !second), evidence[1] || (second && !first)];
}

/// `Err` where there are two readings, and nothing says which is meant.
fn choose<T: PartialEq>(
    readings: [Option<T>; 2],
    declared: Option<usize>,
    evidence: impl FnOnce() -> [bool; 2],
    usual: Option<usize>,
) -> Result<Option<T>, ()> {
    let at = match (declared, &readings) {
        (Some(at), _) => at,
        (_, [Some(first), Some(second)]) if first != second => match evidence() {
            [true, false] => 0,
            [false, true] => 1,
            [false, false] => usual.ok_or(())?,
            [true, true] => return Err(()),
        },
        (_, [first, _]) => usize::from(first.is_none()),
    };
    Ok(readings.into_iter().nth(at).flatten())
}

impl<'a> Reading<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, zone: source.options.zone().unwrap_or_default(), evidence: OnceCell::new() }
    }

    /// Takes a pass of its own over the file, so it waits until a cell needs it. The main pass reports any fault.
    fn evidence(&self) -> &Evidence {
        self.evidence.get_or_init(|| {
            let mut evidence = Evidence::default();
            drop(self.source.scan(&mut |row| {
                for (field, cell) in &row.cells {
                    let (Cell::Text(text) | Cell::Json(Json::String(text))) = cell else { continue };
                    if field.kind.is_number() {
                        note(&mut evidence.numbers, numbers::readings(text));
                    } else if is_time(&field.kind)
                        && let Ok(Some(spelled)) = dates::read(text.trim())
                    {
                        note(&mut evidence.dates, spelled.days);
                    }
                }
                Ok(())
            }));
            evidence
        })
    }

    /// The value to write. `None` for a blank cell, which says nothing.
    pub fn value(&self, field: &Field, cell: Cell) -> Result<Option<Json>, Fault> {
        let medium = if self.source.format == Format::Xlsx { Medium::Workbook } else { Medium::Text };
        let is_text = matches!(field.kind, Kind::Text | Kind::Secret);
        let null_words = self.source.options.null_words.or((!is_text).then_some(NullWords::Null));
        let cell = match cell {
            Cell::Text(text)
                if medium == Medium::Text
                    && let Some(inner) = formula::quoted(&text) =>
            {
                Cell::Text(if is_text && !inner.is_empty() {
                    formula::marked(&inner, medium).into_owned()
                } else {
                    inner
                })
            }
            cell => cell,
        };
        let is_null_word = |text: &str| {
            field.nullable && formula::is_null_word(text) && field.kind.parse(&text.into()).is_ok() == is_text
        };
        Ok(Some(match cell {
            Cell::Text(text) if is_null_word(&text) && null_words != Some(NullWords::Text) => {
                let undecided = format!(
                    "{} could be a missing value or text. Set the option null_words to null or text.",
                    text.trim()
                );
                return null_words.map(|_| None).ok_or(Fault::Undecided(undecided));
            }
            Cell::Broken(why) => return Err(Fault::Own(why)),
            Cell::Text(text) if text.is_empty() || (!is_text && text.trim().is_empty()) => return Ok(None),
            Cell::Text(text) if is_text => formula::unmarked(&text, medium).into(),
            Cell::Text(text) => self.spelled(&field.kind, text.trim())?,
            Cell::Json(Json::String(text)) if field.kind.parse(&text.as_str().into()).is_err() => {
                if text.trim().is_empty() {
                    return Ok(None);
                }
                self.spelled(&field.kind, text.trim())?
            }
            Cell::Json(Json::Number(number)) if is_text && !number.is_f64() => number.to_string().into(),
            Cell::Json(value) => value,
            Cell::Number(number) if matches!(field.kind, Kind::F64) => number.into(),
            Cell::Number(number) if number.abs() >= 1e15 => {
                return Err(Fault::Own("Has more digits than a workbook keeps. Format the column as text.".into()));
            }
            Cell::Number(number) if is_text || field.kind.is_number() => numbers::as_shown(number).into(),
            Cell::Number(number) => self.spelled(&field.kind, &numbers::as_shown(number))?,
            Cell::Time(time) if is_time(&field.kind) => self.moment(&field.kind, time, None)?,
            Cell::Time(_) => {
                return Err(Fault::Own(
                    "The workbook has made a date of it. Format the column as text, and enter it again.".into(),
                ));
            }
        }))
    }

    fn spelled(&self, kind: &Kind, text: &str) -> Result<Json, Fault> {
        let options = &self.source.options;
        let value = match kind {
            _ if kind.is_number() && !text.bytes().all(|byte| byte.is_ascii_digit()) => {
                // Only where the comma separates cells is it sure not to be the decimal mark. Even there, a price does
                // not have three places, and neither does a field that cannot hold them.
                let is_bare = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.".contains(&byte));
                let holds_three = kind.scale().is_none_or(|scale| scale >= 3);
                let usual = (is_bare && holds_three && self.source.separator.get() == Some(&b',')).then_some(0);
                let declared = options.decimal.map(|mark| usize::from(mark == DecimalMark::Comma));
                let undecided = format!(
                    "The mark in {} could be decimal or group thousands. Set the option decimal to point or comma.",
                    excerpt(text)
                );
                let number = choose(numbers::readings(text), declared, || self.evidence().numbers, usual)
                    .map_err(|()| Fault::Undecided(undecided))?;
                if number.is_none() && declared.is_some() {
                    return Err(Fault::Own(
                        "Is not a number with the decimal mark that the option decimal names.".into(),
                    ));
                }
                // With an exponent a whole number has lost digits, as a spreadsheet's 1.23457E+11 has.
                let is_scientific = |number: &str| matches!(kind, Kind::Decimal(1..)) && number.contains(['e', 'E']);
                number.map(|number| {
                    number.parse().ok().filter(|_| is_scientific(&number)).map_or(number, numbers::as_shown).into()
                })
            }
            Kind::Date | Kind::Timestamp | Kind::LocalTimestamp if kind.parse(&text.into()).is_err() => {
                let Some(spelled) = dates::read(text).map_err(|why| Fault::Undecided(why.into()))? else {
                    return Ok(text.into());
                };
                let usual = text.split(':').next().is_some_and(|day| day.contains('.')).then_some(0);
                let declared = options.date_format.map(|order| usize::from(order == DateOrder::Mdy));
                let undecided = format!(
                    "In {} the day could come first or second. Set the option date_format to dmy or mdy.",
                    excerpt(text)
                );
                let day = choose(spelled.days, declared, || self.evidence().dates, usual)
                    .map_err(|()| Fault::Undecided(undecided))?;
                if day.is_none() && spelled.days != [None; 2] {
                    return Err(Fault::Own("Must be a date in the order that the option date_format names.".into()));
                }
                day.map(|day| self.moment(kind, day.and_time(spelled.time), spelled.zone)).transpose()?
            }
            Kind::Bool => match text.to_lowercase().as_str() {
                "yes" | "y" | "t" | "1" => Some(true.into()),
                "no" | "n" | "f" | "0" => Some(false.into()),
                _ => None,
            },
            Kind::Enum(values) if !values.contains(&text) => {
                let mut alike = values.iter().filter(|value| plain(value) == plain(text));
                alike.next().filter(|_| alike.next().is_none()).map(|value| (*value).into())
            }
            Kind::Json(_) | Kind::File if check_values(text.as_bytes()).is_err() => {
                return Err(Fault::Own(too_many_values().to_string()));
            }
            Kind::List(_) if text.matches([',', ';']).nth(limits::JSON_VALUES).is_some() => {
                return Err(Fault::Own(too_many_values().to_string()));
            }
            Kind::List(item) if !text.starts_with('[') => {
                let items =
                    text.split(if text.contains(';') { ';' } else { ',' }).map(|each| self.spelled(item, each.trim()));
                Some(items.collect::<Result<_, _>>()?)
            }
            Kind::Json(_) | Kind::File => serde_json::from_str(text).ok(),
            _ => None,
        };
        Ok(value.unwrap_or_else(|| text.into()))
    }

    fn moment(&self, kind: &Kind, time: NaiveDateTime, zone: Option<FixedOffset>) -> Result<Json, Fault> {
        match (kind, zone.map(Ok).or_else(|| self.zone.as_ref().map(|zone| zone.offset_at(time)))) {
            (Kind::Date, _) if time.time() == NaiveTime::MIN => Ok(time.date().to_string().into()),
            (Kind::Date, _) => Err(Fault::Own("Has a time of day, and the field holds only a date.".into())),
(Kind::LocalTimestamp, _) if zone.is_none() => Ok(time.format("%FT%T%.f").to_string().into()),
(Kind::LocalTimestamp, _) => Err(Fault::Own("Has a zone, and the field holds times without one.".into())),
            (_, Some(offset)) => Ok(format!("{}Z", (time - offset.map_err(Fault::Own)?).format("%Y-%m-%dT%H:%M:%S%.f")).into()),
            (_, None) => Err(Fault::Undecided(
                "The time has no zone. Set the option time_zone to UTC, to a zone such as Europe/Oslo, or to an offset such as +02:00.".into(),
            )),
        }
    }
}

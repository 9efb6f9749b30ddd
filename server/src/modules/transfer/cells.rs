//! Reads a cell by its field's declared type, so that `0171` stays text and `1,5` becomes a number.
//!
//! Some spellings have several readings: `01/02/2021`, and `1,234`. An option decides, or else the file's other cells.
//! What cannot be read is passed on as it is, for the field's own check to refuse.

use std::{
    borrow::Cow,
    cell::{OnceCell, RefCell},
    collections::HashMap,
};

use chrono::{FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use serde_json::Value as Json;

use super::{
    dates::{self, SHORT_YEARS, Spelled},
    formula::{self, Medium},
    numbers,
    options::{DateOrder, NullWords},
    source::{Cell, Look, Source, plain},
};
use crate::schema::{Field, Kind, Result, Zone, check_values, excerpt, limits, too_many_values};

const YES: &str =
    "true yes y t 1 on ja j wahr waar oui vrai sí si sì sim verdadero verdadeiro vero sant tak prawda да истина";
const NO: &str = "false no n f 0 off nein nee nej nei falsch onwaar non faux não falso falskt nie fałsz нет ложь";

/// For numbers and for dates: the readings that fit every cell of the file.
struct Evidence {
    numbers: [bool; 2],
    dates: [bool; 3],
    /// The first and the last day with a short year, if that comes last and if it comes first.
    spans: [Option<(NaiveDate, NaiveDate)>; 2],
    can_be_year_first: bool,
}

impl Evidence {
    fn take_date(&mut self, text: &str, spelled: Spelled) {
        rule_out(&mut self.dates, spelled.days);
        if let Some(usual) = spelled.days[0].or(spelled.days[1]).filter(|_| spelled.has_short_year) {
            let year_first = dates::read(text, true).and_then(|spelled| spelled.days[2]);
            self.can_be_year_first &= year_first.is_some();
            for (span, day) in self.spans.iter_mut().zip([usual, year_first.unwrap_or(usual)]) {
                *span = Some(span.map_or((day, day), |(first, last)| (first.min(day), last.max(day))));
            }
        }
    }

    /// Whether the days lie far closer together with the year first, as `24/03/15` and `24/03/28` do.
    fn suggests_year_first(&self) -> bool {
        let [usual, year_first] = self.spans.map(|span| span.map_or(0, |(first, last)| (last - first).num_days()));
        self.can_be_year_first && usual > 700 && year_first * 15 < usual
    }
}

pub struct Reading<'a> {
    source: &'a Source,
    zone: Option<Zone>,
    evidence: OnceCell<Evidence>,
    /// The first currency that each field's cells have named.
    currencies: RefCell<HashMap<&'static str, String>>,
}

/// Why a cell has no value.
pub enum Fault {
    Own(String),
    /// This option is missing, which would be said of many cells.
    Undecided(&'static str, String),
}

fn is_time(kind: &Kind) -> bool {
    matches!(kind, Kind::Date) || kind.is_timestamp()
}

/// East Asian keyboards type digits and signs at full width.
fn narrowed(text: &str) -> Cow<'_, str> {
    let narrow = |wide: char| char::from_u32((wide as u32).wrapping_sub(0xFEE0)).filter(char::is_ascii_graphic);
    if text.is_ascii() { text.into() } else { text.chars().map(|letter| narrow(letter).unwrap_or(letter)).collect() }
}

fn rule_out<T, const N: usize>(fitting: &mut [bool; N], readings: [Option<T>; N]) {
    if readings.iter().any(Option::is_some) {
        fitting.iter_mut().zip(readings).for_each(|(fits, reading)| *fits &= reading.is_some());
    }
}

/// `Err` where the readings differ, and nothing says which is meant.
fn choose<T: PartialEq, const N: usize>(
    readings: [Option<T>; N],
    declared: Option<usize>,
    fitting: impl FnOnce() -> [bool; N],
    usual: Option<usize>,
) -> Result<Option<T>, ()> {
    let agreed = |among: [bool; N]| {
        let mut places = (0..N).filter(|at| among[*at] && readings[*at].is_some());
        places.next().filter(|first| places.all(|at| readings[at] == readings[*first]))
    };
    let at = match declared.or_else(|| agreed([true; N])) {
        Some(at) => at,
        None if readings.iter().all(Option::is_none) => 0,
        None => {
            let fitting = fitting();
            agreed(fitting).or(usual.filter(|at| fitting[*at])).ok_or(())?
        }
    };
    Ok(readings.into_iter().nth(at).flatten())
}

impl<'a> Reading<'a> {
    pub fn new(source: &'a Source) -> Self {
        let zone = source.options.zone().unwrap_or_default();
        Self { source, zone, evidence: OnceCell::new(), currencies: RefCell::default() }
    }

    /// Takes a pass of its own over the file, so it waits until a cell needs it. The main pass reports any fault.
    fn evidence(&self) -> &Evidence {
        self.evidence.get_or_init(|| {
            let mut evidence =
                Evidence { numbers: [true; 2], dates: [true; 3], spans: [None; 2], can_be_year_first: true };
            drop(self.source.scan(&mut |row| {
                for (column, cell) in &row.cells {
                    let (Cell::Text(text) | Cell::Json(Json::String(text))) = cell else { continue };
                    let Some(target) = column.target().filter(|target| target.lookup.is_none()) else { continue };
                    if target.field.kind.is_number() {
                        rule_out(&mut evidence.numbers, numbers::readings(text));
                    } else if is_time(&target.field.kind)
                        && let Some(spelled) = dates::read(text.trim(), false)
                    {
                        evidence.take_date(text.trim(), spelled);
                    }
                }
                Ok(())
            }));
            evidence
        })
    }

    fn medium(&self) -> Medium {
        if self.source.is_workbook() { Medium::Workbook } else { Medium::Text }
    }

    pub fn null_words_are_null(&self) -> bool {
        self.source.options.null_words != Some(NullWords::Text)
    }

    /// What a cell says, where that is text or a number.
    pub fn text(&self, cell: &Cell) -> Option<String> {
        match cell {
            Cell::Text(text) => {
                Some(formula::quoted(text).unwrap_or_else(|| formula::unmarked(text, self.medium()).to_owned()))
            }
            Cell::Number(number, Look::Formatted(show)) => show(*number),
            Cell::Number(..) | Cell::Json(Json::String(_) | Json::Number(_)) => Some(cell.spelling()),
            _ => None,
        }
    }

    /// The value to write. `None` for a blank cell, which says nothing.
    pub fn value(&self, field: &Field, cell: Cell) -> Result<Option<Json>, Fault> {
        let medium = self.medium();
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
            // An address or a URL has no spaces at its ends.
            Cell::Text(text) | Cell::Json(Json::String(text))
                if field.limits.format.is_some() && text.trim() != text =>
            {
                Cell::Text(text.trim().to_owned())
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
                return null_words.map(|_| None).ok_or(Fault::Undecided("null_words", undecided));
            }
            Cell::Broken(why) => return Err(Fault::Own(why)),
            Cell::Text(text) if text.is_empty() || (!is_text && text.trim().is_empty()) => return Ok(None),
            Cell::Text(text) if is_text => formula::unmarked(&text, medium).into(),
            Cell::Text(text) => self.spelled(field, &field.kind, &text)?,
            Cell::Json(Json::String(text)) if field.kind.parse(&text.as_str().into()).is_err() => {
                if text.trim().is_empty() {
                    return Ok(None);
                }
                self.spelled(field, &field.kind, &text)?
            }
            Cell::Json(Json::Number(number)) if is_text && !number.is_f64() => number.to_string().into(),
            Cell::Json(Json::Number(number)) if matches!(field.kind, Kind::Bool) => {
                self.spelled(field, &field.kind, &number.to_string())?
            }
            Cell::Json(Json::Number(number))
                if let Some((scale, float)) = field.kind.scale().zip(number.as_f64().filter(|_| number.is_f64()))
                    && let Some(meant) = numbers::without_noise(&float.to_string(), scale) =>
            {
                meant.into()
            }
            Cell::Json(value) => value,
            Cell::Number(number, look) => self.stored_number(field, number, &look)?,
            Cell::Time(time) if is_time(&field.kind) => self.moment(&field.kind, time, None)?,
            Cell::Time(_) => {
                return Err(Fault::Own(
                    "The workbook has made a date of it. Format the column as text, and enter it again.".into(),
                ));
            }
        }))
    }

    /// A workbook's number counts as its cell shows it, where the field cannot hold it as it is.
    fn stored_number(&self, field: &Field, number: f64, look: &Look) -> Result<Json, Fault> {
        let (kind, digits) = (&field.kind, numbers::as_shown(number));
        let counts_from_1904 = self.source.counts_from_1904.get() == Some(&true);
        Ok(match (kind, look) {
            (Kind::F64, _) => number.into(),
            _ if number.abs() >= 1e15 => {
                return Err(Fault::Own("Has more digits than a workbook keeps. Format the column as text.".into()));
            }
            (Kind::Text | Kind::Secret, Look::Formatted(show)) => {
                let why = "Is a number in a format that cannot be read. Format the column as text, and enter it again.";
                show(number).ok_or(Fault::Own(why.into()))?.into()
            }
            (Kind::Text | Kind::Secret | Kind::Numeric, _) => digits.into(),
            _ if let Some(scale) = kind.scale() => match (numbers::without_noise(&digits, scale), look) {
                (Some(meant), _) => meant.into(),
                (None, Look::Formatted(show))
                    if kind.parse(&digits.as_str().into()).is_err()
                        && let Some(rounded) = show(number).and_then(|it| numbers::rounded_as(&it, number, scale)) =>
                {
                    self.source.note(format!("{} was rounded as the sheet shows it.", field.name));
                    rounded.into()
                }
                _ => digits.into(),
            },
            _ if let Some(time) = dates::of_serial(number, counts_from_1904).filter(|_| is_time(kind)) => {
                self.moment(kind, time, None)?
            }
            _ => self.spelled(field, kind, &digits)?,
        })
    }

    fn spelled(&self, field: &Field, kind: &Kind, padded: &str) -> Result<Json, Fault> {
        let padded = &*if kind.is_number() || is_time(kind) { narrowed(padded) } else { padded.into() };
        let text = padded.trim();
        let value = match kind {
            _ if kind.is_number() && !text.bytes().all(|byte| byte.is_ascii_digit()) => {
                self.number(field, kind, padded)?
            }
            _ if is_time(kind) && kind.parse(&text.into()).is_err() => self.time(kind, text)?,
            Kind::Bool => {
                let word = text.to_lowercase();
                [(YES, true), (NO, false)]
                    .into_iter()
                    .find_map(|(words, flag)| words.split(' ').any(|each| each == word).then_some(flag.into()))
            }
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
                let items = text.split(if text.contains(';') { ';' } else { ',' });
                Some(items.map(|each| self.spelled(field, item, each)).collect::<Result<_, _>>()?)
            }
            Kind::Json(_) | Kind::File => serde_json::from_str(text).ok(),
            _ => None,
        };
        Ok(value.unwrap_or_else(|| text.into()))
    }

    fn number(&self, field: &Field, kind: &Kind, padded: &str) -> Result<Option<Json>, Fault> {
        let text = padded.trim();
        if text.ends_with('%') {
            return Err(Fault::Own("Is a percentage, which could mean 15 or 0.15. Write it as a plain number.".into()));
        }
        // Only where the comma separates cells is it sure not to be the decimal mark. Even there, a price does
        // not have three places, and neither does a field that cannot hold them.
        let is_bare = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.".contains(&byte));
        let holds_three = kind.scale().is_none_or(|scale| scale >= 3);
        let usual = (is_bare && holds_three && self.source.separator.get() == Some(&b',')).then_some(0);
        let declared = self.source.options.decimal.map(|mark| mark as usize);
        let undecided = |()| {
            let cure = "Set the option decimal to point or comma";
            Fault::Undecided(
                "decimal",
                format!("The mark in {} could be decimal or group thousands. {cure}.", excerpt(text)),
            )
        };
        let readings = numbers::readings(padded);
        let is_number = readings.iter().any(Option::is_some);
        let Some(number) = choose(readings, declared, || self.evidence().numbers, usual).map_err(undecided)? else {
            let why = "Is not a number with the decimal mark that the option decimal names.";
            return if is_number { Err(Fault::Own(why.into())) } else { Ok(None) };
        };
        if let Some(currency) = numbers::currency(padded)
            && self.currencies.borrow_mut().entry(field.name).or_insert_with(|| currency.to_owned()) != currency
        {
            self.source.note(format!("{} has amounts in several currencies. None was converted.", field.name));
        }
        // With an exponent a whole number has lost digits, as a spreadsheet's 1.23457E+11 has.
        let is_scientific = matches!(kind, Kind::Decimal(1..)) && number.contains(['e', 'E']);
        let number = number.parse().ok().filter(|_| is_scientific).map_or(number, numbers::as_shown);
        Ok(Some(kind.scale().and_then(|scale| numbers::without_noise(&number, scale)).unwrap_or(number).into()))
    }

    fn time(&self, kind: &Kind, text: &str) -> Result<Option<Json>, Fault> {
        let declared = self.source.options.date_format;
        let Some(spelled) = dates::read(text, declared == Some(DateOrder::Ymd)) else {
            let why = "Is a spreadsheet's number for a date. Format the column as dates, and save the file again.";
            let is_serial = text.parse().is_ok_and(|serial| dates::of_serial(serial, false).is_some());
            return if is_serial { Err(Fault::Own(why.into())) } else { Ok(None) };
        };
        let usual = text.split(':').next().is_some_and(|day| day.contains('.')).then_some(0);
        let is_doubtful = declared.is_none() && spelled.has_short_year && self.evidence().suggests_year_first();
        let undecided = |()| {
            let (doubt, orders) = match spelled.days {
                [.., None] if !is_doubtful => ("the day could come first or second", "dmy or mdy"),
                _ => ("the year could come first or last", "dmy, mdy or ymd"),
            };
            Fault::Undecided(
                "date_format",
                format!("In {} {doubt}. Set the option date_format to {orders}.", excerpt(text)),
            )
        };
        if is_doubtful {
            return Err(undecided(()));
        }
        let declared = declared.map(|order| order as usize);
        let day = choose(spelled.days, declared, || self.evidence().dates, usual).map_err(undecided)?;
        if day.is_none() && spelled.days != [None; 3] {
            return Err(Fault::Own("Must be a date in the order that the option date_format names.".into()));
        } else if day.is_some() && spelled.has_short_year {
            self.source.note(format!(
                "years of two digits were read as {} to {}.",
                SHORT_YEARS.start(),
                SHORT_YEARS.end()
            ));
        }
        day.map(|day| self.moment(kind, day.and_time(spelled.time), spelled.zone)).transpose()
    }

    fn moment(&self, kind: &Kind, time: NaiveDateTime, zone: Option<FixedOffset>) -> Result<Json, Fault> {
        let own = |why: &str| Err(Fault::Own(why.into()));
        match (kind, zone.map(Ok).or_else(|| self.zone.as_ref().map(|zone| zone.offset_at(time)))) {
            (Kind::Date, _) if time.time() == NaiveTime::MIN => Ok(time.date().to_string().into()),
            (Kind::Date, _) => own("Has a time of day, and the field holds only a date."),
            (Kind::LocalTimestamp, _) if zone.is_none() => Ok(time.format("%FT%T%.f").to_string().into()),
            (Kind::LocalTimestamp, _) => own("Has a zone, and the field holds times without one."),
            (_, Some(offset)) => Ok((time - offset.map_err(Fault::Own)?).format("%FT%T%.fZ").to_string().into()),
            (_, None) => {
                let cure =
                    "Set the option time_zone to UTC, to a zone such as Europe/Oslo, or to an offset such as +02:00";
                Err(Fault::Undecided("time_zone", format!("The time has no zone. {cure}.")))
            }
        }
    }
}

//! Dates and times as people and spreadsheets write them.

use std::{ops::RangeInclusive, sync::LazyLock};

use chrono::{FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use deunicode::deunicode;
use regex::Regex;

use crate::schema::fixed_offset;

/// The years that two digits can mean.
pub const SHORT_YEARS: RangeInclusive<i32> = 1940..=2039;

static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?i)(?:\s+at)?[\sT,]+([0-9]{1,2}:[0-9]{2})(:[0-9]{2}(?:\.[0-9]+)?)?\s*(?:([ap])\.?\s?m\.?|uhr)?\s*(z|utc|gmt|(?:utc|gmt)?[+-][0-9:]+)?$";
    Regex::new(pattern).ok()
});

/// What stands between the parts of a date, as in `1st of May` and `1 de mayo de 2021`.
const FILLERS: [&str; 15] =
    ["st", "nd", "rd", "th", "of", "er", "de", "del", "den", "o", "g", "r", "nian", "yue", "ri"];

/// The names of the months and of the weekdays in one language, without accents and capitals.
struct Language {
    months: Vec<(String, u32)>,
    weekdays: Vec<String>,
}

fn simple(word: &str) -> String {
    deunicode(word).to_lowercase().replace(|letter: char| !letter.is_ascii_alphabetic(), "")
}

macro_rules! languages {
    ($($locale:ident)*) => {vec![$({
        use pure_rust_locales::$locale::LC_TIME::*;
        let months = [MON, ABMON, ALT_MON.unwrap_or_default()].into_iter().flat_map(|names| names.iter().zip(1..));
        Language {
            months: months.map(|(name, month)| (simple(name), month)).collect(),
            weekdays: DAY.iter().chain(ABDAY).map(|name| simple(name)).collect(),
        }
    }),*]};
}

/// English comes first.
static LANGUAGES: LazyLock<Vec<Language>> = LazyLock::new(
    || languages!(en_US cs_CZ da_DK de_AT de_DE es_ES fi_FI fr_FR id_ID it_IT nb_NO nl_NL pl_PL pt_BR ro_RO ru_RU sv_SE tr_TR uk_UA),
);

/// The month whose name starts with this word: in English, or else in every language that has one.
fn month_named(word: &str) -> Option<u32> {
    let among = |languages: &[Language]| {
        let names = languages.iter().flat_map(|language| &language.months);
        let mut months = names.filter(|(name, _)| word.len() >= 3 && name.starts_with(word)).map(|(_, month)| *month);
        months.next().filter(|first| months.all(|other| other == *first))
    };
    // Excel's German for March.
    among(&LANGUAGES[..1]).or_else(|| among(&LANGUAGES)).or((word == "mrz").then_some(3))
}

fn is_weekday(word: &str) -> bool {
    LANGUAGES.iter().flat_map(|language| &language.weekdays).any(|name| word.len() >= 2 && name.starts_with(word))
        || word == "feira"
}

pub struct Spelled {
    /// The day in the orders dmy, mdy and ymd.
    pub days: [Option<NaiveDate>; 3],
    pub has_short_year: bool,
    pub time: NaiveTime,
    pub zone: Option<FixedOffset>,
}

fn day(year: &str, month: Option<u32>, day: &str) -> Option<NaiveDate> {
    let year = match (year.len(), year.parse().ok()?) {
        (2, short) => SHORT_YEARS.into_iter().find(|year| year % 100 == short)?,
        // Those would be of the Buddhist calendar.
        (4, year) if !(2400..2700).contains(&year) => year,
        _ => return None,
    };
    NaiveDate::from_ymd_opt(year, month?, day.parse().ok().filter(|_| day.len() <= 2)?)
}

/// A short year comes first only in `21-01-31`, or where the importer says that it does.
fn days(text: &str, is_year_first: bool) -> Option<([Option<NaiveDate>; 3], bool)> {
    let numbers: Vec<_> = text.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty()).collect();
    let words = text.split(|c: char| !c.is_alphabetic() || "년월일".contains(c)).filter(|part| !part.is_empty());
    let mut words: Vec<_> = words.map(simple).filter(|word| !FILLERS.contains(&word.as_str())).collect();
    let is_year_first = is_year_first || text.contains(['年', '년']);
    let month = if numbers.len() == 2 { month_named(&words.pop()?) } else { None };
    // A Japanese year counts from the start of an era, as in R3.1.31.
    let has_era = matches!(text.as_bytes(), [b'A'..=b'Z', b'0'..=b'9', ..]);
    if !words.iter().all(|word| is_weekday(word)) || text.contains(':') || has_era {
        return None;
    }
    let number = |part: &str| part.parse().ok();
    let days = match numbers[..] {
        [digits] if digits.len() == 8 => {
            return Some(([day(&digits[..4], number(&digits[4..6]), &digits[6..]); 3], false));
        }
        [first, last] if first.len() == 4 || (is_year_first && last.len() <= 2) => [day(first, month, last); 3],
        [first, last] => [day(last, month, first); 3],
        [year, month, last] if year.len() == 4 || text.contains(['年', '년']) => [day(year, number(month), last); 3],
        [first, second, last] => {
            let may_be_year_first = is_year_first || (text.len() == 8 && text.matches('-').count() == 2);
            let year_first = day(first, number(second), last).filter(|_| may_be_year_first);
            [day(last, number(second), first), day(last, number(first), second), year_first]
        }
        _ => return None,
    };
    Some((days, numbers.iter().all(|part| part.len() <= 2)))
}

pub fn read(text: &str, is_year_first: bool) -> Option<Spelled> {
    let found = TIME.as_ref().filter(|_| text.len() <= 100)?.captures(text);
    let part = |at| found.as_ref().and_then(|found| found.get(at));
    let (days, has_short_year) = days(&text[..part(0).map_or(text.len(), |time| time.start())], is_year_first)?;
    let [clock, seconds, half] =
        [(1, "0:00"), (2, ":00"), (3, "")].map(|(at, usual)| part(at).map_or(usual, |part| part.as_str()));
    let time = match half {
        "" => NaiveTime::parse_from_str(&[clock, seconds].concat(), "%H:%M:%S%.f"),
        _ => NaiveTime::parse_from_str(&[clock, seconds, half, "m"].concat(), "%I:%M:%S%.f%p"),
    };
    let offset = |zone: &str| fixed_offset(&zone[zone.find(['+', '-']).unwrap_or_default()..]);
    let zone = part(4).map(|zone| offset(zone.as_str()));
    time.ok().filter(|_| zone != Some(None)).map(|time| Spelled { days, has_short_year, time, zone: zone.flatten() })
}

/// The time that a workbook means by a number of five digits. A smaller one is more likely a year.
pub fn of_serial(serial: f64, counts_from_1904: bool) -> Option<NaiveDateTime> {
    let start = if counts_from_1904 { (1904, 1, 1) } else { (1899, 12, 30) };
    let start = NaiveDate::from_ymd_opt(start.0, start.1, start.2)?.and_time(NaiveTime::MIN);
    (1e4..1e5).contains(&serial).then(|| start + TimeDelta::seconds((serial * 86_400.0).round() as i64))
}

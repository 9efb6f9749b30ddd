//! Dates and times as people and spreadsheets write them.

use std::sync::LazyLock;

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveTime};
use regex::Regex;

use crate::schema::{Result, fixed_offset};

static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)[\sT,]+([0-9]{1,2}:[0-9]{2})(:[0-9]{2}(?:\.[0-9]+)?)?\s*([ap]m)?\s*(z|utc|gmt|[+-][0-9:]+)?$").ok()
});

const WITH_MONTH_NAMES: [&str; 5] = ["%d %B %Y", "%B %d %Y", "%A %d %B %Y", "%A %B %d %Y", "%Y %B %d"];

pub struct Spelled {
    /// The day if it comes before the month, and if it comes after.
    pub days: [Option<NaiveDate>; 2],
    pub time: NaiveTime,
    pub zone: Option<FixedOffset>,
}

fn days(text: &str) -> [Option<NaiveDate>; 2] {
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || "-/.,".contains(c)).filter(|word| !word.is_empty()).collect();
    let day = |year: &str, month: &str, day: &str| {
        NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?)
    };
    match words.as_slice() {
        [_, _, _, ..] if text.contains(char::is_alphabetic) => {
            [WITH_MONTH_NAMES.iter().find_map(|form| NaiveDate::parse_from_str(&words.join(" "), form).ok()); 2]
        }
        [digits] if digits.len() == 8 => [NaiveDate::parse_from_str(digits, "%Y%m%d").ok(); 2],
        [year, month, rest] if year.len() == 4 => [day(year, month, rest); 2],
        [first, second, year] => [day(year, second, first), day(year, first, second)],
        _ => [None; 2],
    }
}

/// `Err` has the sentence for a spelling that is understood, but says too little.
pub fn read(text: &str) -> Result<Option<Spelled>, &'static str> {
    let found = TIME.as_ref().and_then(|pattern| pattern.captures(text));
    let part = |at| found.as_ref().and_then(|found| found.get(at));
    let days = days(&text[..part(0).map_or(text.len(), |time| time.start())]);
    if days.iter().flatten().any(|day| day.year() < 100) {
        return Err("Has a year of two digits, so its century is not known. Save the dates with years of four.");
    }
    let [clock, seconds, half] =
        [(1, "0:00"), (2, ":00"), (3, "")].map(|(at, usual)| part(at).map_or(usual, |part| part.as_str()));
    let time = NaiveTime::parse_from_str(
        &[clock, seconds, half].concat(),
        if half.is_empty() { "%H:%M:%S%.f" } else { "%I:%M:%S%.f%p" },
    );
    let zone = part(4).map(|zone| fixed_offset(zone.as_str()));
    Ok(time.ok().filter(|_| zone != Some(None)).map(|time| Spelled { days, time, zone: zone.flatten() }))
}

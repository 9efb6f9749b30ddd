//! Times as databases spell them.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Utc};

/// The time, and whether the text names its zone. One that names none is taken as it stands.
pub fn read(text: &str) -> Option<(DateTime<Utc>, bool)> {
    let text = text.replacen('T', " ", 1);
    let found = ["%F %T%.f", "%F %R"].into_iter().find_map(|format| {
        let zoned = || DateTime::parse_from_str(&text, &format!("{format}%#z")).map(|time| (time.to_utc(), true));
        NaiveDateTime::parse_from_str(&text, format).map(|time| (time.and_utc(), false)).or_else(|_| zoned()).ok()
    });
    let day = || text.parse::<NaiveDate>().ok().map(|day| (day.and_time(NaiveTime::MIN).and_utc(), false));
    found.or_else(day).filter(|(time, _)| (1..=9999).contains(&time.year()) && text.find('-') == Some(4))
}

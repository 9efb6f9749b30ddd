//! Time zones, by the IANA database that is built into the binary.

use chrono::{Datelike, FixedOffset, NaiveDateTime, Timelike};
use jiff::{
    Timestamp,
    civil::DateTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use crate::schema::Result;

#[derive(Clone)]
pub struct Zone(TimeZone);

/// `Z`, `UTC`, or an offset such as `+02:00`.
pub fn fixed_offset(text: &str) -> Option<FixedOffset> {
    match text.trim().to_lowercase().as_str() {
        "z" | "utc" | "gmt" => FixedOffset::east_opt(0),
        hours if hours.len() == 3 => format!("{hours}:00").parse().ok(),
        // In a URL a plus that is not encoded arrives as a space.
        other => other.parse().or_else(|_| format!("+{other}").parse()).ok(),
    }
}

impl Zone {
    /// Those of the years 1 to 9999, since 1970.
    pub const SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
    /// From 2100 on, in seconds since 1970, every zone follows a rule. The calendar repeats itself in 400 years.
    pub const REPEATS_FROM: i64 = 4_102_444_800;
    pub const CYCLE: i64 = 146_097 * 86_400;

    pub fn parse(text: &str) -> Result<Self, String> {
        let fixed = fixed_offset(text).and_then(|offset| Offset::from_seconds(offset.local_minus_utc()).ok());
        let zone =
            fixed.map(TimeZone::fixed).or_else(|| TimeZone::get(text.trim()).ok().filter(|zone| !zone.is_unknown()));
        zone.map(Self).ok_or_else(|| "Must be a zone such as Europe/Oslo or UTC, or an offset such as +02:00.".into())
    }

    /// The seconds at which its offset changes, up to the end of the first cycle, and the offsets around them.
    pub fn offsets(&self) -> (Vec<i64>, Vec<i64>) {
        let changes = self.0.following(Timestamp::MIN).map(|change| (change.timestamp().as_second(), change.offset()));
        let (changes, after): (Vec<_>, Vec<_>) =
            changes.take_while(|(at, _)| *at < Self::REPEATS_FROM + Self::CYCLE).unzip();
        let offsets = [self.0.to_offset(Timestamp::MIN)].into_iter().chain(after);
        (changes, offsets.map(|offset| offset.seconds().into()).collect())
    }

    /// The offset at which its clocks show this time.
    pub fn offset_at(&self, time: NaiveDateTime) -> Result<FixedOffset, String> {
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as i8);
        let civil = i16::try_from(time.year())
            .ok()
            .and_then(|year| DateTime::new(year, month, day, hour, minute, second, 0).ok());
        let why = match civil.map(|civil| self.0.to_ambiguous_timestamp(civil).offset()) {
            Some(AmbiguousOffset::Unambiguous { offset }) => {
                return FixedOffset::east_opt(offset.seconds()).ok_or_else(String::new);
            }
            Some(AmbiguousOffset::Fold { before, after }) => {
                format!(
                    "The clocks went back then, so it came twice. Add its offset: {before} for the first, {after} for the second."
                )
            }
            _ => "The clocks of this zone never showed that time.".into(),
        };
        Err(why)
    }
}

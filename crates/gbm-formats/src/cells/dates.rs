//! Parses dates, timestamps and times of day, in ISO 8601 and in other common formats.

use std::sync::LazyLock;

use arrow_cast::parse::string_to_datetime;
use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::error;

/// Which comes first in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum DateOrder {
    #[default]
    DayFirst,
    MonthFirst,
}

/// A date or a timestamp.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ParsedDate {
    /// The time in UTC if the text has a zone, and otherwise the time as written.
    pub time: NaiveDateTime,
    pub has_time_of_day: bool,
    pub has_zone: bool,
}

/// A parsed `strftime` format.
pub(super) type Format = Vec<Item<'static>>;

pub(super) fn parse_format(format: &str) -> Result<Format> {
    let items = StrftimeItems::new(format).parse_to_owned();
    items.map_err(|_| error!("'{format}' is no date format. Write one such as '%d/%m/%Y'"))
}

fn formats(formats: &[&str]) -> Vec<Format> {
    formats.iter().map(|format| parse_format(format).expect("the built-in formats are valid")).collect()
}

/// The formats that can be read in only one way. No country writes the month first with dots.
static UNAMBIGUOUS_DATES: LazyLock<Vec<Format>> = LazyLock::new(|| {
    formats(&["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"])
});
static DAY_FIRST_DATES: LazyLock<Vec<Format>> = LazyLock::new(|| formats(&["%d/%m/%Y", "%d-%m-%Y"]));
static MONTH_FIRST_DATES: LazyLock<Vec<Format>> = LazyLock::new(|| formats(&["%m/%d/%Y", "%m-%d-%Y"]));
static TIMES: LazyLock<Vec<Format>> =
    LazyLock::new(|| formats(&["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"]));
static OFFSET: LazyLock<Vec<Format>> = LazyLock::new(|| formats(&["%#z"]));

/// Parses ISO 8601 with Arrow's parser, which is several times as fast as a `strftime` format.
#[inline]
pub(super) fn parse_iso(text: &str) -> Option<ParsedDate> {
    // The patterns match `YYYY-MM-DD`, and then `THH:MM:SS`. After those, anything but a fraction of a second is a
    // zone.
    let [_, _, _, _, b'-', _, _, b'-', _, _, time_bytes @ ..] = text.as_bytes() else { return None };
    let has_zone = match time_bytes {
        [] => false,
        [_, _, _, b':', _, _, b':', _, _, rest @ ..] => !rest.iter().all(|byte| matches!(byte, b'.' | b'0'..=b'9')),
        _ => return None,
    };
    let time = string_to_datetime(&Utc, text).ok()?.naive_utc();
    Some(ParsedDate { time, has_time_of_day: !time_bytes.is_empty(), has_zone })
}

/// Parses a date in one of the built-in formats, with an optional time of day. The year must have four digits.
pub(super) fn parse_common(text: &str, order: DateOrder) -> Option<ParsedDate> {
    let ordered = if order == DateOrder::DayFirst { &DAY_FIRST_DATES } else { &MONTH_FIRST_DATES };
    // `2024.1.2` is more often a version than a date.
    let is_version = text.len() < "2024.01.02".len() && text.find('.') == Some(4);
    let mut dates = ordered.iter().chain(UNAMBIGUOUS_DATES.iter()).filter_map(|format| parse_with(text, format));
    dates.find(|date| date.time.year() >= 1000).filter(|_| !is_version)
}

/// Parses a date in the given format. If the format has no time of day, one may follow the date.
pub(super) fn parse_with(text: &str, format: &Format) -> Option<ParsedDate> {
    let mut parsed = Parsed::new();
    let mut rest = parse_and_remainder(&mut parsed, text, format.iter()).ok()?;
    // A format without a day, such as `%m/%Y`, means the first of the month.
    let first_of_month =
        || NaiveDate::from_ymd_opt(parsed.year()?, parsed.month()?, 1).filter(|_| parsed.day().is_none());
    let date = parsed.to_naive_date().ok().or_else(first_of_month)?;
    let (mut time_of_day, mut offset) = (parsed.to_naive_time().ok(), parsed.offset());
    if time_of_day.is_none() && !rest.is_empty() {
        let (time, after_time) = parse_time(rest.strip_prefix(['T', ' ', ','])?.trim_start())?;
        (time_of_day, rest) = (Some(time), after_time);
    }
    if !rest.is_empty() {
        offset = Some(parse_offset(rest.trim_start())?);
    }
    let local = date.and_time(time_of_day.unwrap_or_default());
    let time = local.checked_sub_offset(FixedOffset::east_opt(offset.unwrap_or(0))?)?;
    Some(ParsedDate { time, has_time_of_day: time_of_day.is_some(), has_zone: offset.is_some() })
}

/// Parses a time of day, which must have seconds. Without them, `3:20` could also be a score or a lap time.
pub(super) fn parse_time_of_day(text: &str) -> Option<NaiveTime> {
    let has_seconds = matches!(text.as_bytes(), [_, _, b':', _, _, b':', _, _, ..] | [_, b':', _, _, b':', _, _, ..]);
    has_seconds.then(|| parse_time(text)).flatten().filter(|(_, rest)| rest.is_empty()).map(|(time, _)| time)
}

/// Returns the time of day at the start of `text`, and the text after it.
fn parse_time(text: &str) -> Option<(NaiveTime, &str)> {
    TIMES.iter().find_map(|format| {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, format.iter()).ok()?;
        Some((parsed.to_naive_time().ok()?, rest))
    })
}

/// Returns the number of seconds by which a zone is ahead of UTC.
fn parse_offset(text: &str) -> Option<i32> {
    let mut parsed = Parsed::new();
    match text {
        "UTC" | "GMT" => Some(0),
        _ => chrono::format::parse(&mut parsed, text, OFFSET[0].iter()).ok().and(parsed.offset()),
    }
}

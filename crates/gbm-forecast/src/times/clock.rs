//! Converts between the times in a column and local time.
//!
//! A *time* is the integer in a date, timestamp or integer column, and a *tick* is its unit.

use arrow_array::timezone::Tz;
use arrow_cast::parse::string_to_datetime;
use chrono::{DateTime, NaiveDateTime, Offset, TimeZone};

use super::days::day;

pub(crate) const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;
/// Times must lie fewer than this many days from 1970, which is about 8,000 years.
const MAX_DAYS: i64 = 3_000_000;

/// The unit and time zone of a column of dates or timestamps.
#[derive(Clone, Copy)]
pub struct Clock {
    pub ticks_per_day: i64,
    pub zone: Option<Tz>,
}

/// A time as the clocks in its zone show it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct LocalTime {
    pub day: i64,
    /// The ticks since midnight.
    pub time_of_day: i64,
}

impl Clock {
    pub(crate) fn to_local(self, time: i64) -> LocalTime {
        let utc_offset =
            |zone: Tz| Some(zone.offset_from_utc_datetime(&self.datetime(time.into())?).fix().local_minus_utc());
        let ticks = i128::from(time) + self.seconds_to_ticks(self.zone.and_then(utc_offset).unwrap_or(0));
        let ticks_per_day = i128::from(self.ticks_per_day);
        LocalTime { day: ticks.div_euclid(ticks_per_day) as i64, time_of_day: ticks.rem_euclid(ticks_per_day) as i64 }
    }

    /// Returns the ticks of local time since the start of 1970.
    pub(crate) fn local_ticks(&self, local: LocalTime) -> i128 {
        i128::from(local.day) * i128::from(self.ticks_per_day) + i128::from(local.time_of_day)
    }

    /// Converts ticks of local time to a time. A local time that daylight saving skips moves forward by the size of the
    /// jump. A local time that occurs twice means its first occurrence.
    pub(crate) fn to_utc(self, local_ticks: i128) -> Option<i64> {
        let Some(zone) = self.zone else { return local_ticks.try_into().ok() };
        let offset_at = |ticks| zone.offset_from_local_datetime(&self.datetime(ticks)?).earliest();
        let offset = offset_at(local_ticks).or_else(|| offset_at(local_ticks - i128::from(self.ticks_per_day)))?;
        (local_ticks - self.seconds_to_ticks(offset.fix().local_minus_utc())).try_into().ok()
    }

    fn seconds_to_ticks(&self, seconds: i32) -> i128 {
        i128::from(seconds) * i128::from(self.ticks_per_day / 86_400)
    }

    /// Converts ticks since the start of 1970 to a date and time, rounded down to the second.
    fn datetime(&self, ticks: i128) -> Option<NaiveDateTime> {
        let seconds = (ticks * 86_400).div_euclid(self.ticks_per_day.into());
        Some(DateTime::from_timestamp(seconds.try_into().ok()?, 0)?.naive_utc())
    }

    /// Returns whether a time is near enough to 1970 for arithmetic on dates.
    pub fn is_in_range(&self, time: i64) -> bool {
        (time / self.ticks_per_day).abs() < MAX_DAYS
    }

    /// Reads a date or a timestamp as the last time that it covers. Without an offset, it is a local time.
    pub(crate) fn parse_last_time(&self, text: &str) -> Option<i64> {
        if let Ok(date) = text.parse() {
            let next_midnight = self.local_ticks(LocalTime { day: day(date) + 1, time_of_day: 0 });
            return Some(self.to_utc(next_midnight)? - 1);
        }
        let time = string_to_datetime(&self.zone.or("+00:00".parse().ok())?, text).ok()?;
        let nanoseconds = i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos());
        nanoseconds.div_euclid(NANOSECONDS_PER_DAY / i128::from(self.ticks_per_day)).try_into().ok()
    }

    /// Formats the local date, with the time of day unless that is midnight.
    pub(crate) fn format(&self, time: i64) -> String {
        let datetime = self.datetime(self.local_ticks(self.to_local(time)));
        datetime.unwrap_or_default().to_string().trim_end_matches(" 00:00:00").into()
    }
}

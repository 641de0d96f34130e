//! Arithmetic on days. A *day* is counted from 1 January 1970.

use chrono::{Datelike, Months, NaiveDate};

/// The weekday of 1 January 1970, a Thursday.
pub(crate) const EPOCH_WEEKDAY: i64 = 3;

pub(crate) fn date(day: i64) -> NaiveDate {
    i32::try_from(day).ok().and_then(NaiveDate::from_epoch_days).unwrap_or(NaiveDate::MAX)
}

pub(crate) fn day(date: NaiveDate) -> i64 {
    date.to_epoch_days().into()
}

/// Returns the day of the week, from 0 for Monday.
pub(crate) fn weekday(day: i64) -> u32 {
    (day + EPOCH_WEEKDAY).rem_euclid(7) as u32
}

/// Returns the number of the week that holds a day. Weeks start on Monday.
pub(crate) fn week(day: i64) -> i64 {
    (day + EPOCH_WEEKDAY).div_euclid(7)
}

/// Returns the month of a day, counted from January of the year 0.
pub(crate) fn month(day: i64) -> i64 {
    let date = date(day);
    12 * i64::from(date.year()) + i64::from(date.month0())
}

/// Returns the day of the year, from 1 to 365. The leap day is not counted, so a date has one number in every year.
pub(crate) fn day_of_year(date: NaiveDate) -> u32 {
    date.ordinal() - u32::from(date.leap_year() && date.month() > 2)
}

/// Returns the number of days that follow a date in its month.
pub(crate) fn days_left_in_month(date: NaiveDate) -> u32 {
    u32::from(date.num_days_in_month()) - date.day()
}

/// A rule that picks one day in each month.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum MonthDay {
    /// This day of the month, or the last day of a shorter month.
    Fixed(u32),
    #[default]
    FirstBusinessDay,
    LastBusinessDay,
    /// The first such day of the week if `nth` is 0, the second if it is 1, and so on.
    Weekday {
        weekday: u32,
        nth: usize,
    },
    LastWeekday(u32),
}

impl MonthDay {
    /// Returns the day that this rule picks in a [`month`].
    pub fn in_month(self, month: i64) -> Option<i64> {
        let first = NaiveDate::from_ymd_opt(month.div_euclid(12).try_into().ok()?, month.rem_euclid(12) as u32 + 1, 1)?;
        let mut days = day(first)..day(first.checked_add_months(Months::new(1))?);
        match self {
            Self::Fixed(day) => Some((days.start + i64::from(day) - 1).min(days.end - 1)),
            Self::FirstBusinessDay => days.find(|&day| weekday(day) < 5),
            Self::LastBusinessDay => days.rfind(|&day| weekday(day) < 5),
            Self::Weekday { weekday: wanted, nth } => days.filter(|&day| weekday(day) == wanted).nth(nth),
            Self::LastWeekday(wanted) => days.rfind(|&day| weekday(day) == wanted),
        }
    }

    /// Returns the rule that fits the most days, and the number of days that it misses. If every rule misses more than
    /// a quarter of the days, it returns the last day's day of the month, and counts every day as missed.
    pub fn infer(days: &[i64]) -> (Self, usize) {
        let Some(&last) = days.last() else { return (Self::Fixed(1), 0) };
        let samples = [days[0], last, days[days.len() / 2]];
        let fixed_at = |day: i64| Self::Fixed(date(day).day());
        let latest_in_month = Self::Fixed(days.iter().map(|&day| date(day).day()).max().unwrap_or(1));
        let nth_weekday =
            |day: i64| Self::Weekday { weekday: weekday(day), nth: (date(day).day0() / 7).min(3) as usize };
        let rules = [Self::Fixed(31), latest_in_month, Self::FirstBusinessDay, Self::LastBusinessDay]
            .into_iter()
            .chain(samples.map(fixed_at))
            .chain(samples.map(|day| Self::LastWeekday(weekday(day))))
            .chain(samples.map(nth_weekday));
        let mut best = (fixed_at(last), days.len());
        for rule in rules {
            let n_missed = days.iter().filter(|&&day| rule.in_month(month(day)) != Some(day)).count();
            if n_missed < best.1 && 4 * n_missed <= days.len() {
                best = (rule, n_missed);
            }
            if n_missed == 0 {
                break;
            }
        }
        best
    }
}

//! Converts between times and positions on a calendar.
//!
//! A *time* is the integer in a date, timestamp or integer column, and a *tick* is its unit. A *position* counts a
//! calendar's units, such as business days or months, so that regular times have evenly spaced positions. A *day* is
//! counted from 1 January 1970.

use arrow_array::timezone::Tz;
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, Offset, TimeZone};

/// Sets of days of the week, with one bit for each day. The lowest bit is Monday.
pub(crate) const EVERY_DAY: u8 = 0x7f;
pub(crate) const BUSINESS_DAYS: u8 = 0x1f;
/// The weekday of 1 January 1970, a Thursday.
const EPOCH_WEEKDAY: i64 = 3;
/// The number of 1 January 1970 among the days of the common era.
const EPOCH_DAY_OF_ERA: i64 = 719_163;
/// Times must lie fewer than this many days from 1970, which is about 8,000 years.
const MAX_DAYS: i64 = 3_000_000;
/// The longest season that follows from a time step: the minutes in a week.
const MAX_SEASON_LENGTH: usize = 10_080;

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

/// What the positions of a calendar count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    /// Ticks of elapsed time.
    Ticks,
    /// Ticks of local time, which jumps when daylight saving starts or ends.
    LocalTicks,
    /// The days in this set of days of the week, such as [`BUSINESS_DAYS`].
    Days(u8),
    /// Weeks that are centred on this weekday, so that a row which a holiday has moved still falls in its week.
    Weeks(u8),
    Months,
}

/// The time step of a panel.
#[derive(Clone, Copy)]
pub(crate) struct Calendar {
    /// What the times mean, or `None` if they are plain integers.
    pub clock: Option<Clock>,
    pub unit: Unit,
    pub units_per_step: i64,
}

/// The time of day and the day of the month of a series' rows, which turn a position back into a time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Anchor {
    /// The ticks since local midnight.
    pub time_of_day: i64,
    pub day: MonthDay,
}

/// A rule that picks one day in each month.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum MonthDay {
    /// This day of the month, or the last day of a shorter month.
    Fixed(u32),
    #[default]
    FirstBusinessDay,
    LastBusinessDay,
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
    fn to_utc(self, local_ticks: i128) -> Option<i64> {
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

    /// Formats the local date, with the time of day unless that is midnight.
    fn format(&self, time: i64) -> String {
        let datetime = self.datetime(self.local_ticks(self.to_local(time)));
        datetime.unwrap_or_default().to_string().trim_end_matches(" 00:00:00").into()
    }
}

fn date(day: i64) -> NaiveDate {
    i32::try_from(day + EPOCH_DAY_OF_ERA).ok().and_then(NaiveDate::from_num_days_from_ce_opt).unwrap_or(NaiveDate::MAX)
}

/// Returns the day of the week, from 0 for Monday.
pub(crate) fn weekday(day: i64) -> u32 {
    (day + EPOCH_WEEKDAY).rem_euclid(7) as u32
}

/// Returns the month of a day, counted from January of the year 0.
pub(crate) fn month(day: i64) -> i64 {
    let date = date(day);
    12 * i64::from(date.year()) + i64::from(date.month0())
}

impl MonthDay {
    /// Returns the day that this rule picks in a [`month`].
    fn in_month(self, month: i64) -> Option<i64> {
        let first = NaiveDate::from_ymd_opt(month.div_euclid(12).try_into().ok()?, month.rem_euclid(12) as u32 + 1, 1)?;
        let [first, next] = [first, first.checked_add_months(Months::new(1))?]
            .map(|date| i64::from(date.num_days_from_ce()) - EPOCH_DAY_OF_ERA);
        match self {
            Self::Fixed(day) => Some((first + i64::from(day) - 1).min(next - 1)),
            Self::FirstBusinessDay => (first..next).find(|&day| weekday(day) < 5),
            Self::LastBusinessDay => (first..next).rfind(|&day| weekday(day) < 5),
        }
    }

    /// Returns the rule that fits the most days, and whether it fits them all. If every rule misses more than a quarter
    /// of the days, it returns the last day's day of the month.
    pub fn infer(days: &[i64]) -> (Self, bool) {
        let fixed_at = |day: Option<&i64>| Self::Fixed(day.map_or(1, |&day| date(day).day()));
        let latest_in_month = fixed_at(days.iter().max_by_key(|&&day| date(day).day()));
        let (first, last) = (fixed_at(days.first()), fixed_at(days.last()));
        let (mut best_rule, mut min_misses) = (last, days.len() / 4 + 1);
        for rule in [Self::Fixed(31), latest_in_month, Self::FirstBusinessDay, Self::LastBusinessDay, first, last] {
            let misses = days.iter().filter(|&&day| rule.in_month(month(day)) != Some(day)).count();
            if misses == 0 {
                return (rule, true);
            }
            if misses < min_misses {
                (best_rule, min_misses) = (rule, misses);
            }
        }
        (best_rule, false)
    }
}

/// The parts of a local time that are features. A part that is not in use is NaN.
pub(crate) struct CalendarFields {
    pub month: f64,
    pub day_of_year: f64,
    /// The day of the month.
    pub day: f64,
    weekday: f64,
    /// The hours since midnight, with their fraction.
    hour: f64,
}

impl CalendarFields {
    pub const NAMES: [&str; 5] = ["month", "day_of_year", "day", "weekday", "hour"];
    const MISSING: Self =
        Self { month: f64::NAN, day_of_year: f64::NAN, day: f64::NAN, weekday: f64::NAN, hour: f64::NAN };

    /// Returns the values in the order of [`Self::NAMES`].
    pub fn to_array(&self) -> [f64; 5] {
        [self.month, self.day_of_year, self.day, self.weekday, self.hour]
    }
}

impl Calendar {
    /// Returns the position of a time, or `None` if it falls on a day of the week that the calendar leaves out.
    pub fn position(&self, time: i64) -> Option<i128> {
        let Some(clock) = self.clock.filter(|_| self.unit != Unit::Ticks) else { return Some(time.into()) };
        let local = clock.to_local(time);
        let day = local.day;
        Some(match self.unit {
            Unit::Days(open_days) => {
                if open_days >> weekday(day) & 1 == 0 {
                    return None;
                }
                let week = (day + EPOCH_WEEKDAY).div_euclid(7);
                let earlier_in_week = (open_days & ((1 << weekday(day)) - 1)).count_ones();
                (week * i64::from(open_days.count_ones()) + i64::from(earlier_in_week)).into()
            }
            Unit::Weeks(usual_weekday) => (day + EPOCH_WEEKDAY - i64::from(usual_weekday) + 3).div_euclid(7).into(),
            Unit::Months => month(day).into(),
            Unit::Ticks | Unit::LocalTicks => clock.local_ticks(local),
        })
    }

    /// Returns the number of whole steps from one time to another, or `None` if either has no position.
    pub fn steps_between(&self, earlier: i64, later: i64) -> Option<i128> {
        Some((self.position(later)? - self.position(earlier)?) / i128::from(self.units_per_step))
    }

    /// Returns the time at a position, or `None` if that is out of range.
    pub fn time(&self, position: i128, anchor: Anchor) -> Option<i64> {
        let Some(clock) = self.clock.filter(|_| self.unit != Unit::Ticks) else { return position.try_into().ok() };
        let day = match self.unit {
            Unit::Days(open_days) => {
                let position = i64::try_from(position).ok()?;
                let days_per_week = i64::from(open_days.count_ones());
                let mut open_weekdays = (0..7).filter(|weekday| open_days >> weekday & 1 == 1);
                let weekday = open_weekdays.nth(position.rem_euclid(days_per_week) as usize)?;
                position.div_euclid(days_per_week).checked_mul(7)? + weekday - EPOCH_WEEKDAY
            }
            Unit::Weeks(usual_weekday) => i64::try_from(position * 7).ok()? + i64::from(usual_weekday) - EPOCH_WEEKDAY,
            Unit::Months => anchor.day.in_month(position.try_into().ok()?)?,
            Unit::Ticks | Unit::LocalTicks => return clock.to_utc(position),
        };
        clock.to_utc(clock.local_ticks(LocalTime { day, time_of_day: anchor.time_of_day }))
    }

    /// Returns the average length of a step in days, or `None` if the times are plain integers.
    pub fn days_per_step(&self) -> Option<f64> {
        let days_per_unit = match self.unit {
            Unit::Days(open_days) => 7.0 / f64::from(open_days.count_ones()),
            Unit::Weeks(_) => 7.0,
            Unit::Months => 365.25 / 12.0,
            Unit::Ticks | Unit::LocalTicks => 1.0 / self.clock?.ticks_per_day as f64,
        };
        Some(days_per_unit * self.units_per_step as f64)
    }

    pub fn is_finer_than_months(&self) -> bool {
        self.days_per_step().is_some_and(|days| days < 28.0)
    }

    /// Returns the usual season lengths of this time step, or `None` if the times are plain integers.
    ///
    /// Steps of weeks or months have a yearly season, and steps of days a weekly one. Shorter steps have a daily and a
    /// weekly season, or a minute and an hour if they are shorter than a minute. A season must be a whole number of
    /// steps.
    pub fn season_lengths(&self) -> Option<Vec<usize>> {
        let (day, step) = (self.clock?.ticks_per_day, self.units_per_step);
        let (hour, minute) = (day / 24, day / 1_440);
        let in_steps = |units: i64| (units % step == 0).then_some((units / step) as usize);
        let lengths = match self.unit {
            Unit::Months => vec![in_steps(12)],
            Unit::Weeks(_) => vec![in_steps(52)],
            Unit::Days(EVERY_DAY) if step % 7 == 0 => vec![in_steps(52 * 7)],
            Unit::Days(open_days) => vec![in_steps(open_days.count_ones().into())],
            _ if step == 7 * day => vec![Some(52)],
            _ if day / step > 1_440 => vec![in_steps(minute), in_steps(hour)],
            _ => vec![in_steps(day), in_steps(7 * day)],
        };
        Some(lengths.into_iter().flatten().filter(|length| (2..=MAX_SEASON_LENGTH).contains(length)).collect())
    }

    /// Splits a time into its fields. A field is NaN if the time step is too long for it to matter.
    pub fn fields(&self, time: Option<i64>) -> CalendarFields {
        let (Some(clock), Some(time), Some(days_per_step)) = (self.clock, time, self.days_per_step()) else {
            return CalendarFields::MISSING;
        };
        let if_step_below = |days: f64, value: f64| if days_per_step < days { value } else { f64::NAN };
        let LocalTime { day, time_of_day } = clock.to_local(time);
        let date = date(day);
        // The leap day is not counted, so that a holiday has the same number in every year.
        let day_of_year = date.ordinal() - u32::from(date.leap_year() && date.month() > 2);
        let seconds = i128::from(time_of_day) * 86_400 / i128::from(clock.ticks_per_day);
        CalendarFields {
            month: if_step_below(360.0, date.month().into()),
            day_of_year: if_step_below(28.0, day_of_year.into()),
            day: if_step_below(28.0, date.day().into()),
            weekday: if_step_below(7.0, weekday(day).into()),
            hour: if_step_below(1.0, seconds as f64 / 3_600.0),
        }
    }

    /// Formats a time for a message.
    pub fn format(&self, time: i64) -> String {
        self.clock.map_or_else(|| time.to_string(), |clock| clock.format(time))
    }
}

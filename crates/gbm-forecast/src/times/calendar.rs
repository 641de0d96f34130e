//! Converts between times and positions on a calendar.
//!
//! A *position* counts a calendar's units, such as business days or months, so that regular times have evenly spaced
//! positions.

use chrono::Datelike;

use super::clock::{Clock, LocalTime};
use super::days::{EPOCH_WEEKDAY, MonthDay, date, day_of_year, month, weekday};

/// Sets of days of the week, with one bit for each day. The lowest bit is Monday.
pub(crate) const EVERY_DAY: u8 = 0x7f;
pub(crate) const BUSINESS_DAYS: u8 = 0x1f;
/// The longest season that follows from a time step: the minutes in a week.
pub(crate) const MAX_SEASON_LENGTH: usize = 10_080;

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
struct Anchor {
    /// The ticks since local midnight.
    time_of_day: i64,
    day: MonthDay,
}

/// The parts of a local time that are features. A part that is not in use is NaN.
pub(crate) struct CalendarFields {
    pub month: f64,
    pub day_of_year: f64,
    /// The day of the month.
    pub day: f64,
    weekday: f64,
    /// The hours since midnight, with their fraction.
    pub hour: f64,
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

    /// Returns the number of the step that holds a time. All series count their steps from the same moment.
    pub fn step(&self, time: i64) -> Option<i64> {
        self.position(time)?.div_euclid(self.units_per_step.into()).try_into().ok()
    }

    /// Returns the time at a position, or `None` if that is out of range.
    fn time(&self, position: i128, anchor: Anchor) -> Option<i64> {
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

    /// Returns the number of steps in a day, or `None` unless that is a whole number.
    pub fn steps_per_day(&self) -> Option<usize> {
        let units_per_day = match self.unit {
            Unit::Days(EVERY_DAY) => 1,
            Unit::Ticks | Unit::LocalTicks => self.clock?.ticks_per_day,
            _ => return None,
        };
        (units_per_day % self.units_per_step == 0).then_some((units_per_day / self.units_per_step) as usize)
    }

    /// Returns whether the step is short enough to show the effect of a single day.
    pub fn has_events(&self) -> bool {
        self.days_per_step().is_some_and(|days| days <= 7.0)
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
    pub fn fields(&self, time: i64) -> CalendarFields {
        let (Some(clock), Some(days_per_step)) = (self.clock, self.days_per_step()) else {
            return CalendarFields::MISSING;
        };
        let if_step_below = |days: f64, value: f64| if days_per_step < days { value } else { f64::NAN };
        let LocalTime { day, time_of_day } = clock.to_local(time);
        let date = date(day);
        let seconds = i128::from(time_of_day) * 86_400 / i128::from(clock.ticks_per_day);
        CalendarFields {
            month: if_step_below(360.0, date.month().into()),
            day_of_year: if_step_below(28.0, day_of_year(date).into()),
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

/// The regular times of one series: a time for each step of the calendar.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub calendar: Calendar,
    /// The units from the start of a step to the series' time in it. It tells weekly Mondays from weekly Fridays.
    pub offset: i128,
    anchor: Anchor,
}

impl Grid {
    /// Fits a grid to the ascending times of a series, of which there is at least one.
    pub fn fit(calendar: Calendar, times: &[i64]) -> Self {
        const TIMES_FOR_ANCHOR: usize = 48;
        let offset = calendar.position(times[0]).unwrap_or(0).rem_euclid(calendar.units_per_step.into());
        let anchor = calendar.clock.map_or_else(Anchor::default, |clock| {
            let latest = times[times.len().saturating_sub(TIMES_FOR_ANCHOR)..].iter().map(|&time| clock.to_local(time));
            let (days, mut times_of_day): (Vec<i64>, Vec<i64>) = latest.map(|at| (at.day, at.time_of_day)).unzip();
            times_of_day.sort_unstable();
            Anchor { time_of_day: times_of_day[(times_of_day.len() - 1) / 2], day: MonthDay::infer(&days).0 }
        });
        Self { calendar, offset, anchor }
    }

    /// Returns the step of a time, or `None` if the time is not on the grid.
    pub fn step(&self, time: i64) -> Option<i64> {
        let position = i64::try_from(self.calendar.position(time)? - self.offset).ok()?;
        (position % self.calendar.units_per_step == 0).then_some(position / self.calendar.units_per_step)
    }

    /// Returns the time of a step, or `None` if that is out of range.
    pub fn time(&self, step: i64) -> Option<i64> {
        let Self { calendar, offset, anchor } = *self;
        let time = calendar.time(i128::from(step) * i128::from(calendar.units_per_step) + offset, anchor)?;
        calendar.clock.is_none_or(|clock| clock.is_in_range(time)).then_some(time)
    }

    /// Returns the local time of a step, or `None` if it is out of range or the times are integers.
    pub fn local_time(&self, step: i64) -> Option<LocalTime> {
        Some(self.calendar.clock?.to_local(self.time(step)?))
    }
}

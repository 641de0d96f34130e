//! The steps of a series: which position each time has, and which time lies at each position.

use arrow_array::timezone::Tz;
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, Offset, TimeZone};

/// Weekdays as bits, from Monday.
pub(crate) const EVERY_DAY: u8 = 0x7f;
pub(crate) const WEEKDAYS: u8 = 0x1f;
/// The days from the Monday before 1970 to its start, and those from the start of the era.
const FIRST_WEEKDAY: i64 = 3;
const EPOCH_DAY: i64 = 719_163;

/// What the integers of a column of dates or timestamps mean.
#[derive(Clone, Copy)]
pub struct Clock {
    pub ticks_per_day: i64,
    pub zone: Option<Tz>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// The column's own, as time passes.
    Ticks,
    /// The same, as the clock on the wall shows them.
    WallTicks,
    /// Those of these days of the week.
    Days(u8),
    /// Each reaches three days to either side of this day of the week, for which a holiday may have stood in.
    Weeks(u8),
    Months,
}

#[derive(Clone, Copy)]
pub struct Calendar {
    /// `None` for plain integers.
    pub clock: Option<Clock>,
    pub unit: Unit,
    /// The units in a step.
    pub count: i64,
}

/// Where a series lies within each day and each month.
#[derive(Clone, Copy, Default)]
pub struct Anchor {
    pub time_of_day: i64,
    pub day: MonthDay,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MonthDay {
    /// This day, or the last of a shorter month.
    Fixed(u32),
    #[default]
    FirstWeekday,
    LastWeekday,
}

impl Clock {
    /// The day that a wall clock shows, from 1970, and the ticks since its midnight.
    pub(crate) fn local(&self, time: i64) -> (i64, i64) {
        let moment = |zone: Tz| Some(zone.offset_from_utc_datetime(&self.moment(time.into())?).fix().local_minus_utc());
        let local = i128::from(time) + self.ticks(self.zone.and_then(moment).unwrap_or(0));
        let day = i128::from(self.ticks_per_day);
        (local.div_euclid(day) as i64, local.rem_euclid(day) as i64)
    }

    /// A time that the clocks skip moves on by as much, and one that they repeat is the first.
    fn absolute(&self, local: i128) -> Option<i64> {
        let Some(zone) = self.zone else { return local.try_into().ok() };
        let offset = |local| zone.offset_from_local_datetime(&self.moment(local)?).earliest();
        let offset = offset(local).or_else(|| offset(local - i128::from(self.ticks_per_day)))?;
        (local - self.ticks(offset.fix().local_minus_utc())).try_into().ok()
    }

    fn ticks(&self, seconds: i32) -> i128 {
        i128::from(seconds) * i128::from(self.ticks_per_day / 86_400)
    }

    fn moment(&self, ticks: i128) -> Option<NaiveDateTime> {
        let seconds = (ticks * 86_400).div_euclid(self.ticks_per_day.into());
        Some(DateTime::from_timestamp(seconds.try_into().ok()?, 0)?.naive_utc())
    }

    /// Whether it lies in the years that a calendar is kept for.
    pub fn knows(&self, time: i64) -> bool {
        (time / self.ticks_per_day).abs() < 3_000_000
    }

    /// As a wall clock shows it.
    pub fn text(&self, time: i64) -> String {
        let (day, ticks) = self.local(time);
        let moment = self.moment(i128::from(day) * i128::from(self.ticks_per_day) + i128::from(ticks));
        moment.unwrap_or_default().to_string().trim_end_matches(" 00:00:00").into()
    }
}

pub fn date(day: i64) -> NaiveDate {
    i32::try_from(day + EPOCH_DAY).ok().and_then(NaiveDate::from_num_days_from_ce_opt).unwrap_or(NaiveDate::MAX)
}

/// From 0 for Monday.
pub(crate) fn weekday(day: i64) -> u32 {
    (day + FIRST_WEEKDAY).rem_euclid(7) as u32
}

pub(crate) fn month(day: i64) -> i64 {
    let date = date(day);
    12 * i64::from(date.year()) + i64::from(date.month0())
}

impl MonthDay {
    /// The day, from 1970, in a [`month`].
    pub(crate) fn in_month(self, month: i64) -> Option<i64> {
        let first = NaiveDate::from_ymd_opt(month.div_euclid(12).try_into().ok()?, month.rem_euclid(12) as u32 + 1, 1)?;
        let [first, next] =
            [first, first.checked_add_months(Months::new(1))?].map(|own| i64::from(own.num_days_from_ce()) - EPOCH_DAY);
        match self {
            Self::Fixed(day) => Some((first + i64::from(day) - 1).min(next - 1)),
            Self::FirstWeekday => (first..next).find(|&day| weekday(day) < 5),
            Self::LastWeekday => (first..next).rfind(|&day| weekday(day) < 5),
        }
    }

    /// The rule that most of some days follow, and whether all do. With no such rule it is the last one's own day.
    pub fn of(days: &[i64]) -> (Self, bool) {
        let of_month = |day: Option<&i64>| Self::Fixed(day.map_or(1, |&day| date(day).day()));
        let latest = of_month(days.iter().max_by_key(|&&day| date(day).day()));
        let misses = |rule: Self| days.iter().filter(|&&day| rule.in_month(month(day)) != Some(day)).count();
        let rules = [Self::Fixed(31), latest, Self::FirstWeekday, Self::LastWeekday];
        let mut best = (of_month(days.last()), days.len() / 4 + 1);
        for rule in rules.into_iter().chain([of_month(days.first()), best.0]) {
            match misses(rule) {
                0 => return (rule, true),
                missed if missed < best.1 => best = (rule, missed),
                _ => {}
            }
        }
        (best.0, false)
    }
}

/// What the calendar says of one time.
pub(crate) const FIELDS: [&str; 5] = ["month", "day_of_year", "day", "weekday", "hour"];

impl Calendar {
    /// In units. `None` for a day that is left out.
    pub fn position(&self, time: i64) -> Option<i128> {
        let (Some(clock), false) = (self.clock, self.unit == Unit::Ticks) else { return Some(time.into()) };
        let (day, ticks) = clock.local(time);
        Some(match self.unit {
            Unit::Days(open) => {
                let before = (open & ((1 << weekday(day)) - 1)).count_ones();
                let weeks = (open >> weekday(day) & 1 == 1).then(|| (day + FIRST_WEEKDAY).div_euclid(7))?;
                (weeks * i64::from(open.count_ones()) + i64::from(before)).into()
            }
            Unit::Weeks(usual) => (day + FIRST_WEEKDAY - i64::from(usual) + 3).div_euclid(7).into(),
            Unit::Months => month(day).into(),
            _ => i128::from(day) * i128::from(clock.ticks_per_day) + i128::from(ticks),
        })
    }

    /// `None` past the range of times.
    pub fn time(&self, position: i128, anchor: Anchor) -> Option<i64> {
        let (Some(clock), false) = (self.clock, self.unit == Unit::Ticks) else { return position.try_into().ok() };
        let day = match self.unit {
            Unit::Days(open) => {
                let (position, count) = (i64::try_from(position).ok()?, i64::from(open.count_ones()));
                let weekday = (0..7).filter(|day| open >> day & 1 == 1).nth(position.rem_euclid(count) as usize)?;
                position.div_euclid(count).checked_mul(7)? + weekday - FIRST_WEEKDAY
            }
            Unit::Weeks(usual) => i64::try_from(position * 7).ok()? + i64::from(usual) - FIRST_WEEKDAY,
            Unit::Months => anchor.day.in_month(position.try_into().ok()?)?,
            _ => return clock.absolute(position),
        };
        clock.absolute(i128::from(day) * i128::from(clock.ticks_per_day) + i128::from(anchor.time_of_day))
    }

    /// The length of a step, roughly. `None` for plain integers.
    pub(crate) fn days(&self) -> Option<f64> {
        let unit = match self.unit {
            Unit::Days(open) => 7.0 / f64::from(open.count_ones()),
            Unit::Weeks(_) => 7.0,
            Unit::Months => 365.25 / 12.0,
            _ => 1.0 / self.clock?.ticks_per_day as f64,
        };
        Some(unit * self.count as f64)
    }

    /// The steps in a day and a week, or else in a year. `None` for plain integers.
    pub fn seasons(&self) -> Option<Vec<usize>> {
        let (day, count) = (self.clock?.ticks_per_day, self.count);
        let whole = |units: i64| (units % count == 0).then_some((units / count) as usize);
        let seasons = match self.unit {
            Unit::Months => vec![whole(12)],
            Unit::Weeks(_) => vec![whole(52)],
            Unit::Days(EVERY_DAY) if count % 7 == 0 => vec![whole(364)],
            Unit::Days(open) => vec![whole(open.count_ones().into())],
            _ if count == 7 * day => vec![Some(52)],
            _ if day / count > 1_440 => vec![whole(day / 1_440), whole(day / 24)],
            _ => vec![whole(day), whole(7 * day)],
        };
        Some(seasons.into_iter().flatten().filter(|season| (2..=10_080).contains(season)).collect())
    }

    /// The values of [`FIELDS`]. Those that are finer than a step are NaN.
    pub fn fields(&self, time: Option<i64>) -> [f64; 5] {
        let (Some(clock), Some(time), Some(days)) = (self.clock, time, self.days()) else { return [f64::NAN; 5] };
        let ((day, ticks), below) =
            (clock.local(time), |most: f64, value: f64| if days < most { value } else { f64::NAN });
        let date = date(day);
        // Holidays keep their dates in a leap year.
        let day_of_year = date.ordinal() - u32::from(date.leap_year() && date.month() > 2);
        [
            below(360.0, date.month().into()),
            below(28.0, day_of_year.into()),
            below(28.0, date.day().into()),
            below(7.0, weekday(day).into()),
            below(1.0, (i128::from(ticks) * 86_400 / i128::from(clock.ticks_per_day)) as f64 / 3_600.0),
        ]
    }

    pub fn text(&self, time: i64) -> String {
        self.clock.map_or_else(|| time.to_string(), |clock| clock.text(time))
    }
}

//! Finds the time step of a panel: from the option `every`, or else from the gaps between the times.
//!
//! The times of each series are distinct and in ascending order.

use std::collections::BTreeMap;

use gbm_base::data::{DurationUnit, parse_duration};
use gbm_base::error::shorten;
use gbm_base::{Result, ensure, error};

use super::calendar::{BUSINESS_DAYS, Calendar, EVERY_DAY, Unit};
use super::clock::{Clock, LocalTime, NANOSECONDS_PER_DAY};
use super::days::{MonthDay, month, weekday};

/// Monthly times lie at least this many days apart.
const MIN_MONTHLY_GAP_DAYS: i64 = 25;

/// Parses the option `every`. In a time zone, a step of hours or less counts local time if the times are not a whole
/// number of steps apart in elapsed time.
pub(crate) fn parse(text: &str, clock: Option<Clock>, times_by_series: &[&[i64]]) -> Result<Calendar> {
    let calendar = parse_step(text, clock)?;
    let is_uneven = |pair: &[i64]| !pair[1].abs_diff(pair[0]).is_multiple_of(calendar.units_per_step as u64);
    let follows_local_time = calendar.unit == Unit::Ticks
        && clock.is_some_and(|clock| clock.zone.is_some())
        && consecutive_pairs(times_by_series).any(is_uneven);
    Ok(if follows_local_time { Calendar { unit: Unit::LocalTicks, ..calendar } } else { calendar })
}

/// Parses the option `every`, and checks that its unit suits the times.
fn parse_step(text: &str, clock: Option<Clock>) -> Result<Calendar> {
    let shown = shorten(text);
    let unreadable = || {
        error!(
            Option,
            "option 'every' must be a count and a unit, such as '15m', '1h', '1d', '1bd' for business days, '1w', '1mo', \
             '1q' or '1y', but it is '{shown}'."
        )
    };
    let (step_size, unit) = parse_duration(text).filter(|&(size, _)| size > 0).ok_or_else(unreadable)?;
    let Some(Clock { ticks_per_day, .. }) = clock else {
        ensure!(
            unit == DurationUnit::Steps,
            Option,
            "the times are integers, so option 'every' must be one too, but it is '{shown}'."
        );
        return Ok(Calendar { clock, unit: Unit::Ticks, units_per_step: step_size as i64 });
    };
    let unit = match unit {
        DurationUnit::Months => Unit::Months,
        DurationUnit::Days => Unit::Days(EVERY_DAY),
        DurationUnit::BusinessDays => Unit::Days(BUSINESS_DAYS),
        DurationUnit::Nanoseconds => Unit::Ticks,
        DurationUnit::Steps => return Err(unreadable()),
    };
    let unit_size = if unit == Unit::Ticks { NANOSECONDS_PER_DAY / i128::from(ticks_per_day) } else { 1 };
    ensure!(step_size % unit_size == 0, Option, "option 'every' is '{shown}', which is finer than the times can show.");
    Ok(Calendar { clock, unit, units_per_step: (step_size / unit_size).try_into().map_err(|_| unreadable())? })
}

/// Infers the longest step that reaches every time.
pub(crate) fn infer(times_by_series: &[&[i64]], clock: Option<Clock>) -> Calendar {
    let calendar = |unit, units: i128| Calendar { clock, unit, units_per_step: units.clamp(1, i64::MAX.into()) as i64 };
    let tick_gcd = times_by_series.iter().fold(0, |gcd, times| gcd_of_gaps(gcd, times.iter().map(|&time| time.into())));
    let Some(clock) = clock else { return calendar(Unit::Ticks, tick_gcd) };
    let mut gaps = Gaps::default();
    for times in times_by_series {
        gaps.add(&times.iter().map(|&time| clock.to_local(time)).collect::<Vec<_>>(), clock);
    }

    // The step is in ticks if it is less than a day, or if it is whole days of elapsed time but not of local time.
    let day = i128::from(clock.ticks_per_day);
    let ignores_daylight_saving = tick_gcd > 0 && tick_gcd % day == 0 && gaps.local_tick_gcd % day != 0;
    if gaps.has_partial_days || ignores_daylight_saving {
        let follows_local_time = gaps.local_tick_gcd > tick_gcd && !gaps.repeats_local_time;
        return match follows_local_time {
            true => calendar(Unit::LocalTicks, gaps.local_tick_gcd),
            false => calendar(Unit::Ticks, tick_gcd),
        };
    }
    if gaps.is_monthly() {
        return calendar(Unit::Months, gaps.month_gcd);
    }

    // Times are weekly with exceptions, such as holidays, if four in five fall on the same day of the week.
    let usual_weekday = (0..7).max_by_key(|&weekday| gaps.rows_by_weekday[weekday]).unwrap_or(0);
    let is_mostly_weekly = gaps.min_days >= Some(4) && 5 * gaps.rows_by_weekday[usual_weekday] >= 4 * gaps.n_rows;
    if is_mostly_weekly && gaps.day_gcd % 7 != 0 {
        let weekly = calendar(Unit::Weeks(usual_weekday as u8), 1);
        let week_gcd = times_by_series
            .iter()
            .fold(0, |gcd, times| gcd_of_gaps(gcd, times.iter().filter_map(|&time| weekly.position(time))));
        return calendar(weekly.unit, week_gcd);
    }
    calendar(Unit::Days(EVERY_DAY), gaps.day_gcd)
}

/// Fails if integer times look like codes for dates, such as 202412 or 20240131, whose gaps are not what they seem.
/// That matters only if the codes roll over: within the times, or by `last_forecast`.
pub(crate) fn check_not_dates(times_by_series: &[&[i64]], last_forecast: Option<i64>) -> Result<()> {
    let is_year = |year: i64| (1900..2100).contains(&year);
    let is_month = |time: i64| is_year(time / 100) && (1..=12).contains(&(time % 100));
    // Each kind of code has a test, and the divisor that removes its last part. They are months, weeks, quarters and
    // days.
    let codes: [(&dyn Fn(i64) -> bool, i64); 4] = [
        (&is_month, 100),
        (&|time| is_year(time / 100) && (1..=53).contains(&(time % 100)), 100),
        (&|time| is_year(time / 10) && (1..=4).contains(&(time % 10)), 10),
        (&|time| is_month(time / 100) && (1..=31).contains(&(time % 100)), 100),
    ];
    let times = || times_by_series.iter().flat_map(|times| times.iter().copied());
    let Some((is_code, divisor)) = codes.into_iter().find(|(is_code, _)| times().all(is_code)) else { return Ok(()) };
    let advice = "Make dates of them, or give the option 'every'.";
    let rolls_over = |pair: &&[i64]| pair[0] / divisor != pair[1] / divisor && pair[0] % divisor != pair[1] % divisor;
    if let Some(&[earlier, later]) = consecutive_pairs(times_by_series).find(rolls_over) {
        return Err(error!(Data, "the times are integers, but {earlier} and {later} look like dates. {advice}"));
    }
    match times().max().zip(last_forecast) {
        Some((last, next)) if !is_code(next) => Err(error!(
            Data,
            "the times are integers that look like dates, such as {last}, but the forecast would reach {next}. {advice}"
        )),
        _ => Ok(()),
    }
}

fn consecutive_pairs<'a>(times_by_series: &[&'a [i64]]) -> impl Iterator<Item = &'a [i64]> {
    times_by_series.iter().flat_map(|times| times.windows(2))
}

/// Returns the greatest common divisor of `gcd` and the gaps between consecutive numbers. Start from a `gcd` of 0.
fn gcd_of_gaps(mut gcd: i128, numbers: impl Iterator<Item = i128>) -> i128 {
    let mut previous = None;
    for number in numbers {
        let gap = previous.replace(number).map_or(0, |previous| number - previous);
        // Nearly every gap of a regular series equals the divisor, and comparing costs far less than computing it.
        if gap != gcd {
            gcd = num_integer::gcd(gcd, gap);
        }
    }
    gcd
}

/// A summary of the gaps between consecutive local times, over all the series.
#[derive(Default)]
struct Gaps {
    /// The greatest common divisors of the gaps, in ticks of local time, in days and in months.
    local_tick_gcd: i128,
    day_gcd: i128,
    month_gcd: i128,
    /// The shortest gap in days, or `None` if no series has two times.
    min_days: Option<i64>,
    n_rows: usize,
    rows_by_weekday: [usize; 7],
    /// Whether some gap is not a whole number of days, even allowing an hour for daylight saving.
    has_partial_days: bool,
    /// Whether local time ever repeats or goes back, as it does when daylight saving ends.
    repeats_local_time: bool,
    has_two_in_a_month: bool,
    /// The number of gaps of each length in months.
    gaps_by_months: BTreeMap<i64, usize>,
    /// The number of times that miss the [`MonthDay`] rule of their series.
    n_moved: usize,
    /// Whether the rule of some series picks a day of the week, such as the first Monday.
    has_weekday_rule: bool,
    /// Whether the rule of some series is other than the first day of the month.
    has_days_other_than_first: bool,
}

impl Gaps {
    /// Adds the times of one series.
    fn add(&mut self, times: &[LocalTime], clock: Clock) {
        let days: Vec<i64> = times.iter().map(|time| time.day).collect();
        for pair in times.windows(2) {
            let (earlier, later) = (pair[0], pair[1]);
            let gap_days = later.day - earlier.day;
            let shift = i128::from(later.time_of_day - earlier.time_of_day);
            self.min_days = Some(self.min_days.map_or(gap_days, |min| min.min(gap_days)));
            self.has_partial_days |= gap_days < 1 || 24 * shift.abs() > i128::from(clock.ticks_per_day);
            self.repeats_local_time |= later <= earlier;
        }
        self.local_tick_gcd = gcd_of_gaps(self.local_tick_gcd, times.iter().map(|&time| clock.local_ticks(time)));
        self.day_gcd = gcd_of_gaps(self.day_gcd, days.iter().map(|&day| day.into()));
        days.iter().for_each(|&day| self.rows_by_weekday[weekday(day) as usize] += 1);
        self.n_rows += days.len();

        let may_be_monthly = self.min_days.is_none_or(|min| min >= MIN_MONTHLY_GAP_DAYS);
        if may_be_monthly {
            let months: Vec<i64> = days.iter().map(|&day| month(day)).collect();
            let (rule, n_moved) = MonthDay::infer(&days);
            self.month_gcd = gcd_of_gaps(self.month_gcd, months.iter().map(|&month| month.into()));
            self.has_two_in_a_month |= months.windows(2).any(|pair| pair[0] == pair[1]);
            months.windows(2).for_each(|pair| *self.gaps_by_months.entry(pair[1] - pair[0]).or_default() += 1);
            self.n_moved += n_moved;
            self.has_weekday_rule |= matches!(rule, MonthDay::Weekday { .. } | MonthDay::LastWeekday(_));
            self.has_days_other_than_first |= rule != MonthDay::Fixed(1);
        }
    }

    /// Returns whether the step is a number of months. Without any gap, it is if all the times are the first of a
    /// month.
    fn is_monthly(&self) -> bool {
        let Some(min_days) = self.min_days else { return !self.has_days_other_than_first };
        if min_days < MIN_MONTHLY_GAP_DAYS || self.has_two_in_a_month {
            return false;
        }
        if self.n_moved == 0 && !self.has_weekday_rule {
            return true;
        }
        // Steps of 28, 30 or 90 days drift through the month, and fiscal periods are whole weeks that follow no rule.
        if self.day_gcd >= MIN_MONTHLY_GAP_DAYS.into() || (self.day_gcd % 7 == 0 && self.n_moved > 0) {
            return false;
        }
        let n_single_steps = self.gaps_by_months.get(&(self.month_gcd as i64)).copied().unwrap_or(0);
        4 * self.n_moved <= self.n_rows || 4 * n_single_steps >= 3 * self.gaps_by_months.values().sum::<usize>()
    }
}

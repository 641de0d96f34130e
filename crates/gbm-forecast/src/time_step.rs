//! Finds the time step of a panel: from the option `every`, or else from the gaps between the times.
//!
//! The times of each series are distinct and in ascending order.

use gbm_base::data::{DurationUnit, parse_duration};
use gbm_base::error::shorten;
use gbm_base::{Result, ensure, error};

use crate::calendar::{BUSINESS_DAYS, Calendar, Clock, EVERY_DAY, LocalTime, MonthDay, Unit, month, weekday};

/// The nanoseconds in a day.
const DAY: i128 = 86_400_000_000_000;
/// The times are irregular if they have at least this many gaps, and none is shorter than [`LONG_GAP_STEPS`].
const MIN_GAPS_TO_CHECK: usize = 12;
const LONG_GAP_STEPS: i128 = 5;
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
    let unit_size = if unit == Unit::Ticks { DAY / i128::from(ticks_per_day) } else { 1 };
    ensure!(step_size % unit_size == 0, Option, "option 'every' is '{shown}', which is finer than the times can show.");
    Ok(Calendar { clock, unit, units_per_step: (step_size / unit_size).try_into().map_err(|_| unreadable())? })
}

/// Infers the longest step that reaches every time. It fails if that step cannot be the one that the user means.
pub(crate) fn infer(times_by_series: &[&[i64]], clock: Option<Clock>) -> Result<Calendar> {
    let calendar = longest_step(times_by_series, clock);
    if clock.is_none() {
        check_not_dates(times_by_series)?;
    }
    let pairs = || consecutive_pairs(times_by_series);
    let has_few_gaps = pairs().nth(MIN_GAPS_TO_CHECK - 1).is_none();
    ensure!(
        has_few_gaps || pairs().any(|pair| calendar.steps_between(pair[0], pair[1]) < Some(LONG_GAP_STEPS)),
        Data,
        "the times have no regular step. Truncate them to one, such as a week or a month, or give the option 'every'."
    );
    Ok(calendar)
}

fn longest_step(times_by_series: &[&[i64]], clock: Option<Clock>) -> Calendar {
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
    calendar(Unit::Days(gaps.open_days()), gaps.day_gcd)
}

/// Fails if integer times look like months or dates, such as 202401 or 20240131, whose gaps are not what they seem.
fn check_not_dates(times_by_series: &[&[i64]]) -> Result<()> {
    let times = || times_by_series.iter().flat_map(|times| times.iter().copied());
    let is_month = |time: i64| (190_001..210_000).contains(&time) && (1..=12).contains(&(time % 100));
    let is_date = |time: i64| is_month(time / 100) && (1..=31).contains(&(time % 100));
    let rolls_over = |pair: &&[i64]| pair[0] / 100 != pair[1] / 100 && pair[0] % 100 != pair[1] % 100;
    if let Some(pair) = consecutive_pairs(times_by_series).find(rolls_over) {
        ensure!(
            !times().all(is_month) && !times().all(is_date),
            Data,
            "the times are integers, but {} and {} look like dates. Make dates of them, or give the option 'every'.",
            pair[0],
            pair[1]
        );
    }
    Ok(())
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
    /// The most days from the first time of a series to its last.
    max_span_days: i64,
    n_rows: usize,
    rows_by_weekday: [usize; 7],
    /// Whether some gap is not a whole number of days, even allowing an hour for daylight saving.
    has_partial_days: bool,
    /// Whether local time ever repeats or goes back, as it does when daylight saving ends.
    repeats_local_time: bool,
    has_two_in_a_month: bool,
    /// Whether some series follows no [`MonthDay`] rule exactly.
    has_irregular_month_days: bool,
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
        let span_days = days.last().zip(days.first()).map_or(0, |(last, first)| last - first);
        self.max_span_days = self.max_span_days.max(span_days);
        days.iter().for_each(|&day| self.rows_by_weekday[weekday(day) as usize] += 1);
        self.n_rows += days.len();

        let may_be_monthly = self.min_days.is_none_or(|min| min >= MIN_MONTHLY_GAP_DAYS);
        if may_be_monthly {
            let months: Vec<i64> = days.iter().map(|&day| month(day)).collect();
            let (rule, fits_every_day) = MonthDay::infer(&days);
            self.month_gcd = gcd_of_gaps(self.month_gcd, months.iter().map(|&month| month.into()));
            self.has_two_in_a_month |= months.windows(2).any(|pair| pair[0] == pair[1]);
            self.has_irregular_month_days |= !fits_every_day;
            self.has_days_other_than_first |= rule != MonthDay::Fixed(1);
        }
    }

    /// Returns whether the step is a number of months. Without any gap, it is if all the times are the first of a
    /// month.
    fn is_monthly(&self) -> bool {
        let Some(min_days) = self.min_days else { return !self.has_days_other_than_first };
        let is_in_weeks = self.has_irregular_month_days && self.day_gcd % 7 == 0;
        min_days >= MIN_MONTHLY_GAP_DAYS && !self.has_two_in_a_month && !is_in_weeks
    }

    /// Returns the days of the week that count as steps. It takes one weekend to show that daily times keep to business
    /// days, and some weeks to show that they skip any other day.
    fn open_days(&self) -> u8 {
        let observed = (0..7).fold(0, |set, weekday| set | u8::from(self.rows_by_weekday[weekday] > 0) << weekday);
        let is_daily = self.day_gcd == 1 && self.min_days == Some(1);
        let skips_weekends = observed == BUSINESS_DAYS && self.max_span_days >= 7;
        let has_enough_weeks = self.max_span_days >= 28 && self.n_rows >= 8 * observed.count_ones() as usize;
        if is_daily && (skips_weekends || has_enough_weeks) { observed } else { EVERY_DAY }
    }
}

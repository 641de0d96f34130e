//! Finds the step of some series: from the option `every`, or else from the gaps between their times.

use gbm_base::error::shortened;
use gbm_base::{Result, ensure, error};

use crate::calendar::{Calendar, Clock, EVERY_DAY, MonthDay, Unit, WEEKDAYS, month, weekday};

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
/// Among this many gaps between regular times, some would be a few steps at most.
const MIN_GAPS: usize = 12;

/// `text` is a count and a unit, as in Polars' durations, or in words.
pub fn given(text: &str, clock: Option<Clock>) -> Result<Calendar> {
    let shown = shortened(text);
    let unreadable = || {
        error!(
            Option,
            "option 'every' must be a count and a unit, such as '15m', '1h', '1d', '1bd' for business days, '1w', '1mo', \
             '1q' or '1y', but it is '{shown}'."
        )
    };
    let (digits, word) = text.split_at(text.find(|own: char| !own.is_ascii_digit()).unwrap_or(text.len()));
    let count: i64 = if digits.is_empty() { 1 } else { digits.parse().map_err(|_| unreadable())? };
    let (word, count) = (word.trim(), Some(count).filter(|count| (1..1 << 48).contains(count)).ok_or_else(unreadable)?);
    let Some(own) = clock else {
        ensure!(
            ["", "i"].contains(&word) && !text.is_empty(),
            Option,
            "the times are integers, so option 'every' must be one too, but it is '{shown}'."
        );
        return Ok(Calendar { clock, unit: Unit::Ticks, count });
    };
    let (unit, size) = match word.strip_suffix('s').filter(|_| word.len() > 3).unwrap_or(word) {
        "y" | "year" => (Unit::Months, 12),
        "q" | "quarter" => (Unit::Months, 3),
        "mo" | "month" => (Unit::Months, 1),
        "w" | "week" => (Unit::Days(EVERY_DAY), 7),
        "d" | "day" => (Unit::Days(EVERY_DAY), 1),
        "bd" | "business day" => (Unit::Days(WEEKDAYS), 1),
        "h" | "hour" => (Unit::Ticks, 3_600 * SECOND),
        "m" | "minute" => (Unit::Ticks, 60 * SECOND),
        "s" | "second" => (Unit::Ticks, SECOND),
        "ms" => (Unit::Ticks, 1_000_000),
        "us" => (Unit::Ticks, 1_000),
        "ns" => (Unit::Ticks, 1),
        _ => return Err(unreadable()),
    };
    let (size, tick) =
        (size * i128::from(count), if unit == Unit::Ticks { DAY / i128::from(own.ticks_per_day) } else { 1 });
    ensure!(size % tick == 0, Option, "option 'every' is '{shown}', which is finer than the times can show.");
    Ok(Calendar { clock, unit, count: (size / tick).try_into().map_err(|_| unreadable())? })
}

/// Each series' times ascend. The step is the longest that reaches them all.
pub fn found(series: &[&[i64]], clock: Option<Clock>) -> Calendar {
    let calendar = |unit, count: i128| Calendar { clock, unit, count: count.clamp(1, i64::MAX.into()) as i64 };
    let ticks = series.iter().fold(0, |all, times| divisor(all, times.iter().map(|&time| time.into())));
    let Some(clock) = clock else { return calendar(Unit::Ticks, ticks) };
    let (day, mut gaps) = (i128::from(clock.ticks_per_day), Gaps::default());
    series.iter().for_each(|times| gaps.add(&times.iter().map(|&time| clock.local(time)).collect::<Vec<_>>(), day));
    let is_steady = ticks > 0 && ticks % day == 0 && gaps.wall % day != 0;
    if gaps.is_within_a_day || is_steady {
        let follows_wall = gaps.wall > ticks && !gaps.repeats;
        return if follows_wall { calendar(Unit::WallTicks, gaps.wall) } else { calendar(Unit::Ticks, ticks) };
    }
    let is_monthly = match gaps.shortest {
        None => !gaps.has_other_than_first,
        Some(shortest) => shortest >= 25 && !gaps.shares_a_month && (!gaps.has_loose_days || gaps.days % 7 != 0),
    };
    let usual = (0..7).max_by_key(|&day| gaps.on_weekday[day]).unwrap_or(0);
    let is_mostly_weekly = gaps.shortest >= Some(4) && 5 * gaps.on_weekday[usual] >= 4 * gaps.rows;
    if is_mostly_weekly && !is_monthly && gaps.days % 7 != 0 {
        let weeks = calendar(Unit::Weeks(usual as u8), 1);
        let positions = |times: &&[i64]| Vec::from_iter(times.iter().filter_map(|&time| weeks.position(time)));
        return calendar(weeks.unit, series.iter().fold(0, |all, times| divisor(all, positions(times).into_iter())));
    }
    // Some weeks must show that a day is left out, or one weekend that both its days are.
    let open = match (0..7).fold(0, |seen, day| seen | u8::from(gaps.on_weekday[day] > 0) << day) {
        seen if gaps.days != 1 || gaps.shortest != Some(1) => seen | EVERY_DAY,
        seen if seen == WEEKDAYS && gaps.longest_span >= 7 => WEEKDAYS,
        seen if gaps.longest_span >= 28 && gaps.rows >= 8 * seen.count_ones() as usize => seen,
        _ => EVERY_DAY,
    };
    if is_monthly { calendar(Unit::Months, gaps.months) } else { calendar(Unit::Days(open), gaps.days) }
}

/// Refuses a step that was [`found`] but cannot be the one that is meant.
pub fn check(series: &[&[i64]], calendar: &Calendar) -> Result<()> {
    let times = || series.iter().flat_map(|times| times.iter().copied());
    let pairs = || series.iter().flat_map(|times| times.windows(2));
    if calendar.clock.is_none() {
        let is_month = |time: i64| (190_001..210_000).contains(&time) && (1..=12).contains(&(time % 100));
        let is_day = |time: i64| is_month(time / 100) && (1..=31).contains(&(time % 100));
        if let Some(pair) = pairs().find(|pair| pair[0] / 100 != pair[1] / 100 && pair[0] % 100 != pair[1] % 100) {
            ensure!(
                !times().all(is_month) && !times().all(is_day),
                Data,
                "the times are integers, but {} and {} look like dates. Make dates of them, or give the option 'every'.",
                pair[0],
                pair[1]
            );
        }
    }
    let steps =
        |pair: &[i64]| Some((calendar.position(pair[1])? - calendar.position(pair[0])?) / i128::from(calendar.count));
    ensure!(
        pairs().nth(MIN_GAPS - 1).is_none() || pairs().any(|pair| steps(pair) < Some(5)),
        Data,
        "the times have no regular step. Truncate them to one, such as a week or a month, or give the option 'every'."
    );
    Ok(())
}

/// The greatest common divisor of a number and the gaps between some others.
fn divisor(mut all: i128, numbers: impl Iterator<Item = i128>) -> i128 {
    let mut last = None;
    for number in numbers {
        let mut gap = last.replace(number).map_or(0, |last| (number - last).abs());
        while gap != 0 && gap != all {
            (all, gap) = (gap, all % gap);
        }
    }
    all
}

/// What lies between the times of each series, on the wall's clock and calendar.
#[derive(Default)]
struct Gaps {
    /// The divisors in ticks, days and months.
    wall: i128,
    days: i128,
    months: i128,
    /// In days.
    shortest: Option<i64>,
    longest_span: i64,
    rows: usize,
    /// The rows on each day of the week.
    on_weekday: [usize; 7],
    /// Whether some gap is not whole days, even with an hour's change of the clocks.
    is_within_a_day: bool,
    repeats: bool,
    shares_a_month: bool,
    /// Whether a series keeps to no day of the month.
    has_loose_days: bool,
    has_other_than_first: bool,
}

impl Gaps {
    fn add(&mut self, times: &[(i64, i64)], day: i128) {
        let days: Vec<i64> = times.iter().map(|time| time.0).collect();
        for pair in times.windows(2) {
            let (gap, shift) = (pair[1].0 - pair[0].0, i128::from(pair[1].1 - pair[0].1));
            self.shortest = Some(self.shortest.map_or(gap, |shortest| shortest.min(gap)));
            self.is_within_a_day |= gap < 1 || 24 * shift.abs() > day;
            self.repeats |= pair[1] <= pair[0];
        }
        self.wall = divisor(self.wall, times.iter().map(|time| i128::from(time.0) * day + i128::from(time.1)));
        self.days = divisor(self.days, days.iter().map(|&day| day.into()));
        self.longest_span =
            self.longest_span.max(days.last().zip(days.first()).map_or(0, |(last, first)| last - first));
        days.iter().for_each(|&day| self.on_weekday[weekday(day) as usize] += 1);
        self.rows += days.len();
        if self.shortest.is_none_or(|shortest| shortest >= 25) {
            let (months, rule): (Vec<i64>, _) = (days.iter().map(|&day| month(day)).collect(), MonthDay::of(&days));
            self.months = divisor(self.months, months.iter().map(|&month| month.into()));
            self.shares_a_month |= months.windows(2).any(|pair| pair[0] == pair[1]);
            self.has_loose_days |= !rule.1;
            self.has_other_than_first |= rule.0 != MonthDay::Fixed(1);
        }
    }
}

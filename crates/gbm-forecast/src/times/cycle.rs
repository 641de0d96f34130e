//! Finds uneven steps that repeat exactly: fiscal periods, pay days, or any pattern of gaps.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate};

use super::calendar::{Grid, Unit};
use super::days::{date, day_of_year, days_left_in_month};

/// The most values in one repetition of a pattern.
const MAX_VALUES_PER_CYCLE: usize = 400;

/// What repeats. It gives each step a *slot*.
#[derive(Clone, Copy)]
enum Period {
    /// This many steps.
    Steps(i64),
    /// A month. The slot is the day of the month, and the last day of every month has the same slot.
    Month,
    /// A fiscal year of 52 or 53 weeks, which starts on the first step from this day of the year. The slot is the week.
    FiscalYear(u32),
}

impl Period {
    fn slot(self, grid: &Grid, step: i64) -> Option<i64> {
        let date = || Some(date(grid.local_time(step)?.day));
        Some(match self {
            Self::Steps(n_steps) => step.rem_euclid(n_steps),
            Self::Month => date().map(|date| if days_left_in_month(date) == 0 { 31 } else { date.day() })?.into(),
            Self::FiscalYear(first_day) => {
                let date = date()?;
                // The days of the year are numbered as in a year with no leap day, such as 2001.
                let start_in = |year| NaiveDate::from_yo_opt(2001, first_day)?.with_year(year);
                let start = start_in(date.year() - i32::from(day_of_year(date) < first_day))?;
                (date - start).num_days().div_euclid(7)
            }
        })
    }
}

/// The slots of a period in which a series occurs.
#[derive(Clone)]
pub(super) struct Cycle {
    period: Period,
    open_slots: BTreeSet<i64>,
}

impl Cycle {
    /// Returns a cycle that gives exactly these ascending steps, if there is one.
    pub fn find(grid: &Grid, steps: &[i64]) -> Option<Self> {
        let gaps: Vec<i64> = steps.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let (days_per_step, min_gap) = (grid.calendar.days_per_step(), gaps.iter().copied().min()?);
        // A few single rows that are absent by chance could repeat twice.
        let min_repeats = if min_gap > 1 { 2 } else { 3 };
        let mut lengths = 1..=(gaps.len() / min_repeats).min(MAX_VALUES_PER_CYCLE);
        let repeating = lengths.find(|&length| gaps.len() >= 4 && gaps[length..] == gaps[..gaps.len() - length]);
        // A year is no whole number of days, so a yearly pattern of days is left to the closures.
        let is_under_a_year = |n_steps: &i64| {
            grid.calendar.unit == Unit::Months || days_per_step.is_none_or(|days| days * (*n_steps as f64) < 364.5)
        };
        let fixed = repeating.map(|length| gaps[..length].iter().sum()).filter(is_under_a_year).map(Period::Steps);
        let monthly = (days_per_step == Some(1.0) && min_gap > 1).then_some(Period::Month);
        let fiscal = (1..=365).filter(|_| days_per_step == Some(7.0) && min_gap >= 4).map(Period::FiscalYear);
        monthly.into_iter().chain(fixed).chain(fiscal).find_map(|period| Self::fit(period, grid, steps))
    }

    /// Returns the cycle if it gives exactly these steps, and they cover its period twice.
    fn fit(period: Period, grid: &Grid, steps: &[i64]) -> Option<Self> {
        let open_slots = steps.iter().map(|&step| period.slot(grid, step)).collect::<Option<BTreeSet<_>>>()?;
        let cycle = Self { period, open_slots };
        let open_steps = (steps[0]..=steps[steps.len() - 1]).filter(|&step| cycle.is_open(grid, step));
        (steps.len() >= 2 * cycle.open_slots.len() && open_steps.eq(steps.iter().copied())).then_some(cycle)
    }

    pub fn is_open(&self, grid: &Grid, step: i64) -> bool {
        self.period.slot(grid, step).is_some_and(|slot| self.open_slots.contains(&slot))
    }

    /// Returns the season lengths, in open steps: the period, and the longest usual season if it holds whole periods.
    pub fn season_lengths(&self, usual_lengths: &[usize]) -> Vec<usize> {
        let repeats = match self.period {
            Period::Steps(n_steps) => usual_lengths
                .last()
                .filter(|&&usual| usual % n_steps as usize == 0)
                .map(|usual| usual / n_steps as usize),
            Period::Month => Some(12),
            Period::FiscalYear(_) => None,
        };
        [1].into_iter().chain(repeats).map(|repeats| repeats * self.open_slots.len()).collect()
    }
}

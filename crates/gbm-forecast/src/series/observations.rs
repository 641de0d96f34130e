//! Sorts the rows into series, and puts each row on a step of the calendar.

use gbm_base::{Result, error};
use rayon::prelude::*;

use crate::times::calendar::{Calendar, Grid, Unit};
use crate::times::clock::Clock;

/// The rows that have a time, in any order.
pub struct Observations {
    /// Each row's series. The series are numbered from 0 in the order of their keys.
    pub series: Vec<u32>,
    /// Each row's time, in the ticks of `clock`.
    pub times: Vec<i64>,
    /// Each row's value, or NaN for NULL.
    pub values: Vec<f64>,
    pub features: Vec<KnownFeature>,
    /// What the times mean, or `None` if they are plain integers.
    pub clock: Option<Clock>,
}

/// A feature whose future values are known in advance, such as a price.
pub struct KnownFeature {
    /// Each row's value, or NaN for NULL.
    pub values: Vec<f64>,
    /// Whether the values are the codes of categories.
    pub is_categorical: bool,
}

/// Returns the words that identify a series in a message, such as ` of series 'Austin'`.
pub(crate) type DescribeSeries<'a> = &'a (dyn Fn(u32) -> String + Sync);

/// The rows of one series, in order of time. There is at least one.
pub(super) struct SeriesRows {
    pub id: u32,
    pub times: Vec<i64>,
    pub values: Vec<f64>,
    /// For each known feature, its value on each row.
    pub features: Vec<Vec<f64>>,
}

/// The rows of one series, each on its own step.
pub(super) struct PlacedRows {
    pub rows: SeriesRows,
    pub grid: Grid,
    pub steps: Vec<i64>,
}

impl Observations {
    /// Sorts the rows into series, and ignores the values after `until`. The rows of those values are kept only if they
    /// supply features.
    pub(super) fn into_series(self, until: Option<i64>, describe: DescribeSeries) -> Result<Vec<SeriesRows>> {
        let (series_of, time_of) = (|row: u32| self.series[row as usize], |row: u32| self.times[row as usize]);
        let is_later = |row: u32| until.is_some_and(|until| time_of(row) > until);
        let mut sorted: Vec<u32> = (0..self.times.len() as u32).collect();
        sorted.retain(|&row| !is_later(row) || !self.features.is_empty());
        sorted.par_sort_unstable_by_key(|&row| (series_of(row), time_of(row)));
        let gather = |rows: &[u32]| SeriesRows {
            id: series_of(rows[0]),
            times: rows.iter().map(|&row| time_of(row)).collect(),
            values: rows.iter().map(|&row| if is_later(row) { f64::NAN } else { self.values[row as usize] }).collect(),
            features: Vec::from_iter(
                self.features.iter().map(|feature| rows.iter().map(|&row| feature.values[row as usize]).collect()),
            ),
        };
        let all_rows: Vec<SeriesRows> =
            sorted.par_chunk_by(|&a, &b| series_of(a) == series_of(b)).map(gather).collect();
        all_rows.iter().try_for_each(|rows| rows.check_distinct_times(self.clock, describe))?;
        Ok(all_rows)
    }
}

impl SeriesRows {
    fn check_distinct_times(&self, clock: Option<Clock>, describe: DescribeSeries) -> Result<()> {
        let Some(&[time, _]) = self.times.windows(2).find(|pair| pair[0] == pair[1]) else { return Ok(()) };
        let duplicates = self.times.iter().zip(&self.values).filter(|&(&other, _)| other == time);
        let mut values: Vec<f64> = duplicates.map(|(_, &value)| value).collect();
        values.sort_by(f64::total_cmp);
        let [first, second] =
            [values[0], values[1]].map(|value| if value.is_nan() { "NULL".into() } else { value.to_string() });
        Err(error!(
            Data,
            "two rows{} have the time {}, with the values {first} and {second}. \
             Add them up first, or tell them apart with the option 'series'.",
            describe(self.id),
            Calendar { clock, unit: Unit::Ticks, units_per_step: 1 }.format(time)
        ))
    }

    /// Finds each row's step. It fails unless the rows lie whole steps apart.
    pub fn place(self, calendar: Calendar, describe: DescribeSeries) -> Result<PlacedRows> {
        let grid = Grid::fit(calendar, &self.times);
        let mut steps: Vec<i64> = Vec::with_capacity(self.times.len());
        for &time in &self.times {
            let Some(step) = grid.step(time).filter(|step| steps.last().is_none_or(|last| step > last)) else {
                return Err(error!(
                    Data,
                    "the time {}{} is not a whole number of steps after the one before it. \
                     Truncate the times to the option 'every' and add up each step's values, or leave that option out.",
                    calendar.format(time),
                    describe(self.id)
                ));
            };
            steps.push(step);
        }
        Ok(PlacedRows { rows: self, grid, steps })
    }
}

impl PlacedRows {
    /// Returns the steps that have a value.
    pub fn observed_steps(&self) -> impl DoubleEndedIterator<Item = i64> {
        self.steps.iter().zip(&self.rows.values).filter(|(_, value)| !value.is_nan()).map(|(&step, _)| step)
    }

    /// Returns the time of the last value.
    pub fn last_observed_time(&self) -> Option<i64> {
        Some(self.rows.times[self.rows.values.iter().rposition(|value| !value.is_nan())?])
    }
}

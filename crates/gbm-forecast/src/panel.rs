//! Arranges rows as a panel of regular time series.
//!
//! The rows may come in any order. Each series gets an entry for every step from its first row to its last, with NaN in
//! the gaps. An *index* counts the steps from the start of one series.

use gbm_base::{Result, ensure, error};
use rayon::prelude::*;

use crate::calendar::{Anchor, Calendar, Clock, MonthDay, Unit};
use crate::time_step;

/// The [`Anchor`] of a series is inferred from this many of its latest times.
const TIMES_FOR_ANCHOR: usize = 48;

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

/// Time series that share a time step and their known features.
pub struct Panel {
    pub(crate) calendar: Calendar,
    pub(crate) series: Vec<Series>,
    /// Whether each known feature is categorical.
    pub(crate) is_categorical: Vec<bool>,
}

pub(crate) struct Series {
    /// The series' number in [`Observations::series`].
    pub id: u32,
    /// The calendar position of index 0.
    start: i128,
    anchor: Anchor,
    /// The value at each index. It is NaN in a gap, and in the future rows that only supply features.
    pub values: Vec<f64>,
    /// For each known feature, its value at each index.
    pub features: Vec<Vec<f64>>,
    /// Whether each index has a row. It is empty if there are no known features.
    pub has_row: Vec<bool>,
}

/// A series up to a cutoff. A forecast may read the series' later features, but never its later values.
#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    pub series: &'a Series,
    /// The values up to the cutoff. There is at least one, and the last is not missing.
    pub values: &'a [f64],
}

impl Panel {
    /// Sorts the rows into series. The time step is the option `every`, or else is inferred from the times.
    pub fn arrange(observations: Observations, every: Option<&str>, describe: DescribeSeries) -> Result<Self> {
        let series_of = |row: u32| observations.series[row as usize];
        let time_of = |row: u32| observations.times[row as usize];
        let mut sorted_rows: Vec<u32> = (0..observations.times.len() as u32).collect();
        sorted_rows.par_sort_unstable_by_key(|&row| (series_of(row), time_of(row)));
        let rows_by_series: Vec<&[u32]> = sorted_rows.chunk_by(|&a, &b| series_of(a) == series_of(b)).collect();
        let sorted_times: Vec<i64> = sorted_rows.iter().map(|&row| time_of(row)).collect();
        let mut remaining = &sorted_times[..];
        let times_by_series: Vec<&[i64]> =
            rows_by_series.iter().map(|rows| remaining.split_off(..rows.len()).unwrap_or_default()).collect();

        for (rows, times) in rows_by_series.iter().zip(&times_by_series) {
            check_distinct_times(&observations, rows, times, describe)?;
        }
        let calendar = match every {
            Some(text) => time_step::parse(text, observations.clock, &times_by_series)?,
            None => time_step::infer(&times_by_series, observations.clock)?,
        };
        check_density(&times_by_series, &calendar)?;

        let arrange =
            |(rows, times): (&&[u32], &&[i64])| Series::arrange(&observations, rows, times, &calendar, describe);
        // Collecting every result first makes the error that of the first bad series, whichever thread finishes first.
        let series: Vec<Result<Series>> = rows_by_series.par_iter().zip(&times_by_series).map(arrange).collect();
        let is_categorical = observations.features.iter().map(|feature| feature.is_categorical).collect();
        Ok(Self { calendar, series: series.into_iter().collect::<Result<_>>()?, is_categorical })
    }

    /// Cuts each series off at the last value among its first `max_length` entries, and leaves out a series with none.
    pub(crate) fn histories(&self, max_length: impl Fn(&Series) -> usize) -> Vec<History<'_>> {
        let histories = self.series.iter().filter_map(|series| {
            let last = series.values[..max_length(series)].iter().rposition(|value| !value.is_nan())?;
            Some(History { series, values: &series.values[..=last] })
        });
        histories.collect()
    }

    pub(crate) fn has_features(&self) -> bool {
        !self.is_categorical.is_empty()
    }
}

/// Fails if two rows of one series have the same time. `times` holds the times of `rows`, in ascending order.
fn check_distinct_times(
    observations: &Observations,
    rows: &[u32],
    times: &[i64],
    describe: DescribeSeries,
) -> Result<()> {
    let Some(&[time, _]) = times.windows(2).find(|pair| pair[0] == pair[1]) else { return Ok(()) };
    let duplicates = rows.iter().filter(|&&row| observations.times[row as usize] == time);
    let mut values: Vec<f64> = duplicates.map(|&row| observations.values[row as usize]).collect();
    values.sort_by(f64::total_cmp);
    let [first, second] =
        [values[0], values[1]].map(|value| if value.is_nan() { "NULL".into() } else { value.to_string() });
    Err(error!(
        Data,
        "two rows{} have the time {}, with the values {first} and {second}. \
         Add them up first, or tell them apart with the option 'series'.",
        describe(observations.series[rows[0] as usize]),
        Calendar { clock: observations.clock, unit: Unit::Ticks, units_per_step: 1 }.format(time)
    ))
}

/// Fails if the series would have far more steps than rows, because every gap takes memory too.
fn check_density(times_by_series: &[&[i64]], calendar: &Calendar) -> Result<()> {
    let span = |times: &&[i64]| calendar.steps_between(times[0], times[times.len() - 1]);
    let n_steps: i128 = times_by_series.iter().filter_map(span).sum();
    let n_rows = times_by_series.iter().map(|times| times.len()).sum::<usize>() as i128;
    let max_steps = (100 * n_rows + 100_000).min(4 * n_rows + 100_000_000);
    ensure!(
        n_steps <= max_steps,
        Data,
        "the {n_rows} rows lie among {n_steps} steps, nearly all of which are gaps. \
         Truncate the times to a regular step, or give a longer one as the option 'every'."
    );
    Ok(())
}

impl Series {
    /// Puts each of a series' rows at the index of its time. `times` holds the times of `rows`, in ascending order.
    fn arrange(
        observations: &Observations,
        rows: &[u32],
        times: &[i64],
        calendar: &Calendar,
        describe: DescribeSeries,
    ) -> Result<Self> {
        let id = observations.series[rows[0] as usize];
        let start = calendar.position(times[0]);
        let units_per_step = i128::from(calendar.units_per_step);
        let mut indices: Vec<usize> = Vec::with_capacity(times.len());
        for &time in times {
            let offset = calendar.position(time).zip(start).map(|(position, start)| position - start);
            let index = offset.filter(|offset| offset % units_per_step == 0).map(|offset| offset / units_per_step);
            let Some(index) = index.filter(|&index| indices.last().is_none_or(|&last| index > last as i128)) else {
                return Err(error!(
                    Data,
                    "the time {}{} is not a whole number of steps after the one before it. \
                     Truncate the times to the option 'every' and add up each step's values, or leave that option out.",
                    calendar.format(time),
                    describe(id)
                ));
            };
            indices.push(index as usize);
        }

        let length = indices[indices.len() - 1] + 1;
        let scatter = |column: &[f64]| {
            let mut values = vec![f64::NAN; length];
            indices.iter().zip(rows).for_each(|(&index, &row)| values[index] = column[row as usize]);
            values
        };
        let values = scatter(&observations.values);
        let features: Vec<_> = observations.features.iter().map(|feature| scatter(&feature.values)).collect();
        let mut has_row = Vec::new();
        if !features.is_empty() {
            has_row = vec![false; length];
            indices.iter().for_each(|&index| has_row[index] = true);
        }
        let latest_times = &times[times.len().saturating_sub(TIMES_FOR_ANCHOR)..];
        let anchor = calendar.clock.map_or_else(Anchor::default, |clock| infer_anchor(clock, latest_times));
        Ok(Self { id, start: start.unwrap_or(0), anchor, values, features, has_row })
    }

    /// Converts an index to a count of steps from a moment that all series share.
    pub fn global_index(&self, index: usize, calendar: &Calendar) -> i128 {
        self.start.div_euclid(calendar.units_per_step.into()) + index as i128
    }

    /// Returns the time at an index, or `None` if that is out of range.
    pub fn time(&self, index: usize, calendar: &Calendar) -> Option<i64> {
        self.time_before(index, 0, calendar)
    }

    /// Returns the time `n_steps` before an index, which may be before the series began.
    pub fn time_before(&self, index: usize, n_steps: usize, calendar: &Calendar) -> Option<i64> {
        let offset = (index as i128 - n_steps as i128) * i128::from(calendar.units_per_step);
        calendar.time(self.start + offset, self.anchor)
    }

    /// Counts the entries at or before a calendar position.
    pub fn length_through(&self, position: i128, calendar: &Calendar) -> usize {
        let last_index = (position - self.start).div_euclid(calendar.units_per_step.into());
        (last_index + 1).clamp(0, self.values.len() as i128) as usize
    }

    /// Returns a known feature's value at an index, or NaN past the last row.
    pub fn feature(&self, feature: usize, index: usize) -> f64 {
        self.features[feature].get(index).copied().unwrap_or(f64::NAN)
    }
}

/// Returns the median time of day of some times, and the day of the month that they keep to.
fn infer_anchor(clock: Clock, times: &[i64]) -> Anchor {
    let local_times = times.iter().map(|&time| clock.to_local(time));
    let (days, mut times_of_day): (Vec<i64>, Vec<i64>) =
        local_times.map(|local| (local.day, local.time_of_day)).unzip();
    times_of_day.sort_unstable();
    let (day, _) = MonthDay::infer(&days);
    Anchor { time_of_day: times_of_day[(times_of_day.len() - 1) / 2], day }
}

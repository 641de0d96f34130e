//! Gives a series an *entry* for each time at which it occurs. An *index* counts the entries of one series.
//!
//! Nights, weekends and the like have no entries, so a season is a fixed number of entries.

use std::collections::BTreeSet;

use super::observations::PlacedRows;
use crate::times::calendar::Grid;
use crate::times::schedule::{Schedule, State};

/// Where an entry comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Row,
    /// The series occurs at this time, but has no row for it.
    Absent,
    /// The series is out of season, or closed for a holiday. The entry only keeps the later ones in step with the week,
    /// and is never forecast.
    Padding,
}

pub(crate) struct Series {
    /// The series' number in [`Observations::series`](crate::Observations::series).
    pub id: u32,
    pub grid: Grid,
    /// The step of the first entry.
    pub first_step: i64,
    pub times: Vec<i64>,
    /// The value of each entry. It is NaN in a gap, and in the future.
    pub values: Vec<f64>,
    /// For each known feature, its value at each entry.
    pub features: Vec<Vec<f64>>,
    pub sources: Vec<Source>,
    /// The season lengths in entries, if closures make them differ from the panel's.
    pub season_lengths: Option<Vec<usize>>,
}

/// How far the entries of a series reach.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    /// With `missing: 'zero'`, the step from which absent rows are zeros.
    pub zeros_from: Option<i64>,
    /// The last time of the past, if all the series share it. Otherwise it is the time of the series' last value.
    pub end: Option<i64>,
    /// The number of entries to add for the future.
    pub horizon: usize,
}

impl Series {
    /// Lays out the entries. A row at a time when the schedule is closed is left out.
    pub(super) fn new(placed: &PlacedRows, schedule: &Schedule, days_off: &BTreeSet<i64>, extent: Extent) -> Self {
        let PlacedRows { rows, grid, steps } = placed;
        let first_step = extent.zeros_from.map_or(steps[0], |step| step.min(steps[0]));
        let end = extent.end.or(placed.last_observed_time()).unwrap_or(i64::MIN);
        let season_lengths = schedule.season_lengths(grid);
        let is_weekly = grid.calendar.days_per_step().is_some_and(|days| days < 7.0);
        let usual_lengths = season_lengths.clone().or_else(|| grid.calendar.season_lengths()).unwrap_or_default();
        let entries_per_week = usual_lengths.last().copied().filter(|_| is_weekly).unwrap_or(1);

        let clock = grid.calendar.clock.filter(|_| !days_off.is_empty());
        let is_day_off = |time: i64| clock.is_some_and(|clock| days_off.contains(&clock.to_local(time).day));

        // Each entry's time, source and row.
        let mut entries: Vec<(i64, Source, Option<usize>)> = Vec::with_capacity(steps.len() + extent.horizon);
        let mut remaining_rows = (0..steps.len()).peekable();
        let (mut n_future, mut n_out_of_season) = (0, 0);
        for step in first_step..=i64::MAX {
            let row = remaining_rows.next_if(|&row| steps[row] == step);
            let Some(time) = row.map(|row| rows.times[row]).or_else(|| grid.time(step)) else { break };
            if time > end && n_future == extent.horizon {
                break;
            }
            match schedule.state(grid, step) {
                State::Closed => {}
                State::OutOfSeason => {
                    entries.push((time, Source::Padding, None));
                    n_out_of_season += 1;
                    // Whole weeks are left out.
                    if n_out_of_season == entries_per_week {
                        entries.truncate(entries.len() - std::mem::take(&mut n_out_of_season));
                    }
                }
                State::Open if is_day_off(time) && row.is_none_or(|row| rows.values[row].is_nan()) => {
                    entries.push((time, Source::Padding, None));
                    n_out_of_season = 0;
                }
                State::Open => {
                    entries.push((time, if row.is_some() { Source::Row } else { Source::Absent }, row));
                    (n_future, n_out_of_season) = (n_future + usize::from(time > end), 0);
                }
            }
        }

        let value = |&(time, source, row): &(i64, Source, Option<usize>)| match row {
            Some(row) => rows.values[row],
            None if source == Source::Absent && time <= end && extent.zeros_from.is_some() => 0.0,
            None => f64::NAN,
        };
        let scatter =
            |column: &Vec<f64>| entries.iter().map(|&(.., row)| row.map_or(f64::NAN, |row| column[row])).collect();
        Self {
            id: rows.id,
            grid: *grid,
            first_step,
            times: entries.iter().map(|entry| entry.0).collect(),
            values: entries.iter().map(value).collect(),
            features: rows.features.iter().map(scatter).collect(),
            sources: entries.iter().map(|entry| entry.1).collect(),
            season_lengths,
        }
    }

    /// Counts the entries at or before a time.
    pub fn length_through(&self, time: i64) -> usize {
        self.times.partition_point(|&other| other <= time)
    }

    /// Returns the index of the last value among the first `length` entries.
    pub fn last_observed(&self, length: usize) -> Option<usize> {
        self.values[..length].iter().rposition(|value| !value.is_nan())
    }
}

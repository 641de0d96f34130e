//! Builds the panel: finds the time step and the schedules, lays out each series, and adds the subtotals.

use std::collections::{BTreeMap, BTreeSet};

use gbm_base::error::shorten;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::{Result, ensure, error};
use rayon::prelude::*;

use super::entries::{Extent, Series};
use super::observations::{DescribeSeries, Observations, PlacedRows};
use super::{absent, days_off, subtotals};
use crate::request::{BYTES_PER_ENTRY, Missing, Request};
use crate::times::calendar::Calendar;
use crate::times::clock::Clock;
use crate::times::schedule::{Schedule, State};
use crate::times::time_step;

/// Time series that share a time step and their known features.
pub struct Panel {
    pub(crate) calendar: Calendar,
    /// The series in order of their ids.
    pub(crate) series: Vec<Series>,
    /// Whether each known feature is categorical.
    pub(crate) is_categorical: Vec<bool>,
    /// The last time of the past, if every series is forecast from there.
    pub(crate) end: Option<i64>,
}

impl Panel {
    /// Arranges the rows as series. `memory` grows by the entries that have no row.
    pub fn arrange(
        observations: Observations,
        request: &Request,
        describe: DescribeSeries,
        memory: &mut Reservation,
    ) -> Result<Self> {
        let clock = observations.clock;
        let is_categorical: Vec<bool> = observations.features.iter().map(|feature| feature.is_categorical).collect();
        let until = request.until.map(|text| parse_until(text, clock)).transpose()?;
        let (calendar, all_rows) = place_rows(observations, until, request, describe)?;
        ensure!(
            request.holidays.is_empty() || clock.is_some(),
            Option,
            "the option 'holidays' needs times that are dates or timestamps, but these are integers."
        );
        let (absent_are_zeros, has_totals) = (request.missing == Some(Missing::Zero), !request.parents.is_empty());

        let last_observed = all_rows.iter().filter_map(PlacedRows::last_observed_time).max();
        let end = until.or(last_observed.filter(|_| absent_are_zeros || has_totals));
        let zeros_from = all_rows.iter().map(|placed| placed.steps[0]).min().filter(|_| absent_are_zeros);
        let extent = Extent { zeros_from, end, horizon: request.horizon };
        let span = |placed: &PlacedRows| {
            let last =
                placed.steps[placed.steps.len() - 1].max(end.and_then(|end| calendar.step(end)).unwrap_or(i64::MIN));
            i128::from(last) - i128::from(zeros_from.unwrap_or(placed.steps[0])) + 1
        };
        let n_steps = absent::check_density(&all_rows, span, absent_are_zeros)?;
        let n_rows: usize = all_rows.iter().map(|placed| placed.steps.len()).sum();
        memory.grow((n_steps - n_rows) * (BYTES_PER_ENTRY + 8 * is_categorical.len()), Purpose::Series)?;

        // A given step whose absent rows are zeros has a value every time.
        let shared_schedule = match absent_are_zeros && request.every.is_some() {
            true => Schedule::default(),
            false => learn_shared_schedule(&all_rows, n_steps, !absent_are_zeros),
        };
        let lay_out = |placed: &PlacedRows| match absent_are_zeros {
            true => Series::new(placed, &shared_schedule, &BTreeSet::new(), extent),
            false => {
                let schedule = learn_own_schedule(placed, &shared_schedule);
                let series = Series::new(placed, &schedule, &BTreeSet::new(), extent);
                let days_off = days_off::find(&series, &request.holidays);
                if days_off.is_empty() { series } else { Series::new(placed, &schedule, &days_off, extent) }
            }
        };
        let mut series: Vec<Series> = all_rows.par_iter().map(lay_out).collect();

        let last_time = series.iter().filter_map(|one| one.times.last().copied()).max();
        if let Some((clock, time)) = clock.zip(last_time) {
            request.holidays.check_covers(clock.to_local(time).day)?;
        }
        if request.every.is_none() && clock.is_none() {
            let times: Vec<&[i64]> = all_rows.iter().map(|placed| &placed.rows.times[..]).collect();
            time_step::check_not_dates(&times, last_time)?;
        }
        // Absent rows that are zeros explain any gap between dates.
        if request.every.is_none() && !(absent_are_zeros && calendar.days_per_step() == Some(1.0)) {
            absent::check_step_is_plain(&series)?;
        }
        if request.missing.is_none() {
            absent::check_absent_are_gaps(&series, describe, request.monitor)?;
        }
        if absent_are_zeros && !is_categorical.is_empty() {
            absent::check_features_are_known(&series)?;
        }
        if let Some(end) = end.filter(|_| has_totals) {
            if request.missing.is_none() && until.is_none() {
                absent::check_none_has_ended(&all_rows, &series, end, describe)?;
            }
            check_same_times(&all_rows, describe)?;
            let mut parts_by_parent: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
            let mut n_assigned = 0;
            loop {
                for (index, part) in series.iter().enumerate().skip(n_assigned) {
                    let parent = request.parents[part.id as usize];
                    parent.inspect(|&parent| parts_by_parent.entry(parent).or_default().push(index));
                }
                n_assigned = series.len();
                // A subtotal's id is higher than those of its parts, so the parts of the lowest are all there.
                let Some((id, indices)) = parts_by_parent.pop_first() else { break };
                let parts: Vec<&Series> = indices.iter().map(|&index| &series[index]).collect();
                if let Some(rows) = subtotals::add_up(id, &parts, end, &is_categorical) {
                    series.push(lay_out(&rows.place(calendar, describe)?));
                }
            }
        }
        Ok(Self { calendar, series, is_categorical, end })
    }

    pub(crate) fn has_features(&self) -> bool {
        !self.is_categorical.is_empty()
    }
}

fn parse_until(text: &str, clock: Option<Clock>) -> Result<i64> {
    let (time, wanted) = match clock {
        Some(clock) => (clock.parse_last_time(text), "a date or a timestamp, such as '2024-06-30'"),
        None => (text.parse().ok(), "an integer, as the times are"),
    };
    time.ok_or_else(|| error!(Option, "option 'until' must be {wanted}, but it is '{}'.", shorten(text)))
}

/// Finds the time step, which is the option `every` or else is inferred, and puts each row on its step.
fn place_rows(
    observations: Observations,
    until: Option<i64>,
    request: &Request,
    describe: DescribeSeries,
) -> Result<(Calendar, Vec<PlacedRows>)> {
    let clock = observations.clock;
    let all_rows = observations.into_series(until, describe)?;
    let times: Vec<&[i64]> = all_rows.iter().map(|rows| &rows.times[..]).collect();
    let calendar = match request.every {
        Some(text) => time_step::parse(text, clock, &times)?,
        None => time_step::infer(&times, clock),
    };
    // Collecting every result first makes the error that of the first bad series, whichever thread finishes first.
    let placed: Vec<Result<PlacedRows>> = all_rows.into_par_iter().map(|rows| rows.place(calendar, describe)).collect();
    Ok((calendar, placed.into_iter().collect::<Result<_>>()?))
}

/// Learns when all the series are closed. Together they show closures that a short or sparse series cannot.
fn learn_shared_schedule(all_rows: &[PlacedRows], n_steps: usize, may_drop_values: bool) -> Schedule {
    let first = all_rows.iter().filter_map(|placed| placed.observed_steps().next()).min();
    let last = all_rows.iter().filter_map(|placed| placed.observed_steps().next_back()).max();
    // Series that lie far apart in time have nothing to share.
    let Some((first, last)) = first.zip(last).filter(|(first, last)| last.abs_diff(*first) < 2 * n_steps as u64) else {
        return Schedule::default();
    };
    let mut is_seen = vec![false; (last - first + 1) as usize];
    all_rows.iter().flat_map(PlacedRows::observed_steps).for_each(|step| is_seen[(step - first) as usize] = true);
    let steps: Vec<i64> = (first..=last).filter(|step| is_seen[(step - first) as usize]).collect();
    Schedule::default().refine(&all_rows[0].grid, &steps, may_drop_values)
}

/// Learns when one series is closed. It starts from the shared schedule, unless that would drop many of its values.
fn learn_own_schedule(placed: &PlacedRows, shared: &Schedule) -> Schedule {
    let steps: Vec<i64> = placed.observed_steps().collect();
    let n_dropped = steps.iter().filter(|&&step| shared.state(&placed.grid, step) != State::Open).count();
    let start = if 2 * n_dropped < steps.len() { shared } else { &Schedule::default() };
    start.refine(&placed.grid, &steps, true)
}

/// Fails if the series have different times within a step, such as Mondays and Fridays, and so cannot be added up.
fn check_same_times(all_rows: &[PlacedRows], describe: DescribeSeries) -> Result<()> {
    for pair in all_rows.windows(2) {
        ensure!(
            pair[0].grid.offset == pair[1].grid.offset,
            Data,
            "the times{} fall between those{}, so they have no totals. Truncate the times to their step.",
            describe(pair[1].rows.id),
            describe(pair[0].rows.id)
        );
    }
    Ok(())
}

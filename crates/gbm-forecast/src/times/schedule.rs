//! Learns at which steps a series occurs: its opening hours, its days of the week, its season, or a cycle.

use chrono::Datelike;

use super::calendar::{Grid, MAX_SEASON_LENGTH};
use super::clock::LocalTime;
use super::closures::{Cell, closed_slots};
use super::cycle::Cycle;
use super::days::{date, day_of_year, week, weekday};

/// Whether a series occurs at a step.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Open,
    /// Closed at this point of every week or cycle.
    Closed,
    /// Closed at this time of every year. Unlike the other closures, this does not recur after a fixed number of steps.
    OutOfSeason,
}

/// The steps at which a series occurs. The default is every step.
#[derive(Clone, Default)]
pub(crate) struct Schedule {
    /// Whether each step of the week is closed, from midnight on Monday. It is empty if none is.
    week: Vec<bool>,
    cycle: Option<Cycle>,
    /// Whether each day, week or month of the year is closed. It is empty if none is.
    year: Vec<bool>,
}

impl Schedule {
    /// Returns this schedule, with any further closures that a series shows. `steps` are the ascending steps at which
    /// it has a value. With `may_drop_values`, a step may be closed although it has had a value now and then.
    pub fn refine(&self, grid: &Grid, steps: &[i64], may_drop_values: bool) -> Self {
        let mut schedule = self.clone();
        let (Some(&first), Some(&last)) = (steps.first(), steps.last()) else { return schedule };
        if self.cycle.is_some() || last - first < steps.len() as i64 {
            return schedule;
        }
        let mut remaining = steps.iter().peekable();
        let is_seen = |step: i64| (step, remaining.next_if_eq(&&step).is_some());
        let with_time = |(step, is_seen)| Some((grid.local_time(step)?, is_seen));
        let mut open: Vec<(LocalTime, bool)> = (first..=last).map(is_seen).filter_map(with_time).collect();
        open.retain(|&(time, _)| schedule.state_at(grid, time) == State::Open);

        schedule.close_in_week(grid, &mut open, may_drop_values);
        if grid.calendar.clock.is_some() && open.iter().all(|&(_, is_seen)| is_seen) {
            return schedule;
        }
        if let Some(cycle) = Cycle::find(grid, steps) {
            return Self { cycle: Some(cycle), ..Self::default() };
        }
        let cell = |&(time, is_seen): &(LocalTime, bool)| {
            Some(Cell { cycle: date(time.day).year().into(), slot: slot_in_year(grid, time)?.0, is_seen })
        };
        if let Some((_, n_slots)) = open.first().and_then(|&(time, _)| slot_in_year(grid, time)) {
            let closed = closed_slots(open.iter().filter_map(cell), n_slots, false);
            close(&mut schedule.year, n_slots, |slot| closed[slot]);
        }
        schedule
    }

    /// Closes times of day, then weekdays, then single steps of the week, and removes them from `open`. The coarser
    /// patterns repeat more often, so they show in a shorter history.
    fn close_in_week(&mut self, grid: &Grid, open: &mut Vec<(LocalTime, bool)>, may_drop_values: bool) {
        let Some(per_day) = grid.calendar.steps_per_day().filter(|steps| 7 * steps <= MAX_SEASON_LENGTH) else {
            return;
        };
        let in_day: &dyn Fn(usize) -> usize = &|step| step % per_day;
        // Each pattern has the cycle of a day, its number of slots, and the slot of a step of the week.
        let patterns = [
            (std::convert::identity as fn(i64) -> i64, per_day, in_day),
            (week, 7, &|step| step / per_day),
            (week, 7 * per_day, &|step| step),
        ];
        for (cycle_of, n_slots, slot_of) in patterns {
            let cell = |&(time, is_seen): &(LocalTime, bool)| {
                Some(Cell { cycle: cycle_of(time.day), slot: slot_of(step_in_week(grid, time)?), is_seen })
            };
            let closed = closed_slots(open.iter().filter_map(cell), n_slots, may_drop_values);
            close(&mut self.week, 7 * per_day, |step| closed[slot_of(step)]);
            open.retain(|&(time, _)| self.state_at(grid, time) == State::Open);
        }
    }

    pub fn is_always_open(&self) -> bool {
        self.week.is_empty() && self.cycle.is_none() && self.year.is_empty()
    }

    pub fn state(&self, grid: &Grid, step: i64) -> State {
        match &self.cycle {
            Some(cycle) if cycle.is_open(grid, step) => State::Open,
            Some(_) => State::Closed,
            None if self.is_always_open() => State::Open,
            None => grid.local_time(step).map_or(State::Open, |time| self.state_at(grid, time)),
        }
    }

    fn state_at(&self, grid: &Grid, time: LocalTime) -> State {
        if !self.week.is_empty() && step_in_week(grid, time).is_some_and(|step| self.week[step]) {
            State::Closed
        } else if !self.year.is_empty() && slot_in_year(grid, time).is_some_and(|(slot, _)| self.year[slot]) {
            State::OutOfSeason
        } else {
            State::Open
        }
    }

    /// Returns the lengths of the calendar's seasons without their closed steps, or `None` if they are unchanged.
    pub fn season_lengths(&self, grid: &Grid) -> Option<Vec<usize>> {
        let count_open = |closed: &[bool]| closed.iter().filter(|&&is_closed| !is_closed).count();
        let usual_lengths = grid.calendar.season_lengths().unwrap_or_default();
        let mut lengths = if let Some(cycle) = &self.cycle {
            cycle.season_lengths(&usual_lengths)
        } else if !self.week.is_empty() {
            let open_by_day = self.week.chunks(self.week.len() / 7).map(count_open);
            let open_by_day: Vec<usize> = open_by_day.filter(|&n_open| n_open > 0).collect();
            let per_day = open_by_day.first().filter(|&first| open_by_day.iter().all(|n_open| n_open == first));
            per_day.copied().into_iter().chain([count_open(&self.week)]).collect()
        } else if !self.year.is_empty() && grid.calendar.days_per_step() >= Some(7.0) {
            usual_lengths.iter().map(|usual| count_open(&self.year) * usual / self.year.len()).collect()
        } else {
            return None;
        };
        lengths.dedup();
        lengths.retain(|&length| length > 1);
        Some(lengths)
    }
}

/// Closes more slots, unless that would close them all. `closed` stays empty if no slot is closed.
fn close(closed: &mut Vec<bool>, n_slots: usize, is_closed: impl Fn(usize) -> bool) {
    let merged: Vec<bool> = (0..n_slots).map(|slot| is_closed(slot) || closed.get(slot) == Some(&true)).collect();
    if merged.contains(&true) && merged.contains(&false) {
        *closed = merged;
    }
}

/// Returns the number of steps since midnight on Monday, or `None` unless a day is a whole number of steps.
fn step_in_week(grid: &Grid, time: LocalTime) -> Option<usize> {
    let (per_day, ticks_per_day) = (grid.calendar.steps_per_day()?, grid.calendar.clock?.ticks_per_day);
    Some(weekday(time.day) as usize * per_day + (time.time_of_day / (ticks_per_day / per_day as i64)) as usize)
}

/// Returns the day, the week or the month of the year, whichever suits the step, and how many of them a year has.
fn slot_in_year(grid: &Grid, time: LocalTime) -> Option<(usize, usize)> {
    let date = date(time.day);
    let days_before = day_of_year(date) as usize - 1;
    match grid.calendar.days_per_step()? {
        ..7.0 => Some((days_before, 365)),
        7.0 => Some(((days_before / 7).min(51), 52)),
        28.0..32.0 => Some((date.month0() as usize, 12)),
        _ => None,
    }
}

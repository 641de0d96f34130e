//! Notices a last period that is still under way, such as this month's sales on the 10th.

use chrono::Datelike;

use crate::context::Context;
use crate::regular::smoothing::Smoother;
use crate::series::history::History;
use crate::statistics::interpolate_gaps;
use crate::times::calendar::Unit;
use crate::times::days::date;

/// The last total must lie this many typical errors below its forecast, and below this fraction of it.
const MIN_SHORTFALL_IN_ERRORS: f64 = 3.5;
const MAX_FRACTION_OF_FORECAST: f64 = 0.9;
/// It takes this many values to know what is typical, and no more than the maximum are read.
const MIN_VALUES: usize = 8;
const MAX_VALUES: usize = 400;
/// A fall over a longer step than a quarter is more likely to be real.
const MAX_DAYS_PER_STEP: f64 = 93.0;

/// Returns the panel's last time with a value, if its period is unfinished.
pub(crate) fn find_unfinished(context: &Context, histories: &[History]) -> Option<i64> {
    let (panel, request) = (context.panel, context.request);
    let end = histories.iter().map(History::last_time).max()?;
    let current: Vec<&History> = histories.iter().filter(|history| history.last_time() == end).collect();
    let (clock, grid) = (panel.calendar.clock?, current[0].series.grid);
    let day = |time: i64| clock.to_local(time).day;
    if let Some(until) = panel.end.filter(|_| request.until.is_some()) {
        let next_time = grid.time(grid.step(end)? + 1)?;
        let is_within_period = (day(end) + 1..day(next_time) - 1).contains(&day(until));
        // Only a time on the first of a month is sure to be the start of its period, and not the end.
        if !is_within_period || (panel.calendar.unit == Unit::Months && date(day(end)).day() == 1) {
            return is_within_period.then_some(end);
        }
    }
    let is_near_holiday = !request.holidays.within(day(end) - 1..=day(end) + 1).is_empty();
    if (is_near_holiday && panel.calendar.steps_per_day().is_some()) || !is_far_below_forecast(context, &current) {
        return None;
    }
    request.monitor.warning(&format!(
        "the values at {} are far below what the earlier ones lead to, so that step is taken to be unfinished, and is \
         ignored. If it is complete, give its time as the option 'until'.",
        panel.calendar.format(end)
    ));
    Some(end)
}

/// Returns whether the last total of some series, which all end at one time, is far below what the earlier ones lead
/// to.
fn is_far_below_forecast(context: &Context, histories: &[&History]) -> bool {
    let Some(longest) = histories.iter().max_by_key(|one| one.values.len()) else { return false };
    let season_lengths = context.seasons_of(longest);
    let mut totals = vec![0.0; longest.values.len().min(MAX_VALUES)];
    for history in histories.iter().filter(|one| context.seasons_of(one) == season_lengths) {
        let latest = interpolate_gaps(&history.values[history.values.len().saturating_sub(MAX_VALUES)..]);
        totals.iter_mut().rev().zip(latest.iter().rev()).for_each(|(total, value)| *total += value);
    }
    // A season that has not yet been seen twice could explain the fall.
    let min_values = MIN_VALUES.max(2 * season_lengths.first().unwrap_or(&0));
    let is_period = context.panel.calendar.days_per_step().is_some_and(|days| days <= MAX_DAYS_PER_STEP);
    if !is_period || totals.len() <= min_values || totals.iter().any(|&total| total < 0.0) {
        return false;
    }
    let (earlier, last) = (&totals[..totals.len() - 1], totals[totals.len() - 1]);
    let smoother = Smoother::fit(earlier, season_lengths);
    let (forecast, error) = (smoother.forecast(1), smoother.error_scale(1) * smoother.seasonal_factor(1));
    last < (forecast - MIN_SHORTFALL_IN_ERRORS * error).min(MAX_FRACTION_OF_FORECAST * forecast)
}

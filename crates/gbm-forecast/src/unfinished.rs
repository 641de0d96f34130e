//! Notices a last period that is still under way, such as this month's sales on the 10th.

use crate::context::Context;
use crate::regular::smoothing::Smoother;
use crate::series::history::History;
use crate::statistics::interpolate_gaps;

/// The last total must lie this many typical errors below its forecast, and below this fraction of it.
const MIN_SHORTFALL_IN_ERRORS: f64 = 3.5;
const MAX_FRACTION_OF_FORECAST: f64 = 0.9;
/// It takes this many values to know what is typical, and no more than the maximum are read.
const MIN_VALUES: usize = 8;
const MAX_VALUES: usize = 400;
/// A fall over a longer step than a quarter is more likely to be real.
const MAX_DAYS_PER_STEP: f64 = 93.0;

/// Makes the values at the panel's last time gaps, if their total is far below what the earlier totals lead to.
pub(crate) fn drop_unfinished_period(context: &Context, histories: &mut [History]) {
    let calendar = &context.panel.calendar;
    let last_time = |history: &History| history.time(history.values.len() - 1);
    let Some(end) = histories.iter().map(last_time).max() else { return };
    let is_current = |history: &History| last_time(history) == end;
    let Some(longest) = histories.iter().filter(|one| is_current(one)).max_by_key(|one| one.values.len()) else {
        return;
    };
    let season_lengths = context.seasons_of(longest);
    let mut totals = vec![0.0; longest.values.len().min(MAX_VALUES)];
    for history in histories.iter().filter(|one| is_current(one) && context.seasons_of(one) == season_lengths) {
        let latest = interpolate_gaps(&history.values[history.values.len().saturating_sub(MAX_VALUES)..]);
        totals.iter_mut().rev().zip(latest.iter().rev()).for_each(|(total, value)| *total += value);
    }
    // A season that has not yet been seen twice could explain the fall.
    let min_values = MIN_VALUES.max(2 * season_lengths.first().unwrap_or(&0));
    let is_period = calendar.days_per_step().is_some_and(|days| days <= MAX_DAYS_PER_STEP);
    if !is_period || totals.len() <= min_values || totals.iter().any(|&total| total < 0.0) {
        return;
    }
    let (earlier, last) = (&totals[..totals.len() - 1], totals[totals.len() - 1]);
    let smoother = Smoother::fit(earlier, season_lengths);
    let (forecast, error) = (smoother.forecast(1), smoother.error_scale(1) * smoother.seasonal_factor(1));
    if last < (forecast - MIN_SHORTFALL_IN_ERRORS * error).min(MAX_FRACTION_OF_FORECAST * forecast) {
        context.request.monitor.warning(&format!(
            "the values at {} are far below what the earlier ones lead to, so that step is taken to be unfinished, and \
             is ignored. If it is complete, give its time as the option 'until'.",
            calendar.format(end)
        ));
        histories.iter_mut().filter(|one| is_current(one)).for_each(History::drop_last_value);
    }
}

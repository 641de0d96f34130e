//! Learns how the calendar and the known features move a series away from its local level, and removes those effects.
//!
//! Otherwise smoothing would mistake last week's promotion for a new level, and a holiday for a weekday's pattern.
//! `events` learns the effects of rare days, and `trees` learns what is left.

pub(crate) mod events;
mod occasions;
mod stoppages;
pub(crate) mod trees;

use gbm_base::Result;
use rayon::prelude::*;

use self::events::{Residual, Scale, learn_events};
use self::stoppages::Stoppages;
use self::trees::Scope;
use crate::context::Context;
use crate::series::history::History;
use crate::statistics::{interpolate_gaps, mean, median, moving_average};
use crate::times::days::weekday;

/// This fraction of a series' mean is added before taking logarithms, so that a zero has a logarithm.
const SHIFT_FRACTION: f64 = 0.1;

/// The calendar and feature effects on one series.
#[derive(Default)]
pub(crate) struct Effects {
    /// The effect at each index, up to the end of the horizon: the logarithm of a factor, or a term in multiples of
    /// `unit`. It is empty if no effects were learned.
    pub sizes: Vec<f64>,
    /// For multiplicative effects, the shift that is added before taking logarithms. Otherwise the unit of `sizes`.
    unit: f64,
    is_multiplicative: bool,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty()
    }

    fn remove(&self, value: f64, index: usize) -> f64 {
        match self.sizes.get(index) {
            None => value,
            Some(&size) if self.is_multiplicative => (value + self.unit) / libm::exp(size),
            Some(size) => value - size * self.unit,
        }
    }

    pub fn restore(&self, value: f64, index: usize) -> f64 {
        match self.sizes.get(index) {
            None => value,
            Some(&size) if self.is_multiplicative => value * libm::exp(size) - self.unit,
            Some(size) => value + size * self.unit,
        }
    }
}

/// A history with its effects removed.
pub(crate) struct AdjustedSeries<'a> {
    pub history: History<'a>,
    pub effects: Effects,
    /// The history's values, without the effects. The zeros of stoppages are gaps.
    pub values: Vec<f64>,
    pub stoppages: Stoppages,
}

/// Learns effects from the first `train_lengths[i]` entries of history `i`, and removes them from the whole history.
pub(crate) fn remove_effects<'a>(
    context: &Context,
    histories: &[History<'a>],
    train_lengths: &[usize],
) -> Result<Vec<AdjustedSeries<'a>>> {
    let adjust = |(&history, effects): (&History<'a>, Effects)| {
        let remove = |(index, &value): (usize, &f64)| effects.remove(value, index);
        let mut values: Vec<f64> = history.values.iter().enumerate().map(remove).collect();
        let week =
            context.seasons_of(&history).last().copied().filter(|_| context.panel.calendar.steps_per_day().is_some());
        let stoppages = Stoppages::find(history.values, week);
        stoppages.zeros.iter().for_each(|&index| values[index] = f64::NAN);
        // Smoothing needs a last value, so a stoppage at the end takes the latest value before it.
        let last = values.len() - 1;
        if stoppages.zeros.last() == Some(&last) {
            values[last] = values.iter().copied().rfind(|value| !value.is_nan()).unwrap_or(f64::NAN);
        }
        AdjustedSeries { history, effects, values, stoppages }
    };
    Ok(histories.par_iter().zip(learn_effects(context, histories, train_lengths)?).map(adjust).collect())
}

fn learn_effects(context: &Context, histories: &[History], train_lengths: &[usize]) -> Result<Vec<Effects>> {
    let uses_trees = trees::is_worth_learning(context, train_lengths.iter().sum());
    if !uses_trees && !context.panel.calendar.has_events() {
        return Ok(histories.iter().map(|_| Effects::default()).collect());
    }
    let train_values = |series_index: usize| &histories[series_index].values[..train_lengths[series_index]];
    let is_multiplicative = !(0..histories.len()).flat_map(train_values).any(|&value| value < 0.0);
    let max_length = train_lengths.iter().copied().max().unwrap_or(0);
    let measure = |(series_index, history): (usize, &History)| {
        // The local level must change more slowly than the effects do. It spans a year, if there are two to compare.
        let longest_season = context.seasons_of(history).last().copied().unwrap_or(1);
        let window =
            history.year_within(max_length).unwrap_or((max_length / 6).max(8).next_multiple_of(longest_season));
        let (unit, deviations) = deviations_from_level(train_values(series_index), window, is_multiplicative);
        (unit, deviations.into_iter().map(|size| Residual { size, weight: 1.0 }).collect())
    };
    let (units, mut residuals): (Vec<f64>, Vec<Vec<Residual>>) = histories.par_iter().enumerate().map(measure).unzip();

    // An offer that falls on a holiday must not pass for the holiday's effect.
    let by_features = match uses_trees && context.panel.has_features() && context.panel.calendar.has_events() {
        true => trees::predict_residuals(context, histories, Scope::NoDates, Scale::Difference, &residuals)?,
        false => None,
    };
    let unexplained = |index: usize| {
        let mut own = residuals[index].clone();
        let explained = by_features.iter().flat_map(|all| beyond_weekday(&histories[index], &all[index]));
        own.iter_mut().zip(explained).for_each(|(residual, size)| residual.size -= size);
        without_own_season(context, &histories[index], own)
    };
    let mut all_sizes = learn_events(context, histories, Scale::Difference, unexplained)?;
    if uses_trees {
        for (residuals, sizes) in residuals.iter_mut().zip(&all_sizes) {
            residuals.iter_mut().zip(sizes).for_each(|(residual, size)| residual.size -= size);
        }
        let predictions = trees::predict_residuals(context, histories, Scope::All, Scale::Difference, &residuals)?;
        for (sizes, mut predicted) in all_sizes.iter_mut().zip(predictions.into_iter().flatten()) {
            predicted.iter_mut().zip(&*sizes).for_each(|(predicted, size)| *predicted += size);
            *sizes = predicted;
        }
    }
    Ok(all_sizes.into_iter().zip(units).map(|(sizes, unit)| Effects { sizes, unit, is_multiplicative }).collect())
}

/// Returns each entry's effect minus the mean effect on its weekday. The search for events measures the weekdays
/// itself, so they must stay in its residuals.
fn beyond_weekday(history: &History, sizes: &[f64]) -> Vec<f64> {
    let weekdays: Vec<u32> = (0..sizes.len()).map(|index| weekday(history.day(index).unwrap_or(0))).collect();
    let entries = || sizes.iter().copied().zip(weekdays.iter().map(|&weekday| weekday as usize));
    let usual: [f64; 7] =
        std::array::from_fn(|day| mean(entries().filter(|entry| entry.1 == day).map(|entry| entry.0)));
    entries().map(|(size, weekday)| size - usual[weekday]).collect()
}

/// Removes a season that the calendar does not have, such as 4-4-5 periods, by subtracting each phase's median. The
/// search for events would otherwise take each of its peaks for an event.
fn without_own_season(context: &Context, history: &History, mut residuals: Vec<Residual>) -> Vec<Residual> {
    let is_own = context.has_custom_seasons || history.series.season_lengths.is_some();
    let mut lengths = context.seasons_of(history).iter().copied();
    let Some(length) = lengths.rfind(|&length| is_own && 3 * length <= residuals.len()) else {
        return residuals;
    };
    for phase in 0..length {
        let sizes = residuals[phase..].iter().step_by(length).map(|residual| residual.size);
        let usual = median(sizes.filter(|size| !size.is_nan()).collect());
        residuals[phase..].iter_mut().step_by(length).for_each(|residual| residual.size -= usual);
    }
    residuals
}

/// Returns the series' [`Effects::unit`], and how far each value lies from the moving average around it, on the scale
/// of [`Effects::sizes`].
fn deviations_from_level(values: &[f64], window: usize, is_multiplicative: bool) -> (f64, Vec<f64>) {
    let subtract_level = |values: &[f64]| -> Vec<f64> {
        let levels = moving_average(&interpolate_gaps(values), window);
        values.iter().zip(levels).map(|(value, level)| value - level).collect()
    };
    if is_multiplicative {
        let shift = Some(SHIFT_FRACTION * mean(values.iter().copied())).filter(|&shift| shift > 0.0);
        let logs: Vec<f64> =
            values.iter().map(|value| shift.map_or(f64::NAN, |shift| libm::log(value + shift))).collect();
        (shift.unwrap_or(0.0), subtract_level(&logs))
    } else {
        let mut deviations = subtract_level(values);
        let unit = mean(deviations.iter().map(|deviation| deviation.abs())).max(0.0);
        deviations.iter_mut().for_each(|deviation| *deviation /= unit);
        (unit, deviations)
    }
}

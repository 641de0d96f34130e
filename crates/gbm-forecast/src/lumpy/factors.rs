//! Learns the factors by which the calendar and the known features multiply the rate of a lumpy series.
//!
//! A season's factor for a *slot*, such as a weekday, is the slot's total over the total that was expected. It is
//! shrunk towards 1 by as much as noise would explain. All the series first share their factors, because one sparse
//! series shows little.

use chrono::Datelike;
use gbm_base::Result;
use rayon::prelude::*;

use crate::context::Context;
use crate::effects::events::{Residual, Scale, learn_events};
use crate::effects::trees::{self, Scope};
use crate::series::history::History;
use crate::statistics::mean;
use crate::times::days::{date, weekday};

/// No stage multiplies a factor by less than this.
const MIN_FACTOR: f64 = 0.01;
/// The local rate is measured over this many entries, or over four cycles of the longest season.
const MIN_WINDOW: usize = 90;

/// A way to divide the entries into slots.
#[derive(Clone, Copy, PartialEq)]
enum Season {
    Phase(usize),
    Hour,
    Weekday,
    HourOfWeek,
    Month,
}

impl Season {
    /// Lists the seasons that all the series share.
    fn shared(context: &Context) -> Vec<Self> {
        if context.has_custom_seasons || context.request.season_lengths.as_deref() == Some(&[1]) {
            return context.season_lengths.iter().map(|&length| Self::Phase(length)).collect();
        }
        match context.panel.calendar.days_per_step().unwrap_or(f64::MAX) {
            ..1.0 => vec![Self::Hour, Self::Weekday, Self::HourOfWeek, Self::Month],
            ..7.0 => vec![Self::Weekday, Self::Month],
            ..360.0 => vec![Self::Month],
            _ => Vec::new(),
        }
    }

    fn n_slots(self) -> usize {
        match self {
            Self::Phase(length) => length,
            Self::Hour => 24,
            Self::Weekday => 7,
            Self::HourOfWeek => 7 * 24,
            Self::Month => 12,
        }
    }

    fn slot(self, history: &History, index: usize) -> usize {
        let day = || history.day(index).unwrap_or(0);
        let hour = || history.series.grid.calendar.fields(history.time(index)).hour as usize;
        match self {
            Self::Phase(length) => history.phase(index, length),
            Self::Hour => hour(),
            Self::Weekday => weekday(day()) as usize,
            Self::HourOfWeek => 24 * weekday(day()) as usize + hour(),
            Self::Month => date(day()).month0() as usize,
        }
    }
}

/// Returns the factor of each entry of each history.
pub(crate) fn learn(context: &Context, histories: &[History]) -> Result<Vec<Vec<f64>>> {
    let mut all_factors: Vec<Vec<f64>> = histories.iter().map(|history| vec![1.0; history.end]).collect();
    let usual_window = |history: &History| MIN_WINDOW.max(4 * context.seasons_of(history).last().unwrap_or(&0));
    let short_window = |history: &History| match context.panel.calendar.days_per_step() >= Some(7.0) {
        true => context.seasons_of(history).last().map_or(MIN_WINDOW, |&year| year.max(12)),
        false => usual_window(history),
    };
    for season in Season::shared(context) {
        context.check_cancelled()?;
        let count = |(history, factors): (&History, &Vec<f64>)| {
            // A month can only be told from a trend with two years, and against a rate that spans a year.
            let window = if season == Season::Month {
                history.year_within(history.values.len())
            } else {
                Some(usual_window(history))
            };
            window.map_or_else(Vec::new, |window| count_slots(history, factors, season, window))
        };
        let all_slots: Vec<Vec<Slot>> = histories.par_iter().zip(&all_factors).map(count).collect();
        let mut pooled = vec![Slot::default(); season.n_slots()];
        for (sum, own) in all_slots.iter().filter(|_| histories.len() > 1).flat_map(|own| own.iter().enumerate()) {
            pooled[sum] =
                Slot { actual: pooled[sum].actual + own.actual, expected: pooled[sum].expected + own.expected };
        }
        let shared = shrunken_ratios(&pooled);
        histories.par_iter().zip(&mut all_factors).zip(all_slots).for_each(|((history, factors), mut slots)| {
            slots.resize(shared.len(), Slot::default());
            slots.iter_mut().zip(&shared).for_each(|(slot, ratio)| slot.expected *= ratio);
            let ratios: Vec<f64> =
                shrunken_ratios(&slots).iter().zip(&shared).map(|(own, shared)| own * shared).collect();
            multiply(factors, (0..history.end).map(|index| ratios[season.slot(history, index)]));
        });
    }
    histories.par_iter().zip(&mut all_factors).for_each(|(history, factors)| {
        if let Some(season) = spike_period(history.values).map(Season::Phase) {
            let window = usual_window(history).max(4 * season.n_slots());
            let ratios = shrunken_ratios(&count_slots(history, factors, season, window));
            multiply(factors, (0..history.end).map(|index| ratios[season.slot(history, index)]));
        }
    });

    let residuals_of = |history: &History, factors: &[f64]| residuals(history.values, factors, short_window(history));
    let apply = |all_factors: &mut [Vec<f64>], all_sizes: Vec<Vec<f64>>| {
        all_factors
            .iter_mut()
            .zip(all_sizes)
            .for_each(|(own, sizes)| multiply(own, sizes.iter().map(|size| 1.0 + size)));
    };
    let n_values = histories.iter().map(|history| history.values.len()).sum();
    if context.panel.has_features() && trees::is_worth_learning(context, n_values) {
        let residuals: Vec<_> =
            histories.par_iter().zip(&all_factors).map(|(one, own)| residuals_of(one, own)).collect();
        apply(
            &mut all_factors,
            trees::predict_residuals(context, histories, Scope::NoDates, Scale::Ratio, &residuals)?.unwrap_or_default(),
        );
    }
    let events =
        learn_events(context, histories, Scale::Ratio, |index| residuals_of(&histories[index], &all_factors[index]))?;
    apply(&mut all_factors, events);
    Ok(all_factors)
}

fn multiply(factors: &mut [f64], ratios: impl Iterator<Item = f64>) {
    factors.iter_mut().zip(ratios).for_each(|(factor, ratio)| *factor *= ratio.max(MIN_FACTOR));
}

/// Compares each value with its factor times the rate of the `window` entries around it. The weights make the variance
/// of every series the same.
fn residuals(values: &[f64], factors: &[f64], window: usize) -> Vec<Residual> {
    let mut sums = vec![(0.0, 0.0)];
    for (&value, &factor) in values.iter().zip(factors) {
        let (total, exposure) = sums[sums.len() - 1];
        sums.push(if value.is_nan() { (total, exposure) } else { (total + value.max(0.0), exposure + factor) });
    }
    let compare = |(index, (&value, factor)): (usize, (&f64, &f64))| {
        let end = (index.saturating_sub(window / 2) + window).min(values.len());
        let (last, first) = (sums[end], sums[end.saturating_sub(window)]);
        let weight = factor * (last.0 - first.0) / (last.1 - first.1);
        let is_known = !value.is_nan() && weight > 0.0;
        if is_known { Residual { size: value.max(0.0) / weight - 1.0, weight } } else { Residual::default() }
    };
    let mut residuals: Vec<Residual> = values.iter().zip(factors).enumerate().map(compare).collect();
    let known = residuals.iter().filter(|residual| residual.weight > 0.0);
    let dispersion = mean(known.map(|residual| residual.weight * residual.size * residual.size));
    residuals.iter_mut().for_each(|one| one.weight = if dispersion > 0.0 { one.weight / dispersion } else { 0.0 });
    residuals
}

/// The totals of one slot, in units in which the variance of the actual total equals the expected total.
#[derive(Clone, Copy, Default)]
struct Slot {
    actual: f64,
    expected: f64,
}

fn count_slots(history: &History, factors: &[f64], season: Season, window: usize) -> Vec<Slot> {
    let mut slots = vec![Slot::default(); season.n_slots()];
    let (mut total_square, mut n_values) = (0.0, 0.0);
    let residuals = residuals(history.values, factors, window);
    for (index, Residual { size, weight }) in residuals.into_iter().enumerate().filter(|(_, one)| one.weight > 0.0) {
        let slot = &mut slots[season.slot(history, index)];
        *slot = Slot { actual: slot.actual + weight * (1.0 + size), expected: slot.expected + weight };
        (total_square, n_values) = (total_square + weight * size * size, n_values + 1.0);
    }
    // The variance that the season explains is not noise.
    let (explained, n_slots) = chi_square(&slots);
    let noise =
        if n_values > 2.0 * n_slots { ((total_square - explained) / (n_values - n_slots)).max(1e-6) } else { 1.0 };
    slots.iter().map(|slot| Slot { actual: slot.actual / noise, expected: slot.expected / noise }).collect()
}

/// Returns Pearson's statistic of the slots that expected something, and their number.
fn chi_square(slots: &[Slot]) -> (f64, f64) {
    let used = || slots.iter().filter(|slot| slot.expected > 0.0);
    (used().map(|slot| (slot.actual - slot.expected).powi(2) / slot.expected).sum(), used().count() as f64)
}

/// Returns each slot's actual total over its expected total, shrunk towards 1.
fn shrunken_ratios(slots: &[Slot]) -> Vec<f64> {
    let (statistic, n_slots) = chi_square(slots);
    // By chance the statistic is about the number of slots. Only what lies clearly above that shows true differences.
    let excess = statistic - n_slots - (2.0 * n_slots).sqrt();
    let prior = slots.iter().map(|slot| slot.expected).sum::<f64>() / excess;
    slots.iter().map(|slot| if excess > 0.0 { (slot.actual + prior) / (slot.expected + prior) } else { 1.0 }).collect()
}

/// Returns the number of entries between a series' spikes, if that is nearly always the same, as for a standing order.
fn spike_period(values: &[f64]) -> Option<usize> {
    const MIN_GAPS: usize = 4;
    let average = mean(values.iter().copied());
    let threshold = average + mean(values.iter().map(|value| (value - average).powi(2))).sqrt();
    let spikes: Vec<usize> = (0..values.len()).filter(|&index| values[index] > threshold).collect();
    let mut gaps: Vec<usize> = spikes.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort_unstable();
    let usual = *gaps.get(gaps.len() / 2)?;
    let n_usual = gaps.iter().filter(|&&gap| gap == usual).count();
    (usual > 1 && n_usual >= MIN_GAPS && 4 * n_usual >= 3 * gaps.len()).then_some(usual)
}

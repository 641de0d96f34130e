//! Sizes the band of each value of a regular series, from the errors of the other values.
//!
//! The band's edge is not a quantile of those errors, which would flag a fixed share of any series. It is extrapolated
//! from two inner quantiles, which anomalies hardly move.

use rayon::prelude::*;

use super::neighbours::mean_of_others;
use crate::context::Context;
use crate::forecast::Prediction;
use crate::series::history::History;
use crate::statistics::{mean, median, quantile};

/// The levels of the two quantiles.
const INNER_LEVELS: [f64; 2] = [0.7, 0.95];
/// An error beyond this quantile is plainly an anomaly.
const PLAIN_ANOMALY_LEVEL: f64 = 0.998;
/// The tail of normal errors has this [`tail_exponent`], and it counts as much as this many errors.
const NORMAL_TAIL_EXPONENT: f64 = 0.68;
const PRIOR_COUNT: f64 = 40.0;
/// An error counts towards its neighbours' scales as at most this many times the series' usual error.
const MAX_RELATIVE_ERROR: f64 = 3.0;
/// The weight of an error relative to the next nearer one: in time, and among the cycles of the shortest season.
const DECAY_IN_TIME: f64 = 0.9;
const DECAY_IN_CYCLES: f64 = 0.98;
/// A series' usual scale counts as much as this many nearby errors.
const USUAL_SCALE_COUNT: f64 = 30.0;
/// Errors grow as this power of the expected value, if no value is negative.
const SIZE_POWER: f64 = 0.8;
/// The first and the last value have neighbours on one side only, so their errors are this much larger.
const END_FACTOR: f64 = 1.4;
/// A margin is at least this fraction of the usual change in a step, or a series with no noise would have anomalies.
const MIN_MARGIN_IN_CHANGES: f64 = 0.05;

/// Puts a band around each expected value of each history.
pub(super) fn around(context: &Context, histories: &[History], all_expected: &[Vec<f64>]) -> Vec<Vec<Prediction>> {
    let scale =
        |(history, expected): (&History, &Vec<f64>)| error_scales(history, expected, context.seasons_of(history));
    let all_scales: Vec<Vec<f64>> = histories.par_iter().zip(all_expected).map(scale).collect();
    let mut errors = Vec::new();
    for ((history, expected), scales) in histories.iter().zip(all_expected).zip(&all_scales) {
        let own = (0..scales.len()).map(|index| (history.values[index] - expected[index]).abs() / scales[index]);
        errors.extend(own.filter(|error| error.is_finite()));
    }
    errors.par_sort_unstable_by(f64::total_cmp);
    let edge = |sorted: &[f64], level: f64| if sorted.is_empty() { 0.0 } else { extrapolate(sorted, level) };
    // Plain anomalies are not among the ordinary values that the band should hold.
    let limit = edge(&errors, PLAIN_ANOMALY_LEVEL);
    let margin = edge(&errors[..errors.partition_point(|&error| error <= limit)], context.request.coverage);
    let bands = |((history, expected), scales): ((&History, &Vec<f64>), Vec<f64>)| {
        let floor = history.floor();
        let changes = history.values.windows(2).map(|pair| (pair[1] - pair[0]).abs());
        let min_margin = MIN_MARGIN_IN_CHANGES * median(changes.filter(|change| !change.is_nan()).collect());
        let band = |(&expected, scale): (&f64, f64)| {
            let (forecast, margin) =
                (if expected < floor { floor } else { expected }, (margin * scale).max(min_margin));
            Prediction { forecast, lower: (forecast - margin).max(floor), upper: forecast + margin }
        };
        expected.iter().zip(scales).map(band).collect()
    };
    histories.par_iter().zip(all_expected).zip(all_scales).map(bands).collect()
}

/// Returns the usual size of the error of each entry. It follows the expected value, the time and the phase.
fn error_scales(history: &History, expected: &[f64], season_lengths: &[usize]) -> Vec<f64> {
    let errors: Vec<f64> =
        history.values.iter().zip(expected).map(|(value, expected)| (value - expected).abs()).collect();
    let (is_positive, magnitude) = (history.floor() == 0.0, mean(expected.iter().map(|value| value.abs())));
    let size =
        |expected: f64| if is_positive { libm::pow(expected.max(0.0) + 0.1 * magnitude, SIZE_POWER) } else { 1.0 };
    let mut scales: Vec<f64> = expected.iter().map(|&expected| size(expected)).collect();
    let in_cycles = season_lengths.first().map(|&length| (length, DECAY_IN_CYCLES));
    for (lag, decay) in [(1, DECAY_IN_TIME)].into_iter().chain(in_cycles) {
        let relative: Vec<f64> = errors.iter().zip(&scales).map(|(error, scale)| error / scale).collect();
        let mut sorted: Vec<f64> = relative.iter().copied().filter(|error| error.is_finite()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let cap = if sorted.is_empty() { 0.0 } else { MAX_RELATIVE_ERROR * quantile(&sorted, INNER_LEVELS[0]) };
        let capped = |index: usize| if relative[index] > cap { cap } else { relative[index] };
        let usual = mean((0..errors.len()).map(capped));
        // A local scale from few errors is mostly chance, so it is averaged with the series' usual one.
        let n_errors = ((errors.len() / lag) as f64).min(2.0 / (1.0 - decay));
        let weight = n_errors / (n_errors + USUAL_SCALE_COUNT);
        for (scale, local) in
            scales.iter_mut().zip(mean_of_others(errors.len(), lag, decay, |index| (capped(index), 1.0)))
        {
            *scale *= if local.is_nan() { usual.max(0.0) } else { weight * local + (1.0 - weight) * usual };
        }
    }
    [0, errors.len() - 1].into_iter().for_each(|end| scales[end] *= END_FACTOR);
    scales
}

/// Returns a quantile of ascending errors. Above the inner levels, the logarithm of a quantile is taken to be linear in
/// [`tail_position`], as in a Weibull distribution.
fn extrapolate(sorted: &[f64], level: f64) -> f64 {
    let [inner, outer] = INNER_LEVELS;
    if level <= inner {
        return quantile(sorted, level);
    }
    let weight = sorted.len() as f64 / (sorted.len() as f64 + PRIOR_COUNT);
    let exponent = weight * tail_exponent(sorted) + (1.0 - weight) * NORMAL_TAIL_EXPONENT;
    let from =
        |known: f64| quantile(sorted, known) * libm::exp(exponent * (tail_position(level) - tail_position(known)));
    // Among few errors, the outer quantile may itself be an anomaly.
    let trust = weight * weight;
    trust * from(outer).min(2.0 * from(inner))
        + (1.0 - trust) * from(inner) * (1.0 + 1.0 / (sorted.len() as f64).sqrt())
}

fn tail_position(level: f64) -> f64 {
    libm::log(-libm::log(1.0 - level))
}

/// Returns how fast the quantiles grow with [`tail_position`]. It is 1 for exponential errors.
fn tail_exponent(sorted: &[f64]) -> f64 {
    let [inner, outer] = INNER_LEVELS;
    let growth = libm::log(quantile(sorted, outer) / quantile(sorted, inner));
    let exponent = growth / (tail_position(outer) - tail_position(inner));
    // Errors that are all 0 give NaN.
    if exponent.is_nan() { NORMAL_TAIL_EXPONENT } else { exponent.clamp(NORMAL_TAIL_EXPONENT, 1.2) }
}

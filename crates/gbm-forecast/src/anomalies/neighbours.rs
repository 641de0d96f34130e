//! Predicts each entry of a series from the values before and after it.

use crate::statistics::{interpolate_gaps, least_squares_slope, mean, median, moving_average};

/// The candidates for the weight of a neighbour relative to the next nearer one.
const DECAYS: [f64; 7] = [0.1, 0.4, 0.65, 0.8, 0.9, 0.97, 0.995];
/// A value whose error is this many times the median error is left out of its neighbours' predictions.
const OUTLIER_IN_MEDIAN_ERRORS: f64 = 5.0;
/// An outlier may distort the season this many cycles away.
const CYCLES_NEAR_OUTLIER: usize = 20;

/// Returns, for each entry, the weighted mean of the others that lie a multiple of `lag` away. `terms` returns an
/// entry's value and its exposure, which is 0 for a gap. The mean is NaN where there are no others.
pub(super) fn mean_of_others(length: usize, lag: usize, decay: f64, terms: impl Fn(usize) -> (f64, f64)) -> Vec<f64> {
    let extend = |(total, exposure): (f64, f64), index: usize| match terms(index) {
        (value, weight) if weight > 0.0 && !value.is_nan() => (decay * total + value, decay * exposure + weight),
        _ => (decay * total, decay * exposure),
    };
    let (mut before, mut after) = (vec![(0.0, 0.0); length], vec![(0.0, 0.0); length]);
    for index in lag..length {
        before[index] = extend(before[index - lag], index - lag);
        let mirrored = length - 1 - index;
        after[mirrored] = extend(after[mirrored + lag], mirrored + lag);
    }
    before.iter().zip(after).map(|(before, after)| (before.0 + after.0) / (before.1 + after.1)).collect()
}

/// Returns the means of the others at the decay that predicts the values best, by a loss of a value and its prediction.
fn best_means(values: &[f64], predict: impl Fn(f64) -> Vec<f64>, loss: fn(f64) -> f64) -> Vec<f64> {
    let candidates = DECAYS.into_iter().map(|decay| {
        let means = predict(decay);
        (mean(values.iter().zip(&means).map(|(value, mean)| loss(value - mean))), means)
    });
    candidates.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, means)| means).unwrap_or_default()
}

/// Predicts each entry of a lumpy series, whose entries have these factors.
pub(super) fn expected_counts(values: &[f64], factors: &[f64]) -> Vec<f64> {
    let predict = |decay| {
        let rates = mean_of_others(values.len(), 1, decay, |index| (values[index], factors[index]));
        rates.iter().zip(factors).map(|(rate, factor)| (rate * factor).max(0.0)).collect()
    };
    best_means(values, predict, |error| error * error)
}

/// Predicts each entry of a regular series as a level plus its seasons. A second pass leaves out the outliers of the
/// first.
pub(super) fn expected_values(values: &[f64], season_lengths: &[usize]) -> Vec<f64> {
    let magnitude = mean(values.iter().map(|value| value.abs()));
    // Seasons multiply a series that is not negative. The shift gives a zero a logarithm.
    let shift = Some(0.1 * magnitude).filter(|&shift| shift > 0.0 && !values.iter().any(|&value| value < 0.0));
    let mut scaled: Vec<f64> =
        values.iter().map(|&value| shift.map_or(value, |shift| libm::log(value + shift))).collect();
    let first_pass = level_and_seasons(&scaled, season_lengths);
    let errors: Vec<f64> = scaled.iter().zip(first_pass).map(|(value, expected)| (value - expected).abs()).collect();
    let limit = OUTLIER_IN_MEDIAN_ERRORS * median(errors.iter().copied().filter(|error| !error.is_nan()).collect());
    for (index, &error) in errors.iter().enumerate().filter(|&(_, &error)| error > limit) {
        // An outlier gives errors to its neighbours and to the same phase of other cycles too, but smaller ones.
        let exceeds = |lag: usize, limit: f64| {
            [index.wrapping_sub(lag), index + lag].iter().any(|&other| errors.get(other) > Some(&limit))
        };
        let mut seasonal_lags =
            season_lengths.iter().flat_map(|length| (1..=CYCLES_NEAR_OUTLIER).map(move |cycles| cycles * length));
        if !exceeds(1, error) && !seasonal_lags.any(|lag| exceeds(lag, 2.0 * error)) {
            scaled[index] = f64::NAN;
        }
    }
    let expected = level_and_seasons(&scaled, season_lengths).into_iter();
    expected.map(|value| shift.map_or(value, |shift| libm::exp(value) - shift)).collect()
}

fn level_and_seasons(values: &[f64], season_lengths: &[usize]) -> Vec<f64> {
    let smooth = |values: &[f64], lag: usize| {
        best_means(values, |decay| mean_of_others(values.len(), lag, decay, |index| (values[index], 1.0)), f64::abs)
    };
    // Without the slope, the values at either end would be predicted too close to the middle.
    let slope =
        values.iter().rposition(|value| !value.is_nan()).map_or(0.0, |last| least_squares_slope(&values[..=last], 1.0));
    let mut expected: Vec<f64> = (0..values.len()).map(|index| slope * index as f64).collect();
    let remainder = |expected: &[f64]| Vec::from_iter(values.iter().zip(expected).map(|(value, known)| value - known));
    for &length in season_lengths.iter().filter(|&&length| 2 * length <= values.len()) {
        let mut detrended = remainder(&expected);
        let trend = moving_average(&interpolate_gaps(&detrended), length);
        detrended.iter_mut().zip(trend).for_each(|(value, trend)| *value -= trend);
        let seasonal = smooth(&detrended, length);
        // A season counts by as much as it predicts the values that it has not seen.
        let pairs = || detrended.iter().zip(&seasonal);
        let weight =
            mean(pairs().map(|(value, own)| value * own)) / mean(pairs().map(|(value, own)| own * own + 0.0 * value));
        let terms =
            seasonal.iter().map(|own| weight.clamp(0.0, 1.0) * own).map(|term| if term.is_nan() { 0.0 } else { term });
        expected.iter_mut().zip(terms).for_each(|(expected, term)| *expected += term);
    }
    let levels = smooth(&remainder(&expected), 1);
    expected.iter().zip(levels).map(|(known, level)| known + level).collect()
}

//! Estimates the seasons of a series by classical decomposition, and detects a season length from autocorrelation.
//!
//! A *cycle* is one repetition of a season, and an entry's *phase* is its index modulo the season length.

use crate::statistics::{interpolate_gaps, mean, moving_average};

/// The candidates for the weight of a cycle relative to the next. Their estimates are averaged, with the most weight on
/// the decay that has predicted the series' cycles best.
const DECAYS: [f64; 4] = [1.0, 0.8, 0.6, 0.35];
/// In a season at least this long, neighbouring phases are assumed to be alike.
const MIN_LENGTH_TO_SMOOTH: usize = 12;

/// The seasonal effects of one series.
pub(crate) struct Seasonality {
    /// Whether the effects multiply the level. Otherwise they are added to it.
    pub is_multiplicative: bool,
    /// For each season, the factor or the term of each phase.
    effects: Vec<Vec<f64>>,
    /// The fraction of the variation around the trend that the strongest season explains.
    pub strength: f64,
}

impl Seasonality {
    /// Estimates each season from what the shorter ones leave, so `season_lengths` must ascend. A season is skipped
    /// unless the values cover more than a cycle and a half.
    pub fn fit(values: &[f64], season_lengths: &[usize], is_multiplicative: bool) -> Self {
        let mut remainder: Vec<f64> =
            if is_multiplicative { values.iter().map(|&value| libm::log(value)).collect() } else { values.into() };
        let mut seasonality = Self { is_multiplicative, effects: Vec::new(), strength: 0.0 };
        for &length in season_lengths.iter().filter(|&&length| 2 * values.len() >= 3 * length + 2) {
            let trend = moving_average(&interpolate_gaps(&remainder), length);
            let detrended: Vec<f64> = remainder.iter().zip(trend).map(|(value, trend)| value - trend).collect();
            let (mut effects, strength) = estimate_effects(&detrended, length);
            // Centring makes the factors average 1, or the terms 0.
            let centre = match is_multiplicative {
                true => libm::log(mean(effects.iter().map(|&effect| libm::exp(effect)))),
                false => mean(effects.iter().copied()),
            };
            effects.iter_mut().for_each(|effect| *effect -= centre);
            remainder.iter_mut().zip(effects.iter().cycle()).for_each(|(value, effect)| *value -= effect);
            if is_multiplicative {
                effects.iter_mut().for_each(|effect| *effect = libm::exp(*effect));
            }
            seasonality.effects.push(effects);
            seasonality.strength = seasonality.strength.max(strength);
        }
        seasonality
    }

    /// Returns the combined factor or term of all the seasons at an index, which may lie past the fitted values.
    pub fn effect(&self, index: usize) -> f64 {
        let by_season = self.effects.iter().map(|effects| effects[index % effects.len()]);
        if self.is_multiplicative { by_season.product() } else { by_season.sum() }
    }

    pub fn remove(&self, value: f64, index: usize) -> f64 {
        if self.is_multiplicative { value / self.effect(index) } else { value - self.effect(index) }
    }

    pub fn restore(&self, value: f64, index: usize) -> f64 {
        if self.is_multiplicative { value * self.effect(index) } else { value + self.effect(index) }
    }

    /// Returns each season's largest factor over its smallest, multiplied together. It is 1 if the seasons are
    /// additive.
    pub fn factor_ratio(&self) -> f64 {
        let ratio = |factors: &Vec<f64>| {
            factors.iter().copied().fold(0.0, f64::max) / factors.iter().copied().fold(f64::MAX, f64::min)
        };
        if self.is_multiplicative { self.effects.iter().map(ratio).product() } else { 1.0 }
    }
}

/// An exponentially weighted mean of the values in one phase.
#[derive(Clone, Copy, Default)]
struct PhaseMean {
    weighted_sum: f64,
    total_weight: f64,
    total_squared_weight: f64,
}

impl PhaseMean {
    fn add(&mut self, value: f64, decay: f64) {
        self.weighted_sum = decay * self.weighted_sum + value;
        self.total_weight = decay * self.total_weight + 1.0;
        self.total_squared_weight = decay * decay * self.total_squared_weight + 1.0;
    }

    fn has_values(&self) -> bool {
        self.total_weight > 0.0
    }

    fn mean(&self) -> f64 {
        self.weighted_sum / self.total_weight
    }

    /// Returns the variance of the mean, over that of one value.
    fn relative_variance(&self) -> f64 {
        self.total_squared_weight / (self.total_weight * self.total_weight)
    }
}

/// The means of all the phases under one of [`DECAYS`], and how well they predicted each next cycle.
struct DecayFit {
    phases: Vec<PhaseMean>,
    n_predictions: f64,
    total_squared_error: f64,
    /// The estimated variance of a value around its phase's true effect. It is infinite if nothing was predicted.
    noise_variance: f64,
}

fn fit_decay(detrended: &[f64], season_length: usize, decay: f64) -> DecayFit {
    let mut phases = vec![PhaseMean::default(); season_length];
    let (mut n_predictions, mut total_squared_error) = (0.0, 0.0);
    // The expected total squared error, if the noise had a variance of 1.
    let mut expected_error = 0.0;
    for (index, &value) in detrended.iter().enumerate().filter(|(_, value)| !value.is_nan()) {
        let phase = &mut phases[index % season_length];
        if phase.has_values() {
            total_squared_error += (value - phase.mean()).powi(2);
            expected_error = expected_error + 1.0 + phase.relative_variance();
            n_predictions += 1.0;
        }
        phase.add(value, decay);
    }
    let noise_variance = if n_predictions > 0.0 { total_squared_error / expected_error } else { f64::INFINITY };
    DecayFit { phases, n_predictions, total_squared_error, noise_variance }
}

/// Returns the effect of each phase, and the season's strength. An effect is the phase's mean, shrunk towards zero by
/// as much as noise would explain.
fn estimate_effects(detrended: &[f64], season_length: usize) -> (Vec<f64>, f64) {
    let fits = DECAYS.map(|decay| fit_decay(detrended, season_length, decay));
    let min_error = fits.iter().map(|fit| fit.total_squared_error).fold(f64::MAX, f64::min).max(f64::MIN_POSITIVE);
    let mut effects = vec![0.0; season_length];
    let (mut total_weight, mut strength) = (0.0, 0.0);
    for DecayFit { phases, n_predictions, total_squared_error, noise_variance } in fits {
        let weight = libm::pow(min_error / total_squared_error.max(min_error), 0.25 * n_predictions);
        let observed_phases = || phases.iter().filter(|phase| phase.has_values());
        let raw_mean_square = mean(observed_phases().map(|phase| phase.mean().powi(2)));
        let mut means: Vec<f64> =
            phases.iter().map(|phase| if phase.has_values() { phase.mean() } else { 0.0 }).collect();

        let mut error_variance = noise_variance * mean(observed_phases().map(PhaseMean::relative_variance));
        let mut mean_square = raw_mean_square;
        if season_length >= MIN_LENGTH_TO_SMOOTH && error_variance.is_finite() {
            error_variance = smooth_across_phases(&mut means, error_variance);
            mean_square = mean(means.iter().map(|effect| effect * effect));
        }
        let shrinkage = (1.0 - (1.0 + 1.0 / (season_length as f64).sqrt()) * error_variance / mean_square).max(0.0);
        effects.iter_mut().zip(means).for_each(|(effect, phase_mean)| *effect += weight * shrinkage * phase_mean);

        let explained_fraction = (1.0 - noise_variance / (raw_mean_square + noise_variance)).max(0.0);
        strength += weight * explained_fraction * shrinkage;
        total_weight += weight;
    }
    (effects.into_iter().map(|effect| effect / total_weight).collect(), strength / total_weight)
}

/// Moves each effect towards the mean of itself and its two neighbours, by as much as `error_variance` explains of
/// their differences. Returns the error variance that remains.
fn smooth_across_phases(effects: &mut [f64], error_variance: f64) -> f64 {
    let length = effects.len();
    let local_mean =
        |phase: usize| (effects[(phase + length - 1) % length] + effects[phase] + effects[(phase + 1) % length]) / 3.0;
    let local_means: Vec<f64> = (0..length).map(local_mean).collect();
    let roughness = mean(effects.iter().zip(&local_means).map(|(effect, local)| (effect - local).powi(2)));
    let fraction = if roughness > 0.0 { (2.0 / 3.0 * error_variance / roughness).min(1.0) } else { 0.0 };
    effects.iter_mut().zip(local_means).for_each(|(effect, local)| *effect += fraction * (local - *effect));
    error_variance * (1.0 - fraction * (4.0 - 2.0 * fraction) / 3.0)
}

/// Returns the season length that the series share, if there is one. It is the first lag at which the pooled
/// autocorrelation of their differences has a significant peak that is nearly as high as the highest.
pub(crate) fn detect_season_length<'a>(all_series: impl Iterator<Item = &'a [f64]>) -> Option<usize> {
    const MAX_LENGTH: usize = 400;
    const MAX_SERIES: usize = 500;
    const MAX_VALUES: usize = 6 * MAX_LENGTH;
    /// A peak must be above this many standard errors, and above `MIN_CORRELATION`.
    const MIN_STANDARD_ERRORS: f64 = 3.5;
    const MIN_CORRELATION: f64 = 0.08;
    const MIN_FRACTION_OF_HIGHEST: f64 = 0.7;

    // For each lag, the sum of the standardised products and their count.
    let (mut sums, mut counts) = (vec![0.0; MAX_LENGTH + 2], vec![0.0_f64; MAX_LENGTH + 2]);
    for values in all_series.take(MAX_SERIES) {
        let values = &values[values.len().saturating_sub(MAX_VALUES)..];
        let changes: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let centre = mean(changes.iter().copied());
        let variance = mean(changes.iter().map(|change| (change - centre).powi(2)));
        if variance > 0.0 {
            for (lag, (sum, count)) in sums.iter_mut().zip(&mut counts).enumerate().take(values.len() / 2).skip(1) {
                let products = changes.iter().zip(&changes[lag..]).map(|(a, b)| (a - centre) * (b - centre) / variance);
                for product in products.filter(|product| !product.is_nan()) {
                    *sum += product;
                    *count += 1.0;
                }
            }
        }
    }
    let correlation = |lag: usize| sums[lag] / counts[lag].max(1.0);
    let is_peak = |&lag: &usize| {
        correlation(lag) > (MIN_STANDARD_ERRORS / counts[lag].sqrt()).max(MIN_CORRELATION)
            && correlation(lag) >= correlation(lag - 1).max(correlation(lag + 1))
    };
    let highest = (2..=MAX_LENGTH).filter(is_peak).map(correlation).fold(0.0, f64::max);
    (2..=MAX_LENGTH).filter(is_peak).find(|&lag| correlation(lag) > MIN_FRACTION_OF_HIGHEST * highest)
}

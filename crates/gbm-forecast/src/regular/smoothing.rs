//! Forecasts one series by exponential smoothing, after clipping its outliers and removing its seasons.
//!
//! No parameter is optimised. Each kind of trend is run with several smoothing rates side by side, and the runs are
//! averaged with weights that depend on their past errors. That is fast enough to repeat from every forecast origin, so
//! no training example has seen its own future.

use super::outliers::clip_outliers;
use super::season::Seasonality;
use crate::statistics::{least_squares_slope, mean, weighted_mean};

const N_RATES: usize = 8;
/// The smoothing rates of the level, often called alpha.
const RATES: [f64; N_RATES] = [0.03, 0.1, 0.18, 0.3, 0.45, 0.6, 0.8, 1.0];
/// A run's weight is proportional to `error ^ -(selectivity * effective count of values)`. Past errors say less about
/// the best trend than about the best rate, so the selectivity among trends is lower.
const RATE_SELECTIVITY: f64 = 0.5;
const TREND_SELECTIVITY: f64 = 0.15;
/// Smoothing reads this many cycles of the longest season, or [`MIN_WINDOW`] entries if that is more.
const WINDOW_CYCLES: usize = 8;
const MIN_WINDOW: usize = 300;
/// An error moves the slope as at most this many mean errors, so that a step in the level does not pass for a trend.
const MAX_ERROR_FOR_SLOPE: f64 = 2.5;
/// The mean error is known well enough for that after this many values.
const MIN_VALUES_TO_LIMIT: f64 = 24.0;
/// The largest size of the logarithm of the growth in one step.
const MAX_LOG_GROWTH: f64 = 0.5;

/// A kind of trend: how its slope is learned and extrapolated.
#[derive(Clone, Copy)]
struct Trend {
    /// The initial slope, as a fraction of the series' least-squares slope.
    initial_slope: f64,
    /// The fraction of each correction of the level that the slope gets too, often called beta.
    slope_rate: f64,
    /// The factor by which the slope shrinks in each step.
    damping: f64,
    /// The trend's weight before any value is seen.
    prior: f64,
    /// Whether the slope is a fixed fraction of the level.
    is_exponential: bool,
}

pub(crate) const N_TRENDS: usize = 6;
const TRENDS: [Trend; N_TRENDS] = [
    // No trend.
    Trend { initial_slope: 0.0, slope_rate: 0.0, damping: 1.0, prior: 1.0, is_exponential: false },
    // Half of the series' slope, as in the Theta method.
    Trend { initial_slope: 0.5, slope_rate: 0.0, damping: 1.0, prior: 2.0, is_exponential: false },
    // The full slope.
    Trend { initial_slope: 1.0, slope_rate: 0.0, damping: 1.0, prior: 2.0, is_exponential: false },
    // A damped slope that adapts slowly.
    Trend { initial_slope: 1.0, slope_rate: 0.08, damping: 0.98, prior: 1.0, is_exponential: false },
    // A damped slope that adapts quickly.
    Trend { initial_slope: 1.0, slope_rate: 0.3, damping: 0.88, prior: 1.0, is_exponential: false },
    // Exponential growth.
    Trend { initial_slope: 0.0, slope_rate: 0.0, damping: 0.99, prior: 0.1, is_exponential: true },
];

/// The state of one kind of trend after the last value, averaged over the rates.
#[derive(Clone, Copy, Default)]
pub(crate) struct TrendState {
    /// The trend's weight in the forecast. The weights of all the trends add up to 1.
    pub weight: f64,
    level: f64,
    slope: f64,
}

/// Exponential smoothing, fitted to one series up to one origin.
pub(crate) struct Smoother {
    pub seasonality: Seasonality,
    /// The values that were smoothed: the latest ones, with outliers clipped and seasons removed.
    pub deseasonalised: Vec<f64>,
    /// The state of each of [`TRENDS`].
    pub trends: [TrendState; N_TRENDS],
    /// The mean absolute error of the recent forecasts one step ahead. It is above zero.
    pub one_step_error: f64,
    /// The weighted mean of the smoothing rates.
    pub rate: f64,
    /// The logarithm of the factor by which the series grows in a step, or 0 if some value is not positive.
    log_growth: f64,
}

/// Returns how many of the latest of `n_values` values smoothing reads.
pub(crate) fn window_length(n_values: usize, season_lengths: &[usize]) -> usize {
    (WINDOW_CYCLES * longest_repeated_season(n_values, season_lengths)).max(MIN_WINDOW).min(n_values)
}

/// Returns the length of the longest season that fits twice into `n_values` values, or 0.
fn longest_repeated_season(n_values: usize, season_lengths: &[usize]) -> usize {
    season_lengths.iter().copied().filter(|&length| 2 * length <= n_values).max().unwrap_or(0)
}

impl Smoother {
    /// Smooths a series whose last value is not missing.
    pub fn fit(values: &[f64], season_lengths: &[usize]) -> Self {
        let longest_season = longest_repeated_season(values.len(), season_lengths);
        let window = &values[values.len() - window_length(values.len(), season_lengths)..];
        let first_observed = window.iter().position(|value| !value.is_nan()).unwrap_or(0);
        let values = clip_outliers(&window[first_observed..], season_lengths);
        let magnitude = mean(values.iter().map(|value| value.abs()));
        let is_well_above_zero = values.iter().all(|&value| value.is_nan() || value > 0.01 * magnitude);
        let seasonality = Seasonality::fit(&values, season_lengths, is_well_above_zero);
        let deseasonalised: Vec<f64> =
            values.iter().enumerate().map(|(index, &value)| seasonality.remove(value, index)).collect();

        // Each error counts `decay` times as much as the next. The fit of the slope remembers twice as far back.
        let decay = 1.0 - 1.0 / (60.0 + 4.0 * longest_season as f64);
        let slope_decay = 1.0 - (1.0 - decay) * 0.5;
        let n_observed = deseasonalised.iter().filter(|value| !value.is_nan()).count() as f64;
        // A slope through few values is mostly chance, so it is shrunk towards zero.
        let shrinkage = (1.0 - 2.0 / n_observed).max(0.0).sqrt();
        let fit_slope = |values: &[f64]| least_squares_slope(values, slope_decay) * shrinkage;
        let log_growth = if deseasonalised.iter().any(|&value| value <= 0.0) {
            0.0
        } else {
            let logs = Vec::from_iter(deseasonalised.iter().map(|&value| libm::log(value)));
            fit_slope(&logs).clamp(-MAX_LOG_GROWTH, MAX_LOG_GROWTH)
        };
        let slope = fit_slope(&deseasonalised);
        let runs = TRENDS.map(|trend| smooth(&deseasonalised, trend, slope, libm::expm1(log_growth), decay));

        let min_error = runs.iter().flat_map(|run| run.errors).fold(f64::MAX, f64::min).max(f64::MIN_POSITIVE);
        let effective_count = (1.0 - libm::pow(decay, n_observed)) / (1.0 - decay);
        let mut trends = [TrendState::default(); N_TRENDS];
        let (mut error_sum, mut rate_sum) = (0.0, 0.0);
        for ((run, trend), state) in runs.iter().zip(&TRENDS).zip(&mut trends) {
            let trend_error = run.errors.into_iter().fold(f64::MAX, f64::min).max(min_error);
            let rate_weights = run
                .errors
                .map(|error| libm::pow(trend_error / error.max(trend_error), RATE_SELECTIVITY * effective_count));
            let average = |by_rate: &[f64; N_RATES]| weighted_mean(by_rate.iter().copied().zip(rate_weights));
            let weight = trend.prior * libm::pow(min_error / trend_error, TREND_SELECTIVITY * effective_count);
            *state = TrendState { weight, level: average(&run.levels), slope: average(&run.slopes) };
            error_sum += weight * average(&run.errors);
            rate_sum += weight * average(&RATES);
        }
        let total_weight: f64 = trends.iter().map(|state| state.weight).sum();
        trends.iter_mut().for_each(|state| state.weight /= total_weight);

        // A very short series has hardly any errors to measure, so a fraction of its magnitude is added to them.
        let prior_error = if n_observed < 6.0 { 0.3 * magnitude / (n_observed * n_observed * n_observed) } else { 0.0 };
        let one_step_error = (error_sum / total_weight + prior_error).max(1e-9 * magnitude).max(f64::MIN_POSITIVE);
        Self { seasonality, deseasonalised, trends, one_step_error, rate: rate_sum / total_weight, log_growth }
    }

    /// Returns the deseasonalised value `lag` steps before the origin, or NaN if there is none. Lag 1 is the last
    /// value.
    pub fn lagged(&self, lag: usize) -> f64 {
        self.deseasonalised.len().checked_sub(lag).map_or(f64::NAN, |index| self.deseasonalised[index])
    }

    /// Forecasts the level by one of [`TRENDS`].
    pub fn trend_forecast(&self, trend: usize, step: usize) -> f64 {
        let TrendState { level, slope, .. } = self.trends[trend];
        let Trend { damping, is_exponential, .. } = TRENDS[trend];
        // This is damping + damping^2 + ... + damping^step.
        let damped_steps = |step: usize| match damping {
            1.0 => step as f64,
            _ => damping * (1.0 - libm::pow(damping, step as f64)) / (1.0 - damping),
        };
        if is_exponential {
            // Growth is extrapolated for no more steps than were observed.
            level * libm::exp(self.log_growth * damped_steps(step.min(self.deseasonalised.len())))
        } else {
            level + slope * damped_steps(step)
        }
    }

    /// Forecasts the level, which is the value without its seasons.
    pub fn level(&self, step: usize) -> f64 {
        weighted_mean((0..N_TRENDS).map(|trend| (self.trend_forecast(trend, step), self.trends[trend].weight)))
    }

    /// Forecasts the value, with its seasons.
    pub fn forecast(&self, step: usize) -> f64 {
        self.seasonality.restore(self.level(step), self.index_of(step))
    }

    /// Returns the factor by which the seasons multiply the level. It is 1 if they are additive.
    pub fn seasonal_factor(&self, step: usize) -> f64 {
        if self.seasonality.is_multiplicative { self.seasonality.effect(self.index_of(step)) } else { 1.0 }
    }

    /// Returns the typical error of [`Self::level`], which grows with the step.
    pub fn error_scale(&self, step: usize) -> f64 {
        self.one_step_error * (1.0 + (self.rate * self.rate + 0.02) * (step - 1) as f64).sqrt()
    }

    /// Returns the index of a step ahead, counted from the start of `deseasonalised`.
    fn index_of(&self, step: usize) -> usize {
        self.deseasonalised.len() - 1 + step
    }
}

/// The final state of one kind of trend, for each of [`RATES`].
struct Run {
    levels: [f64; N_RATES],
    slopes: [f64; N_RATES],
    /// The mean absolute errors one step ahead, in which each error counts `decay` times as much as the next.
    errors: [f64; N_RATES],
}

/// Runs exponential smoothing with one kind of trend and every rate. `slope` is the series' least-squares slope, and
/// `growth` is the fraction by which it grows in a step.
fn smooth(values: &[f64], trend: Trend, slope: f64, growth: f64, decay: f64) -> Run {
    let mut run =
        Run { levels: [values[0]; N_RATES], slopes: [trend.initial_slope * slope; N_RATES], errors: [0.0; N_RATES] };
    let (mut n_observed, mut total_weight) = (1.0, 0.0);
    for &value in &values[1..] {
        for i in 0..N_RATES {
            run.slopes[i] = if trend.is_exponential { growth * run.levels[i] } else { trend.damping * run.slopes[i] };
            run.levels[i] += run.slopes[i];
        }
        if value.is_nan() {
            continue;
        }
        n_observed += 1.0;
        total_weight = decay * total_weight + 1.0;
        // With this minimum, the level starts as the mean of all the values so far.
        let min_rate = 1.0 / n_observed;
        let error_limit = MAX_ERROR_FOR_SLOPE / total_weight;
        let early_allowance = if n_observed < MIN_VALUES_TO_LIMIT { f64::INFINITY } else { 0.0 };
        for (i, &rate) in RATES.iter().enumerate() {
            let error = value - run.levels[i];
            let limit = error_limit * run.errors[i] + early_allowance;
            run.errors[i] = decay * run.errors[i] + error.abs();
            run.levels[i] += error * if rate > min_rate { rate } else { min_rate };
            run.slopes[i] += error.max(-limit).min(limit) * rate * trend.slope_rate;
        }
    }
    Run { errors: run.errors.map(|sum| sum / total_weight.max(1.0)), ..run }
}

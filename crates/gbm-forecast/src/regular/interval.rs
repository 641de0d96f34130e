//! Sizes prediction intervals from the errors of earlier forecasts.
//!
//! The width comes from quantiles of those errors, blended with a theoretical width if the errors are few. All errors
//! and margins here are in units of an example's `interval_scale`.

use crate::statistics::{mean, quantile};

/// The theoretical width counts as much as this many independent errors.
const PRIOR_COUNT: f64 = 6.0;
/// Errors are clipped to this size. A larger error comes from a break in the series, which has already raised the
/// scale.
const MAX_ERROR: f64 = 8.0;
/// The growth exponent that is assumed without errors, and the largest that errors can give.
const PRIOR_EXPONENT: f64 = 0.1;
const MAX_EXPONENT: f64 = 0.7;

/// The error of one earlier forecast.
pub(crate) struct PastError {
    /// The number of steps ahead, from 1.
    pub step: usize,
    /// The actual value minus the forecast.
    pub error: f64,
}

/// The width of the prediction interval at each step ahead.
pub(crate) struct Interval {
    /// The margins grow as this power of the step, on top of the growth of their unit.
    growth_exponent: f64,
    /// The distances below and above the forecast, one step ahead.
    first_margins: [f64; 2],
}

impl Interval {
    /// Fits the interval to errors that are correlated, and together worth `effective_count` independent ones. The next
    /// errors are expected to be `shrinkage` times as large.
    pub fn calibrate(errors: &[PastError], effective_count: f64, shrinkage: f64, coverage: f64) -> Self {
        let data_weight = if errors.is_empty() { 0.0 } else { effective_count / (effective_count + PRIOR_COUNT) };

        // The exponent comes from a regression of the logarithm of an error's size on that of its step.
        let log_step = |past: &PastError| libm::log(past.step as f64);
        let log_size = |past: &PastError| libm::log(past.error.abs() + 0.5);
        let centre = mean(errors.iter().map(log_step));
        let covariance = mean(errors.iter().map(|past| (log_step(past) - centre) * log_size(past)));
        let slope = covariance / mean(errors.iter().map(|past| (log_step(past) - centre).powi(2)));
        let fitted_exponent = if slope > 0.0 { (data_weight * 1.6 * slope).min(MAX_EXPONENT) } else { 0.0 };
        let growth_exponent = fitted_exponent + (1.0 - data_weight) * PRIOR_EXPONENT;

        let rescale_to_first_step =
            |past: &PastError| (past.error / libm::pow(past.step as f64, growth_exponent)).clamp(-MAX_ERROR, MAX_ERROR);
        let mut sorted: Vec<f64> = errors.iter().map(rescale_to_first_step).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let error_quantile = |level: f64| if sorted.is_empty() { 0.0 } else { quantile(&sorted, level) };
        let below = (-error_quantile((1.0 - coverage) / 2.0)).max(0.0);
        let above = error_quantile((1.0 + coverage) / 2.0).max(0.0);

        // The sign of past errors says less about the next error than their size does, so each margin moves halfway
        // towards a symmetric one.
        let symmetric = below.midpoint(above);
        // A small sample misses large errors.
        let adjustment = shrinkage + 1.0 / effective_count.max(4.0).sqrt();
        // This is the margin of a logistic distribution, with an allowance for errors larger than the fitted ones.
        let prior_margin = 0.9 * libm::log((1.0 + coverage) / (1.0 - coverage));
        let blend =
            |margin: f64| data_weight * margin.midpoint(symmetric) * adjustment + (1.0 - data_weight) * prior_margin;
        Self { growth_exponent, first_margins: [below, above].map(blend) }
    }

    /// Returns the distances below and above the forecast, `step` steps ahead.
    pub fn margins(&self, step: usize) -> [f64; 2] {
        self.first_margins.map(|margin| margin * libm::pow(step as f64, self.growth_exponent))
    }
}

//! Squared error, and the Poisson, gamma and Tweedie deviances, which predict the exponential of the score.
//!
//! Each of these losses returns the derivatives of half its value. So the hessian of squared error counts rows.

use gbm_base::Result;
use gbm_base::numeric::math::exp;
use libm::{log, pow};

use super::aggregates::RowAggregates;
use super::initial_score::{MIN_MEAN, moment_ratio};
use super::objective::LeafStep;
use super::pointwise::PointwiseLoss;

pub(super) struct Squared;

impl PointwiseLoss for Squared {
    #[inline(always)]
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let error = score - target;
        (error * error, error, 1.0)
    }

    /// Returns the mean residual. Subtracting from zero, unlike negating, never gives a negative zero.
    fn initial_score(&self, rows: &dyn RowAggregates) -> Result<f64> {
        Ok(0.0 - moment_ratio(rows)?)
    }
}

/// Returns the constant score that minimises a Tweedie deviance. The moments must be [`observed_and_expected`].
fn log_mean(rows: &dyn RowAggregates) -> Result<f64> {
    let mean = moment_ratio(rows)?;
    Ok(log(if mean > 0.0 { mean } else { MIN_MEAN }))
}

/// Returns the two terms of the Tweedie gradient, `expected - observed`. The power is 1 for Poisson and 2 for gamma.
#[inline(always)]
fn observed_and_expected(target: f64, score: f64, power: f64) -> [f64; 2] {
    [target * exp((1.0 - power) * score), exp((2.0 - power) * score)]
}

pub(super) struct Poisson;

impl PointwiseLoss for Poisson {
    const LEAF_STEP: LeafStep = LeafStep::BoundedNewton;
    const HESSIAN_FACTOR: f64 = 2.0;

    #[inline(always)]
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let mean = exp(score);
        (2.0 * (mean - target * score), mean - target, mean)
    }

    fn initial_score(&self, rows: &dyn RowAggregates) -> Result<f64> {
        log_mean(rows)
    }

    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        observed_and_expected(target, score, 1.0)
    }

    fn constant_term(&self, target: f64) -> Option<f64> {
        Some(if target > 0.0 { 2.0 * target * (log(target) - 1.0) } else { 0.0 })
    }
}

pub(super) struct Gamma;

impl PointwiseLoss for Gamma {
    const LEAF_STEP: LeafStep = LeafStep::BoundedNewton;

    #[inline(always)]
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let ratio = target * exp(-score);
        (2.0 * (ratio + score), 1.0 - ratio, ratio)
    }

    fn initial_score(&self, rows: &dyn RowAggregates) -> Result<f64> {
        log_mean(rows)
    }

    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        observed_and_expected(target, score, 2.0)
    }

    fn constant_term(&self, target: f64) -> Option<f64> {
        Some(-2.0 * (log(target) + 1.0))
    }
}

pub(super) struct Tweedie {
    /// The variance is proportional to the mean raised to this power.
    pub power: f64,
}

impl PointwiseLoss for Tweedie {
    const LEAF_STEP: LeafStep = LeafStep::BoundedNewton;

    #[inline(always)]
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let (a, b) = (1.0 - self.power, 2.0 - self.power);
        let [observed, expected] = observed_and_expected(target, score, self.power);
        (expected * (2.0 / b) - observed * (2.0 / a), expected - observed, b * expected - a * observed)
    }

    fn initial_score(&self, rows: &dyn RowAggregates) -> Result<f64> {
        log_mean(rows)
    }

    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        observed_and_expected(target, score, self.power)
    }

    fn constant_term(&self, target: f64) -> Option<f64> {
        let (a, b) = (1.0 - self.power, 2.0 - self.power);
        Some(2.0 / (a * b) * pow(target, b))
    }
}

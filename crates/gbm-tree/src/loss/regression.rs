//! Squared error, and the deviances whose mean is the exponential of the score.

use gbm_base::Result;
use gbm_base::numeric::math::exp;
use libm::{log, pow};

use super::pointwise::{PointwiseLoss, ratio};
use super::{Step, Totals};

/// Its derivatives are those of half the squared error, so that the hessian counts rows.
pub(super) struct Squared;

impl PointwiseLoss for Squared {
    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let error = score - target;
        (error * error, error, 1.0)
    }

    fn start(&self, rows: &dyn Totals) -> Result<f64> {
        Ok(0.0 - ratio(rows)?)
    }
}

/// The best constant under the Tweedie deviance, from the sums of [`observed_and_expected`].
fn log_mean(rows: &dyn Totals) -> Result<f64> {
    ratio(rows).map(|mean| log(if mean > 0.0 { mean } else { 1e-9 }))
}

/// The two parts of the Tweedie gradient. Poisson's is that of power 1, and gamma's that of power 2.
#[inline(always)]
fn observed_and_expected(target: f64, score: f64, power: f64) -> [f64; 2] {
    [target * exp((1.0 - power) * score), exp((2.0 - power) * score)]
}

/// As for the two below, the derivatives are those of half the deviance.
pub(super) struct Poisson;

impl PointwiseLoss for Poisson {
    const STEP: Step = Step::BoundedNewton;
    const DAMPING: f64 = 2.0;

    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let mean = exp(score);
        (2.0 * (mean - target * score), mean - target, mean)
    }

    fn start(&self, rows: &dyn Totals) -> Result<f64> {
        log_mean(rows)
    }

    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        observed_and_expected(target, score, 1.0)
    }

    fn constant(&self, target: f64) -> Option<f64> {
        Some(if target > 0.0 { 2.0 * target * (log(target) - 1.0) } else { 0.0 })
    }
}

pub(super) struct Gamma;

impl PointwiseLoss for Gamma {
    const STEP: Step = Step::BoundedNewton;

    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let ratio = target * exp(-score);
        (2.0 * (ratio + score), 1.0 - ratio, ratio)
    }

    fn start(&self, rows: &dyn Totals) -> Result<f64> {
        log_mean(rows)
    }

    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        observed_and_expected(target, score, 2.0)
    }

    fn constant(&self, target: f64) -> Option<f64> {
        Some(-2.0 * (log(target) + 1.0))
    }
}

pub(super) struct Tweedie(pub f64);

impl PointwiseLoss for Tweedie {
    const STEP: Step = Step::BoundedNewton;

    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let (a, b) = (1.0 - self.0, 2.0 - self.0);
        let [observed, expected] = observed_and_expected(target, score, self.0);
        (expected * (2.0 / b) - observed * (2.0 / a), expected - observed, b * expected - a * observed)
    }

    fn start(&self, rows: &dyn Totals) -> Result<f64> {
        log_mean(rows)
    }

    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        observed_and_expected(target, score, self.0)
    }

    fn constant(&self, target: f64) -> Option<f64> {
        let (a, b) = (1.0 - self.0, 2.0 - self.0);
        Some(2.0 / (a * b) * pow(target, b))
    }
}

//! Squared error, and the deviances whose mean is the exponential of the score.

use libm::{log, pow};

use super::Step;
use super::pointwise::PointwiseLoss;
use crate::data::Dataset;
use crate::numeric::math::exp;

/// Its derivatives are those of half the squared error, so that the hessian counts rows.
pub(super) struct Squared;

impl PointwiseLoss for Squared {
    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let error = score - target;
        (error * error, error, 1.0)
    }

    fn start(&self, dataset: &Dataset) -> f64 {
        dataset.sum(|row| dataset.target[row] - dataset.offset_of(row)) / dataset.total_weight()
    }
}

/// The best constant under the Tweedie deviance, of which Poisson's is power 1 and gamma's power 2.
fn log_mean(dataset: &Dataset, power: f64) -> f64 {
    let scaled =
        |row, exponent: f64| if dataset.offset.is_some() { exp(exponent * dataset.offset_of(row)) } else { 1.0 };
    let observed = dataset.sum(|row| dataset.target[row] * scaled(row, 1.0 - power));
    let mean = observed / dataset.sum(|row| scaled(row, 2.0 - power));
    log(if mean > 0.0 { mean } else { 1e-9 })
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

    fn start(&self, dataset: &Dataset) -> f64 {
        log_mean(dataset, 1.0)
    }

    fn constant(&self, dataset: &Dataset) -> f64 {
        let term = |target: f64| if target > 0.0 { target * (log(target) - 1.0) } else { 0.0 };
        2.0 * dataset.sum(|row| term(dataset.target[row]))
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

    fn start(&self, dataset: &Dataset) -> f64 {
        log_mean(dataset, 2.0)
    }

    fn constant(&self, dataset: &Dataset) -> f64 {
        -2.0 * dataset.sum(|row| log(dataset.target[row]) + 1.0)
    }
}

pub(super) struct Tweedie(pub f64);

impl PointwiseLoss for Tweedie {
    const STEP: Step = Step::BoundedNewton;

    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let (a, b) = (1.0 - self.0, 2.0 - self.0);
        let (observed, expected) = (target * exp(a * score), exp(b * score));
        (expected * (2.0 / b) - observed * (2.0 / a), expected - observed, b * expected - a * observed)
    }

    fn start(&self, dataset: &Dataset) -> f64 {
        log_mean(dataset, self.0)
    }

    fn constant(&self, dataset: &Dataset) -> f64 {
        let (a, b) = (1.0 - self.0, 2.0 - self.0);
        2.0 / (a * b) * dataset.sum(|row| pow(dataset.target[row], b))
    }
}

//! Squared error, and the deviances whose mean is the exponential of the score.

use libm::{log, pow};

use super::Step;
use super::pointwise::Formula;
use crate::math::exp;
use crate::sample::Sample;

/// Its derivatives are those of half the squared error, so that the hessian counts rows.
pub(super) struct Squared;

impl Formula for Squared {
    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let error = score - target;
        (error * error, error, 1.0)
    }

    fn start(&self, sample: &Sample) -> f64 {
        sample.sum(|row| sample.target[row] - sample.offset_of(row)) / sample.total_weight()
    }
}

/// The best constant under the Tweedie deviance, of which Poisson's is power 1 and gamma's power 2.
fn log_mean(sample: &Sample, power: f64) -> f64 {
    let scaled = |row, exponent: f64| if sample.offset.is_some() { exp(exponent * sample.offset_of(row)) } else { 1.0 };
    let observed = sample.sum(|row| sample.target[row] * scaled(row, 1.0 - power));
    let mean = observed / sample.sum(|row| scaled(row, 2.0 - power));
    log(if mean > 0.0 { mean } else { 1e-9 })
}

/// As for the two below, the derivatives are those of half the deviance.
pub(super) struct Poisson;

impl Formula for Poisson {
    const STEP: Step = Step::BoundedNewton;
    const DAMPING: f64 = 2.0;

    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let mean = exp(score);
        (2.0 * (mean - target * score), mean - target, mean)
    }

    fn start(&self, sample: &Sample) -> f64 {
        log_mean(sample, 1.0)
    }

    fn constant(&self, sample: &Sample) -> f64 {
        let term = |target: f64| if target > 0.0 { target * (log(target) - 1.0) } else { 0.0 };
        2.0 * sample.sum(|row| term(sample.target[row]))
    }
}

pub(super) struct Gamma;

impl Formula for Gamma {
    const STEP: Step = Step::BoundedNewton;

    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let ratio = target * exp(-score);
        (2.0 * (ratio + score), 1.0 - ratio, ratio)
    }

    fn start(&self, sample: &Sample) -> f64 {
        log_mean(sample, 2.0)
    }

    fn constant(&self, sample: &Sample) -> f64 {
        -2.0 * sample.sum(|row| log(sample.target[row]) + 1.0)
    }
}

pub(super) struct Tweedie(pub f64);

impl Formula for Tweedie {
    const STEP: Step = Step::BoundedNewton;

    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let (a, b) = (1.0 - self.0, 2.0 - self.0);
        let (observed, expected) = (target * exp(a * score), exp(b * score));
        (expected * (2.0 / b) - observed * (2.0 / a), expected - observed, b * expected - a * observed)
    }

    fn start(&self, sample: &Sample) -> f64 {
        log_mean(sample, self.0)
    }

    fn constant(&self, sample: &Sample) -> f64 {
        let (a, b) = (1.0 - self.0, 2.0 - self.0);
        2.0 / (a * b) * sample.sum(|row| pow(sample.target[row], b))
    }
}

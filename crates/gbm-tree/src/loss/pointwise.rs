//! Makes an [`Objective`] of a loss that judges each row alone.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::numeric::simd::dispatch;

use super::{Loss, Moments, Objective, Step, Terms, Totals, two_moments};

/// [`Loss`], and what the built-in losses know beyond it.
pub(super) trait PointwiseLoss: Send + Sync {
    const STEP: Step = Step::Newton;
    /// Multiplies the hessian, to shorten steps that tend to overshoot.
    const DAMPING: f64 = 1.0;

    /// As [`Loss::evaluate`]. It must be `#[inline(always)]` and free of branches to be vectorised.
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64);

    fn start(&self, rows: &dyn Totals) -> Result<f64> {
        minimiser(rows)
    }

    /// The two terms whose sums [`Self::start`] needs. They are the derivatives, unless it knows a shorter way.
    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        let (_, gradient, hessian) = self.at(target, score);
        [gradient, hessian]
    }

    /// As [`Objective::constant`].
    fn constant(&self, _target: f64) -> Option<f64> {
        None
    }
}

impl PointwiseLoss for &dyn Loss {
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        self.evaluate(target, score)
    }
}

/// The sum of the first moments over that of the second, at a score of zero.
pub(super) fn ratio(rows: &dyn Totals) -> Result<f64> {
    rows.moments(&[Some(0.0)]).map(|sums| sums[0][0] / sums[0][1])
}

/// Finds where the total gradient crosses zero: Newton's method, which widens or halves a bracket when it strays.
pub(super) fn minimiser(rows: &dyn Totals) -> Result<f64> {
    let (mut low, mut high, mut score) = (f64::NEG_INFINITY, f64::INFINITY, 0.0_f64);
    let mut last_move = f64::INFINITY;
    for _ in 0..100 {
        let [gradient, hessian, _] = rows.moments(&[Some(score)])?[0];
        *(if gradient < 0.0 { &mut low } else { &mut high }) = score;
        let (newton, reach) = (-gradient / hessian, 1.0 + 3.0 * score.abs());
        if gradient == 0.0 || gradient.is_nan() || newton.abs().min(high - low) <= 1e-12 * reach {
            break;
        }
        let converges = hessian > 0.0 && newton.abs() < reach.min(last_move / 2.0);
        let next = match score + newton {
            next if converges && low < next && next < high => next,
            _ if (high - low).is_finite() => low.midpoint(high),
            _ => score - gradient.signum() * reach,
        };
        (last_move, score) = ((next - score).abs(), next);
    }
    Ok(score)
}

pub(super) struct Pointwise<F>(pub F);

impl<F: PointwiseLoss> Objective for Pointwise<F> {
    fn start(&self, rows: &dyn Totals) -> Result<Vec<f64>> {
        Ok(vec![self.0.start(rows)?])
    }

    fn moments(&self, targets: &[f64], scores: &[f64], out: &mut Moments) -> &'static [usize] {
        two_moments(targets, scores, out, |target, score| self.0.moments(target, score))
    }

    fn derive(&self, target: &[f64], rows: Range<usize>, scores: &[&[f64]], terms: &mut Terms) {
        let inputs = target[rows.clone()].iter().zip(&scores[0][rows]);
        let outputs = terms.loss.iter_mut().zip(&mut terms.gradients[0]).zip(&mut terms.hessians[0]);
        dispatch(
            #[inline(always)]
            |_| {
                for ((&target, &score), ((loss, gradient), hessian)) in inputs.zip(outputs) {
                    let found = self.0.at(target, score);
                    (*loss, *gradient, *hessian) = (found.0, found.1, found.2 * F::DAMPING);
                }
            },
        );
    }

    fn constant(&self, target: f64) -> Option<f64> {
        self.0.constant(target)
    }

    fn step(&self) -> Step {
        F::STEP
    }
}

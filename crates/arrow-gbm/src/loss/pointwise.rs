//! Makes a [`Objective`] of a loss that judges each row alone.

use std::ops::Range;

use super::{Loss, Objective, Step, Terms};
use crate::data::Dataset;
use crate::numeric::simd::dispatch;

/// [`Loss`], and what the built-in losses know beyond it.
pub(super) trait PointwiseLoss: Sync {
    const STEP: Step = Step::Newton;
    /// Multiplies the hessian, to shorten steps that tend to overshoot.
    const DAMPING: f64 = 1.0;

    /// As [`Loss::evaluate`]. It must be `#[inline(always)]` and free of branches to be vectorised.
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64);

    fn start(&self, dataset: &Dataset) -> f64 {
        minimiser(self, dataset)
    }

    /// As [`Objective::constant`].
    fn constant(&self, _sample: &Dataset) -> f64 {
        0.0
    }
}

impl PointwiseLoss for &dyn Loss {
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        self.evaluate(target, score)
    }
}

/// Finds where the total gradient crosses zero: Newton's method, which widens or halves a bracket when it strays.
pub(super) fn minimiser<F: PointwiseLoss + ?Sized>(loss: &F, dataset: &Dataset) -> f64 {
    let (mut low, mut high, mut score) = (f64::NEG_INFINITY, f64::INFINITY, 0.0_f64);
    let mut last_move = f64::INFINITY;
    for _ in 0..100 {
        let at = |row| loss.at(dataset.target[row], score + dataset.offset_of(row));
        let (gradient, hessian) = (dataset.sum(|row| at(row).1), dataset.sum(|row| at(row).2));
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
    score
}

pub(super) struct Pointwise<'a, F>(pub F, pub &'a Dataset);

impl<F: PointwiseLoss> Objective for Pointwise<'_, F> {
    fn start(&self) -> Vec<f64> {
        vec![self.0.start(self.1)]
    }

    fn derive(&self, rows: Range<usize>, scores: &[Vec<f64>], terms: &mut Terms) {
        let inputs = self.1.target[rows.clone()].iter().zip(&scores[0][rows]);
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

    fn constant(&self) -> f64 {
        self.0.constant(self.1)
    }

    fn step(&self) -> Step {
        F::STEP
    }
}

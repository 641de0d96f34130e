//! Turns a loss that depends only on one row's target and score into an [`Objective`].

use std::ops::Range;

use gbm_base::Result;
use gbm_base::numeric::simd::dispatch;

use super::aggregates::RowAggregates;
use super::custom::Loss;
use super::initial_score::find_zero_gradient;
use super::objective::{LeafStep, LossBlock, Moments, Objective, write_two_moments};

/// A loss of one row's target and raw score. Only [`Self::evaluate`] is required.
pub(super) trait PointwiseLoss: Send + Sync {
    /// How leaves get their values. A score on a log scale needs [`LeafStep::BoundedNewton`].
    const LEAF_STEP: LeafStep = LeafStep::Newton;
    /// A factor on the hessian. A factor above 1 shortens steps that tend to overshoot.
    const HESSIAN_FACTOR: f64 = 1.0;

    /// Returns `(loss, gradient, hessian)`. The derivatives are with respect to the score. For the loop over the rows
    /// to be vectorised, this method must be `#[inline(always)]` and free of branches.
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64);

    /// Returns the constant score that boosting starts from. Override this if the best constant has a closed form.
    fn initial_score(&self, rows: &dyn RowAggregates) -> Result<f64> {
        find_zero_gradient(rows)
    }

    /// Returns the two values whose sums [`Self::initial_score`] needs. By default they are the gradient and hessian.
    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        let (_, gradient, hessian) = self.evaluate(target, score);
        [gradient, hessian]
    }

    /// Returns the term of the loss that does not depend on the score, if [`Self::evaluate`] leaves one out.
    fn constant_term(&self, _target: f64) -> Option<f64> {
        None
    }
}

impl PointwiseLoss for &dyn Loss {
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
        Loss::evaluate(*self, target, score)
    }
}

/// Adapts a [`PointwiseLoss`] to [`Objective`].
pub(super) struct Pointwise<F>(pub F);

impl<F: PointwiseLoss> Objective for Pointwise<F> {
    fn initial_scores(&self, rows: &dyn RowAggregates) -> Result<Vec<f64>> {
        Ok(vec![self.0.initial_score(rows)?])
    }

    fn write_moments(&self, targets: &[f64], scores: &[f64], out: &mut Moments) -> &'static [usize] {
        write_two_moments(targets, scores, out, |target, score| self.0.moments(target, score))
    }

    fn evaluate_block(&self, targets: &[f64], rows: Range<usize>, scores: &[&[f64]], out: &mut LossBlock) {
        let inputs = targets[rows.clone()].iter().zip(&scores[0][rows]);
        let outputs = out.loss.iter_mut().zip(&mut out.gradients[0]).zip(&mut out.hessians[0]);
        dispatch(
            #[inline(always)]
            |_| {
                for ((&target, &score), ((loss, gradient), hessian)) in inputs.zip(outputs) {
                    let (row_loss, row_gradient, row_hessian) = self.0.evaluate(target, score);
                    (*loss, *gradient, *hessian) = (row_loss, row_gradient, row_hessian * F::HESSIAN_FACTOR);
                }
            },
        );
    }

    fn constant_term(&self, target: f64) -> Option<f64> {
        self.0.constant_term(target)
    }

    fn leaf_step(&self) -> LeafStep {
        F::LEAF_STEP
    }
}

//! The losses whose hessian is of no use. A tree is fitted to the gradient, and a line search sets each leaf's value.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::numeric::simd::dispatch;

use super::aggregates::{MomentSums, RowAggregates};
use super::objective::{LeafStep, LossBlock, Moments, Objective, write_two_moments};

const MAX_HUBER_ITERATIONS: usize = 30;
/// The Huber line search ends when its next move is at most this fraction of `delta`.
const HUBER_TOLERANCE: f64 = 1e-9;

/// The pinball (quantile) loss, averaged over `levels` and multiplied by `factor`. Each level has an output.
/// Absolute error is the level 0.5 with a factor of 2.
pub(super) struct Pinball {
    pub levels: Vec<f64>,
    pub factor: f64,
}

impl Objective for Pinball {
    fn initial_scores(&self, rows: &dyn RowAggregates) -> Result<Vec<f64>> {
        self.levels.iter().map(|&level| Ok(rows.residual_quantiles(level)?[0])).collect()
    }

    fn evaluate_block(&self, targets: &[f64], rows: Range<usize>, scores: &[&[f64]], out: &mut LossBlock) {
        let level_weight = 1.0 / self.levels.len() as f64;
        out.loss.fill(0.0);
        for (output, &level) in self.levels.iter().enumerate() {
            let inputs = targets[rows.clone()].iter().zip(&scores[output][rows.clone()]);
            let (outputs, factor) = (out.loss.iter_mut().zip(&mut out.gradients[output]), self.factor);
            dispatch(
                #[inline(always)]
                |_| {
                    for ((&target, &score), (loss, gradient)) in inputs.zip(outputs) {
                        let slope = if score > target { 1.0 - level } else { -level };
                        let row_gradient = if score == target { 0.0 } else { factor * slope };
                        (*gradient, *loss) = (row_gradient, *loss + level_weight * row_gradient * (score - target));
                    }
                },
            );
            out.hessians[output].fill(1.0);
        }
    }

    fn leaf_step(&self) -> LeafStep {
        LeafStep::LineSearch
    }

    fn search_leaf_steps(&self, output: usize, leaves: &dyn RowAggregates) -> Result<Vec<f64>> {
        leaves.residual_quantiles(self.levels[output])
    }
}

/// The Huber loss, which is quadratic for residuals up to `delta` and linear beyond it.
pub(super) struct Huber {
    pub delta: f64,
}

impl Objective for Huber {
    fn initial_scores(&self, rows: &dyn RowAggregates) -> Result<Vec<f64>> {
        self.search_leaf_steps(0, rows)
    }

    fn evaluate_block(&self, targets: &[f64], rows: Range<usize>, scores: &[&[f64]], out: &mut LossBlock) {
        let inputs = targets[rows.clone()].iter().zip(&scores[0][rows]);
        for ((target, score), (loss, gradient)) in inputs.zip(out.loss.iter_mut().zip(&mut out.gradients[0])) {
            *gradient = (score - target).clamp(-self.delta, self.delta);
            *loss = *gradient * (score - target - *gradient / 2.0);
        }
        out.hessians[0].fill(1.0);
    }

    fn leaf_step(&self) -> LeafStep {
        LeafStep::LineSearch
    }

    /// Writes minus the gradient, and the true hessian: 1 in the quadratic part of the loss, and 0 outside it.
    fn write_moments(&self, targets: &[f64], scores: &[f64], out: &mut Moments) -> &'static [usize] {
        write_two_moments(targets, scores, out, |target, score| {
            let residual = target - score;
            [residual.clamp(-self.delta, self.delta), f64::from(residual.abs() <= self.delta)]
        })
    }

    /// Runs Newton's method from each leaf's median residual, and bisects when a step would leave the bracket. The
    /// minimum is within `delta` of the median. The gradient is piecewise linear, so Newton's method ends exactly on
    /// it.
    fn search_leaf_steps(&self, _: usize, leaves: &dyn RowAggregates) -> Result<Vec<f64>> {
        let (delta, mut steps) = (self.delta, leaves.residual_quantiles(0.5)?);
        // A leaf's bracket becomes `None` once its search has converged.
        let mut brackets: Vec<_> = steps.iter().map(|step| Some((step - delta, step + delta))).collect();
        for _ in 0..MAX_HUBER_ITERATIONS {
            let trial_steps: Vec<_> =
                steps.iter().zip(&brackets).map(|(&step, bracket)| bracket.and(Some(step))).collect();
            if trial_steps.iter().all(Option::is_none) {
                break;
            }
            let sums = leaves.sum_moments(&trial_steps)?;
            for ((step, bracket), sums) in steps.iter_mut().zip(&mut brackets).zip(sums) {
                let MomentSums { first: minus_gradient, second: hessian, .. } = sums;
                let Some((low, high)) = *bracket else { continue };
                let (low, high) = if minus_gradient > 0.0 { (*step, high) } else { (low, *step) };
                let newton = *step + minus_gradient / hessian;
                let has_converged = minus_gradient == 0.0 || (newton - *step).abs() <= HUBER_TOLERANCE * delta;
                *bracket = (!has_converged).then_some((low, high));
                if !has_converged {
                    *step = if low < newton && newton < high { newton } else { low.midpoint(high) };
                }
            }
        }
        Ok(steps)
    }
}

//! The limits that a split must satisfy, and the formulas for steps, scores and gains.

use super::bounds::StepBounds;
use crate::loss::gradients::GradientSum;

/// A gain of at most this fraction of the split's score is taken to be rounding error.
const MIN_RELATIVE_GAIN: f64 = 1e-13;

/// The options of the split search, in scaled units.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SplitParams {
    pub min_rows: f64,
    /// At least 1.
    pub min_hessian: f64,
    pub min_gain: f64,
    pub l1: f64,
    pub l2: f64,
    /// The gain that sorting the categories achieves by chance alone, for each category.
    pub category_penalty: f64,
}

impl SplitParams {
    /// Returns the absolute gradient minus the L1 penalty, or zero if the penalty is larger.
    #[inline(always)]
    fn soft_threshold(&self, gradient: f64) -> f64 {
        let shrunk = gradient.abs() - self.l1;
        if shrunk > 0.0 { shrunk } else { 0.0 }
    }

    /// Returns the regularised Newton step of rows with these sums.
    #[inline]
    pub fn newton_step(&self, gradient: f64, hessian: f64) -> f64 {
        let denominator = hessian + self.l2;
        if denominator > 0.0 { -self.soft_threshold(gradient).copysign(gradient) / denominator } else { 0.0 }
    }

    /// Returns whether rows with these sums are enough to form a leaf.
    #[inline(always)]
    pub fn allows_leaf(&self, sums: GradientSum) -> bool {
        (sums.rows >= self.min_rows) & (sums.hessian >= self.min_hessian)
    }

    /// Returns the step of some rows, clamped to `bounds`, and their score at that step.
    #[inline]
    fn bounded_step_and_score(&self, sums: GradientSum, bounds: StepBounds) -> (f64, f64) {
        let step = bounds.clamp(self.newton_step(sums.gradient, sums.hessian));
        (step, -(2.0 * sums.gradient * step + (sums.hessian + self.l2) * step * step + 2.0 * self.l1 * step.abs()))
    }

    /// Returns the total score of two sides, or `None` if a side is too small or their steps run against `direction`.
    pub fn split_score(&self, sides: [GradientSum; 2], bounds: StepBounds, direction: i8) -> Option<f64> {
        if !(self.allows_leaf(sides[0]) && self.allows_leaf(sides[1])) {
            return None;
        }
        if bounds == StepBounds::UNBOUNDED && direction == 0 {
            return Some(
                self.unconstrained_score::<true>(sides.map(|sums| sums.gradient), sides.map(|sums| sums.hessian)),
            );
        }
        let [(left_step, left_score), (right_step, right_score)] =
            sides.map(|sums| self.bounded_step_and_score(sums, bounds));
        ((right_step - left_step) * f64::from(direction) >= 0.0).then_some(left_score + right_score)
    }

    /// Returns the total score of two sides with no monotone constraint. It puts them over a common denominator, so
    /// that it needs only one division. `L1` may be false if `l1` is zero.
    #[inline(always)]
    pub fn unconstrained_score<const L1: bool>(&self, gradients: [f64; 2], hessians: [f64; 2]) -> f64 {
        let [left, right] =
            if L1 { [self.soft_threshold(gradients[0]), self.soft_threshold(gradients[1])] } else { gradients };
        let (left_hessian, right_hessian) = (hessians[0] + self.l2, hessians[1] + self.l2);
        (left * left * right_hessian + right * right * left_hessian) / (left_hessian * right_hessian)
    }

    /// Returns the gain of a split with this `score`, in a leaf with the sums `whole`. Returns `None` unless the gain
    /// exceeds both `min_gain` and rounding error.
    pub fn gain(&self, score: f64, whole: GradientSum, bounds: StepBounds) -> Option<f64> {
        self.gain_over(score, self.leaf_score(whole, bounds))
    }

    /// Returns the score of a leaf that is not split.
    #[inline]
    pub fn leaf_score(&self, whole: GradientSum, bounds: StepBounds) -> f64 {
        self.bounded_step_and_score(whole, bounds).1
    }

    /// Works like [`Self::gain`], given the [`Self::leaf_score`].
    #[inline(always)]
    pub fn gain_over(&self, score: f64, leaf_score: f64) -> Option<f64> {
        let gain = score - leaf_score;
        ((gain > self.min_gain) & (gain > MIN_RELATIVE_GAIN * score.abs())).then_some(gain)
    }
}

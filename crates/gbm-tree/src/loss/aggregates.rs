//! The questions that a loss may ask about training rows, which may be spread over several machines.

use gbm_base::Result;
use gbm_base::numeric::math::to_sort_key;
use serde::{Deserialize, Serialize};

/// The weighted sums, over one set of rows, of the values from `Objective::write_moments`. Each loss chooses what its
/// first two moments are. A moment that the loss does not write has a sum of zero.
#[derive(Clone, Copy)]
pub struct MomentSums {
    /// The sum of the first moment, such as the gradient, or the numerator of a mean.
    pub first: f64,
    /// The sum of the second moment, such as the hessian, or the denominator of a mean.
    pub second: f64,
    /// The sum of the third moment, which is the loss itself.
    pub loss: f64,
}

/// One row's inputs to a loss.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TargetAndScore {
    pub target: f64,
    /// The raw score, including any trial step.
    pub score: f64,
}

impl TargetAndScore {
    /// Returns a key that orders rows by target, and then by score.
    pub fn sort_key(&self) -> (u64, u64) {
        (to_sort_key(self.target), to_sort_key(self.score))
    }
}

/// Computes aggregates over some sets of training rows. There is either one set with all the rows, or a set for each
/// leaf of a tree. A row's residual is its target minus its raw score.
pub trait RowAggregates {
    /// Returns a weighted quantile of each set's residuals. A quantile between two residuals is their midpoint.
    fn residual_quantiles(&self, level: f64) -> Result<Vec<f64>>;

    /// Returns the weighted median of each set's absolute residuals.
    fn median_absolute_residuals(&self) -> Result<Vec<f64>>;

    /// Returns each set's weighted sums of the values from `Objective::write_moments`, with the set's step added to its
    /// scores. A set whose step is `None` is skipped.
    fn sum_moments(&self, steps: &[Option<f64>]) -> Result<Vec<MomentSums>>;

    /// Returns the smallest target and score at which the loss is not finite, with `step` added to every score.
    fn find_non_finite_loss(&self, step: f64) -> Result<Option<TargetAndScore>>;

    /// Returns whether all the rows have the same target.
    fn has_constant_target(&self) -> bool;

    /// Returns each label's fraction of the total weight.
    fn label_fractions(&self) -> &[f64];

    fn has_offset(&self) -> bool;
}

//! The questions that a loss may ask about training rows, which may be spread over several machines.

use gbm_base::Result;

/// Computes aggregates over some sets of training rows. There is either one set with all the rows, or a set for each
/// leaf of a tree. A row's residual is its target minus its raw score.
// RENAME RowAggregates
pub trait Totals {
    /// Returns a weighted quantile of each set's residuals. A quantile between two residuals is their midpoint.
    // RENAME residual_quantiles
    fn quantiles(&self, level: f64) -> Result<Vec<f64>>;

    /// Returns the weighted median of each set's absolute residuals.
    // RENAME median_absolute_residuals
    fn deviations(&self) -> Result<Vec<f64>>;

    /// Returns each set's weighted sums of the values from `Objective::write_moments`, with the set's step added to its
    /// scores. A set whose step is `None` is skipped.
    // RENAME sum_moments
    fn moments(&self, steps: &[Option<f64>]) -> Result<Vec<[f64; 3]>>;

    /// Returns the smallest `[target, score]` at which the loss is not finite, with `step` added to every score.
    // RENAME find_non_finite_loss
    fn first_fault(&self, step: f64) -> Result<Option<[f64; 2]>>;

    /// Returns whether all the rows have the same target.
    // RENAME has_constant_target
    fn has_one_target(&self) -> bool;

    /// Returns each label's fraction of the total weight.
    // RENAME label_fractions
    fn label_shares(&self) -> &[f64];

    fn has_offset(&self) -> bool;
}

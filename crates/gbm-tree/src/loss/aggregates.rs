//! The questions that a loss may ask about training rows, which may be spread over several machines.

use gbm_base::Result;

/// Computes aggregates over some sets of training rows. There is either one set with all the rows, or a set for each
/// leaf of a tree. A row's residual is its target minus its raw score.
pub trait RowAggregates {
    /// Returns a weighted quantile of each set's residuals. A quantile between two residuals is their midpoint.
    fn residual_quantiles(&self, level: f64) -> Result<Vec<f64>>;

    /// Returns the weighted median of each set's absolute residuals.
    fn median_absolute_residuals(&self) -> Result<Vec<f64>>;

    /// Returns each set's weighted sums of the values from `Objective::write_moments`, with the set's step added to its
    /// scores. A set whose step is `None` is skipped.
    fn sum_moments(&self, steps: &[Option<f64>]) -> Result<Vec<[f64; 3]>>;

    /// Returns the smallest `[target, score]` at which the loss is not finite, with `step` added to every score.
    fn find_non_finite_loss(&self, step: f64) -> Result<Option<[f64; 2]>>;

    /// Returns whether all the rows have the same target.
    fn has_constant_target(&self) -> bool;

    /// Returns each label's fraction of the total weight.
    fn label_fractions(&self) -> &[f64];

    fn has_offset(&self) -> bool;
}

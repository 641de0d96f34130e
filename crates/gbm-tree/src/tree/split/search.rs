//! The input of a split search.

use super::bounds::StepBounds;
use super::params::SplitParams;
use crate::binning::FeatureBins;

/// The search for a split of one leaf on one column.
pub(crate) struct ColumnSearch<'a> {
    pub split_params: &'a SplitParams,
    pub bounds: StepBounds,
    pub column: usize,
    pub feature_bins: &'a FeatureBins,
    /// The feature's monotone constraint: 1, -1, or 0 for none.
    pub direction: i8,
    /// The penalized gain of the best split on an earlier column. The search may skip any split that is no better.
    pub gain_to_beat: f64,
    /// Chooses the zero-gain split.
    pub seed: u64,
}

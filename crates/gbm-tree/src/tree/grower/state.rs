//! The state that a grower keeps from one tree to the next.

use gbm_base::{Monitor, Result};

use crate::binning::FeatureBins;
use crate::tree::constraints::FeatureSample;
use crate::tree::histogram::HistogramPool;
use crate::tree::params::TreeParams;

/// Grows trees one after another on the same columns, and reuses its memory between them.
pub struct TreeGrower<'a> {
    pub(super) params: &'a TreeParams,
    pub(super) column_bins: &'a [FeatureBins],
    /// The features that have at least one column, in ascending order.
    usable_features: Vec<usize>,
    pub(super) pool: HistogramPool<'a>,
    pub(super) batch: Batch,
    pub(super) scheduling: Scheduling,
    /// The lowest penalized gain of any split in the previous tree without `extra_trees`, or zero if that tree did not
    /// reach `max_leaves`. It predicts which nodes of the next tree will be split.
    pub(super) previous_min_gain: f64,
    /// The same value for the previous tree with `extra_trees`.
    pub(super) previous_extra_trees_min_gain: f64,
}

/// How a grower schedules its work.
#[derive(Clone, Copy)]
pub struct Scheduling {
    /// Whether the table is large enough for one tree to be worth several threads.
    pub uses_threads: bool,
    /// Whether to request several histograms at once even on one thread, because each request is costly.
    pub saves_requests: bool,
}

/// The lists for one batch of splits. They are kept only so that the next batch can reuse their memory.
#[derive(Default)]
pub(super) struct Batch {
    /// The nodes whose histograms are built from their rows.
    pub nodes_to_build: Vec<usize>,
    /// The partition leaf of each of those nodes.
    pub partition_leaves: Vec<usize>,
    /// For each split, the side that inherits the parent's histogram, if either side does.
    pub heirs: Vec<Option<usize>>,
}

impl<'a> TreeGrower<'a> {
    /// Fails if `monitor` cannot grant the memory for two histograms.
    pub fn new(
        params: &'a TreeParams,
        column_bins: &'a [FeatureBins],
        scheduling: Scheduling,
        monitor: &'a dyn Monitor,
    ) -> Result<Self> {
        let mut usable_features: Vec<usize> = column_bins.iter().map(|feature_bins| feature_bins.feature).collect();
        usable_features.sort_unstable();
        usable_features.dedup();
        usable_features.retain(|feature| !params.constraints.ignored_features.contains(feature));
        let pool = HistogramPool::new(column_bins.iter().map(FeatureBins::bin_count).sum(), monitor)?;
        Ok(Self {
            params,
            column_bins,
            usable_features,
            pool,
            batch: Batch::default(),
            scheduling,
            previous_min_gain: 0.0,
            previous_extra_trees_min_gain: 0.0,
        })
    }

    /// Samples the features of a node at which these interaction sets are open.
    pub(super) fn sample_features(&self, open_sets: &[usize], seed: u64) -> FeatureSample {
        self.params.constraints.sample_features(&self.usable_features, open_sets, self.params.feature_sample, seed)
    }
}

//! The exact learner, which finds splits from histograms of all the rows, and so tries every threshold.

mod finder;
mod search;

use finder::{HistogramFinder, SplitAndBuildHistograms};
use gbm_base::numeric::tasks;
use gbm_base::{Monitor, Result};
use search::HistogramSearch;

use super::finder::TreeSpec;
use super::grower;
use super::histogram::HistogramPool;
use super::params::TreeParams;
use super::partition::BinSplit;
use super::structure::TreeStructure;
use crate::binning::FeatureBins;

/// Grows trees one after another on the same columns, and reuses its histograms between them.
pub struct ExactLearner<'a> {
    params: &'a TreeParams,
    column_bins: &'a [FeatureBins],
    /// The features that have at least one column, in ascending order.
    usable_features: Vec<usize>,
    pool: HistogramPool<'a>,
    scheduling: Scheduling,
    /// The lowest penalized gain of any split in the previous tree, or zero if that tree did not reach `max_leaves`.
    /// It predicts which nodes of the next tree will be split.
    previous_min_gain: f64,
}

/// How a learner schedules its work.
#[derive(Clone, Copy)]
pub struct Scheduling {
    /// Whether the table is large enough for one tree to be worth several threads.
    pub uses_threads: bool,
    /// Whether to request several histograms at once even on one thread, because each request is costly.
    pub saves_requests: bool,
}

impl<'a> ExactLearner<'a> {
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
        Ok(Self { params, column_bins, usable_features, pool, scheduling, previous_min_gain: 0.0 })
    }

    /// Grows one tree. All its rows must be in leaf 0 of the partition that `split_and_build_histograms` works on.
    ///
    /// Also returns the splits that the partition has made, in its order, including the speculative ones.
    pub fn grow(
        &mut self,
        spec: &TreeSpec,
        split_and_build_histograms: SplitAndBuildHistograms,
    ) -> Result<(TreeStructure, Vec<BinSplit>)> {
        let (params, column_bins) = (self.params, self.column_bins);
        let threads = if self.scheduling.uses_threads { tasks::threads_for(usize::MAX) } else { 1 };
        let batches_splits = threads > 1 || self.scheduling.saves_requests;
        let speculates = batches_splits && !params.is_depthwise();
        let mut finder = HistogramFinder {
            search: HistogramSearch {
                params,
                split_params: params.split_params(&spec.scales),
                feature_weights: spec.feature_weights,
                column_bins,
                total_bins: self.pool.total_bins,
                root_rows: 0.0,
                threads,
            },
            usable_features: &self.usable_features,
            pool: &mut self.pool,
            split_and_build_histograms,
            bin_splits: Vec::new(),
            batch: Default::default(),
            batches_splits,
            likely_gain: if speculates {
                self.previous_min_gain / spec.scales.unscale_gain(1.0)
            } else {
                f64::INFINITY
            },
        };
        let structure = grower::grow(params, column_bins, spec, &mut finder)?;
        let is_full = structure.leaf_count() == params.max_leaves;
        self.previous_min_gain = if is_full { spec.scales.unscale_gain(structure.min_penalized_gain) } else { 0.0 };
        Ok((structure, finder.bin_splits))
    }
}

//! Grows the structure of one tree from histograms. By default it always splits the leaf with the highest gain.
//!
//! A split happens in two steps. First [`children`] splits the node's rows in the partition, builds the children's
//! histograms and finds their best splits. Then [`Growth::commit_split`] puts the split in the tree.
//!
//! To give many threads or shards enough work, the first step is also done speculatively, for nodes that are likely to
//! be split later. Splits still enter the tree strictly in order of gain, so a wrong guess costs time but never changes
//! the tree.

mod children;
mod depthwise;
mod growth;
mod state;
mod zero_gain;

use gbm_base::Result;
use gbm_base::numeric::math::mix;
use gbm_base::numeric::tasks;
use growth::{Growth, SplitAndBuildHistograms, SplittableLeaf};
pub use state::{Scheduling, TreeGrower};

use super::finder::SplitFinder;
use super::histogram::CumulativeHistogram;
use super::node::TreeNode;
use super::split::{SplitParams, StepBounds};
use super::structure::{LeafPosition, TreeStructure};
use crate::loss::Scales;

/// The settings that differ from one tree to the next.
pub struct TreeSpec<'a> {
    pub scales: Scales,
    /// Chooses the sampled features, and any random thresholds.
    pub seed: u64,
    /// Whether each numeric column tries only one random threshold.
    pub extra_trees: bool,
    /// The factor on each feature's gains when splits compete. Empty if they are all 1.
    pub feature_weights: &'a [f64],
}

impl<'a> TreeGrower<'a> {
    /// Grows one tree. All its rows must be in leaf 0 of the partition that `split_and_build_histograms` works on.
    pub fn grow(
        &mut self,
        spec: &TreeSpec,
        split_and_build_histograms: SplitAndBuildHistograms,
    ) -> Result<TreeStructure> {
        let max_leaves = self.params.max_leaves;
        let mut growth = self.start_at_root(spec, split_and_build_histograms)?;
        if self.params.is_depthwise() {
            self.grow_depthwise(&mut growth)?;
        }
        // After depthwise growth, this loop continues only if a zero-gain split reveals more splits.
        let mut lowest_gain = f64::INFINITY;
        while growth.structure.leaf_count() < max_leaves
            && (!growth.splittable.is_empty() || self.try_zero_gain_splits(&mut growth)?)
        {
            let SplittableLeaf { gain_bits, node, position, .. } = growth.splittable.pop().expect("a leaf is waiting");
            if growth.nodes[node].children.is_none() {
                // The new children may gain more than the likely nodes do, so speculation takes at most half of the
                // remaining splits.
                let remaining_splits = (max_leaves - 1).saturating_sub(growth.structure.bin_splits.len());
                let mut budget = 1..remaining_splits.div_ceil(2);
                self.make_children(node, &mut growth, |growth| budget.next().and_then(|_| growth.pop_likely_node()))?;
            }
            lowest_gain = lowest_gain.min(spec.scales.unscale_gain(f64::from_bits(gain_bits)));
            growth.commit_split(node, position);
        }
        *self.previous_min_gain_mut(spec) = if growth.structure.leaf_count() == max_leaves { lowest_gain } else { 0.0 };
        growth.nodes.iter_mut().for_each(|node| self.pool.recycle(std::mem::take(&mut node.histogram)));
        Ok(growth.structure)
    }

    /// Builds the root's histogram and finds its best split. Returns a tree whose only leaf is the root.
    fn start_at_root<'b>(
        &mut self,
        spec: &TreeSpec<'b>,
        split_and_build_histograms: SplitAndBuildHistograms<'b>,
    ) -> Result<Growth<'b>>
    where
        'a: 'b,
    {
        let (params, column_bins, seed) = (self.params, self.column_bins, mix(spec.seed));
        let threads = if self.scheduling.uses_threads { tasks::threads_for(usize::MAX) } else { 1 };
        let split_params = SplitParams { extra_trees: spec.extra_trees, ..params.split_params(&spec.scales) };

        let open_sets = params.constraints.all_sets();
        let feature_sample = self.sample_features(&open_sets, seed);
        let mut root = TreeNode::new(0, 0, seed, StepBounds::UNBOUNDED, open_sets, feature_sample);
        root.histogram = split_and_build_histograms(&[], &[0], self.pool.take(1))?.remove(0);
        let root_sums = root.histogram.first().map(CumulativeHistogram::total).unwrap_or_default();
        let mut nodes = Vec::with_capacity(2 * params.max_leaves.min(128));
        nodes.push(root);
        let finder = SplitFinder {
            params,
            split_params,
            feature_weights: spec.feature_weights,
            column_bins,
            total_bins: self.pool.total_bins,
            root_rows: root_sums.rows,
            threads,
        };
        finder.find_splits(&mut nodes, &[None]);

        let batches_splits = threads > 1 || self.scheduling.saves_requests;
        let likely_gain = match batches_splits && !params.is_depthwise() {
            true => *self.previous_min_gain_mut(spec) / spec.scales.unscale_gain(1.0),
            false => f64::INFINITY,
        };
        let mut growth = Growth {
            finder,
            split_and_build_histograms,
            scales: spec.scales,
            nodes,
            structure: TreeStructure::new(root_sums),
            pending_splits: 1,
            splittable: Default::default(),
            zero_gain_leaves: Default::default(),
            likely_nodes: Default::default(),
            batches_splits,
            likely_gain,
        };
        growth.add_leaf(0, LeafPosition::ROOT);
        Ok(growth)
    }

    /// Returns the lowest gain in the previous tree of the same kind as `spec`.
    fn previous_min_gain_mut(&mut self, spec: &TreeSpec) -> &mut f64 {
        if spec.extra_trees { &mut self.previous_extra_trees_min_gain } else { &mut self.previous_min_gain }
    }
}

//! Obtains the histograms of a tree's nodes.
//!
//! Histogram subtraction saves most of the work. Only the smaller child's histogram is built from its rows. The larger
//! child, the heir, inherits the parent's histogram and subtracts its sibling's.

use gbm_base::Result;
use gbm_model::model::Decision;

use super::search::{HistogramNode, HistogramSearch, NodeHistogram};
use crate::loss::gradients::GradientSum;
use crate::tree::finder::SplitFinder;
use crate::tree::histogram::{CumulativeHistogram, Histogram, HistogramPool};
use crate::tree::partition::BinSplit;
use crate::tree::split::SplitParams;

/// `build(splits, leaves, spare)` applies `splits` to the partition, and returns the histogram of each of the
/// partition's `leaves`. It may reuse the memory of the `spare` histograms.
pub(crate) type SplitAndBuildHistograms<'a> =
    &'a dyn Fn(&[BinSplit], &[usize], Vec<Histogram>) -> Result<Vec<Histogram>>;

pub(super) struct HistogramFinder<'a, 'b> {
    pub search: HistogramSearch<'b>,
    pub usable_features: &'b [usize],
    pub pool: &'b mut HistogramPool<'a>,
    pub split_and_build_histograms: SplitAndBuildHistograms<'b>,
    /// The splits of the partition so far. The last ones, those of the batch, have yet to be applied.
    pub bin_splits: Vec<BinSplit>,
    pub batch: Batch,
    /// Whether several nodes may be split in one request for histograms.
    pub batches_splits: bool,
    pub likely_gain: f64,
}

/// The splits whose children have not been searched yet.
#[derive(Default)]
pub(super) struct Batch {
    /// The children whose histograms are built from their rows, as indices among the batch's children.
    children_to_build: Vec<usize>,
    /// The partition leaf of each of those children.
    partition_leaves: Vec<usize>,
    /// For each split, the side that inherits the parent's histogram, if either side does.
    heirs: Vec<Option<usize>>,
}

impl HistogramFinder<'_, '_> {
    fn sample_features(&self, node: &mut HistogramNode) {
        let params = self.search.params;
        node.state.feature_sample =
            params.constraints.sample_features(self.usable_features, &node.open_sets, params.feature_sample, node.seed);
    }
}

impl SplitFinder for HistogramFinder<'_, '_> {
    type NodeState = NodeHistogram;

    fn split_params(&self) -> &SplitParams {
        &self.search.split_params
    }

    fn search_root(&mut self, root: &mut HistogramNode) -> Result<GradientSum> {
        self.sample_features(root);
        root.state.histogram = (self.split_and_build_histograms)(&[], &[0], self.pool.take(1))?.remove(0);
        let sums = root.state.histogram.first().map(CumulativeHistogram::total).unwrap_or_default();
        self.search.root_rows = sums.rows;
        self.search.find_splits(std::slice::from_mut(root), &[None]);
        Ok(sums)
    }

    fn settle_split(&mut self, node: &mut HistogramNode) -> Decision {
        let best = node.best.as_ref().expect("the node has a split");
        let feature_bins = &self.search.column_bins[best.column];
        let (decision, bin_split) = BinSplit::from_split_info(node.partition_leaf, best, feature_bins);
        self.bin_splits.push(bin_split);
        decision
    }

    fn divide_rows(&mut self, parent: &mut HistogramNode, children: &mut [HistogramNode]) {
        children.iter_mut().filter(|child| child.may_split).for_each(|child| self.sample_features(child));
        let sides = parent.best.as_ref().expect("the node has a split").sides;
        let larger = usize::from(sides[0].rows <= sides[1].rows);
        let parent_histogram = std::mem::take(&mut parent.state.histogram);
        let heir = (!parent_histogram.is_empty() && children[larger].may_split).then_some(larger);
        match heir {
            Some(heir) => children[heir].state.histogram = parent_histogram,
            None => self.pool.recycle(parent_histogram),
        }
        // An heir needs its sibling's histogram, even if the sibling cannot be split.
        for side in (0..2).filter(|&side| heir.map_or(children[side].may_split, |heir| side != heir)) {
            self.batch.children_to_build.push(2 * self.batch.heirs.len() + side);
            self.batch.partition_leaves.push(children[side].partition_leaf);
        }
        self.batch.heirs.push(heir);
    }

    fn search_children(&mut self, children: &mut [HistogramNode]) -> Result<()> {
        let Batch { children_to_build, partition_leaves, heirs } = &mut self.batch;
        let new_splits = &self.bin_splits[self.bin_splits.len() - heirs.len()..];
        let histograms =
            (self.split_and_build_histograms)(new_splits, partition_leaves, self.pool.take(partition_leaves.len()))?;
        for (child, histogram) in children_to_build.drain(..).zip(histograms) {
            children[child].state.histogram = histogram;
        }
        self.search.find_splits(children, heirs);
        partition_leaves.clear();
        heirs.clear();

        for child in children {
            // A child keeps its histogram only if it has a split, and the pool still has the two that any split may
            // need.
            if child.best.is_none() || !self.pool.try_reserve(2) {
                self.pool.recycle(std::mem::take(&mut child.state.histogram));
            }
        }
        Ok(())
    }

    fn extend_batch(&mut self) -> bool {
        self.batches_splits && self.pool.try_reserve(self.batch.children_to_build.len() + 2)
    }

    fn likely_gain(&self) -> f64 {
        self.likely_gain
    }

    fn recycle(&mut self, state: NodeHistogram) {
        self.pool.recycle(state.histogram);
    }
}

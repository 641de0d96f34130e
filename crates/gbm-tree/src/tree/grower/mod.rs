//! Grows one tree on integer gradients, always taking the split with the most to gain, or else by [`levels`].
//!
//! To give many threads or shards enough to do, it also splits the rows of nodes whose turn is likely to come. Splits
//! still enter the tree strictly by gain, so a wrong guess costs time but changes nothing.

mod children;
mod levels;
mod probes;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gbm_base::numeric::math::mix;
use gbm_base::numeric::tasks;
use gbm_base::{Monitor, Result};

use super::finder::SplitFinder;
use super::histogram::{CumulativeHistogram, Histogram, HistogramPool};
use super::node::TreeNode;
use super::params::TreeParams;
use super::partition::BinSplit;
use super::split::{Bounds, SplitParams};
use super::structure::{Place, TreeStructure};
use crate::binning::FeatureBins;
use crate::loss::Scales;

/// Makes some splits in the partition, and gives the histograms of some of its leaves. It may reuse the spare ones.
pub(crate) type BuildHistograms<'a> = &'a dyn Fn(&[BinSplit], &[usize], Vec<Histogram>) -> Result<Vec<Histogram>>;

/// What differs from one tree to the next.
pub struct TreeSpec<'a> {
    pub scales: Scales,
    /// Chooses the sampled features, and any random thresholds.
    pub seed: u64,
    /// Whether each number tries one random threshold.
    pub extra_trees: bool,
    /// The factor on each feature's gains when splits compete, or empty.
    pub favour: &'a [f64],
}

pub struct TreeGrower<'a> {
    params: &'a TreeParams,
    column_bins: &'a [FeatureBins],
    /// The features that have a column.
    usable: Vec<usize>,
    pool: HistogramPool<'a>,
    batch: children::Batch,
    /// Whether a tree is worth several threads.
    is_large: bool,
    /// Whether to ask about several leaves at once even on one thread.
    saves_requests: bool,
    /// The least gain that earned a place in the last tree, with and without `extra_trees`.
    least_gain: [f64; 2],
}

/// One tree in the making.
struct Growth<'a> {
    finder: SplitFinder<'a>,
    build: BuildHistograms<'a>,
    scales: Scales,
    nodes: Vec<TreeNode>,
    structure: TreeStructure,
    /// The splits that are sure to enter the tree before any child that is made now.
    pending: usize,
    /// The tree's leaves that have a split: by gain and then by age, each with its node and its place.
    leaves: BinaryHeap<(u64, Reverse<usize>, usize, Place)>,
    /// Those that have only a probe, in a random order.
    balanced: BinaryHeap<(u64, usize, Place)>,
    /// Nodes that are worth splitting before their turn, by gain. Some may have been split since.
    likely: BinaryHeap<(u64, usize)>,
    /// Whether any node is split before its turn.
    looks_ahead: bool,
    /// The gain that makes a node likely.
    bar: f64,
}

impl<'a> TreeGrower<'a> {
    pub fn new(
        params: &'a TreeParams,
        column_bins: &'a [FeatureBins],
        (is_large, saves_requests): (bool, bool),
        monitor: &'a dyn Monitor,
    ) -> Result<Self> {
        let mut usable: Vec<usize> = column_bins.iter().map(|feature_bins| feature_bins.feature).collect();
        usable.sort_unstable();
        usable.dedup();
        let pool = HistogramPool::new(column_bins.iter().map(FeatureBins::bins).sum(), monitor)?;
        Ok(Self {
            params,
            column_bins,
            usable,
            pool,
            batch: Default::default(),
            is_large,
            saves_requests,
            least_gain: [0.0; 2],
        })
    }

    /// Grows a tree on rows that are all in leaf 0 of their partition.
    pub fn grow(&mut self, spec: &TreeSpec, build: BuildHistograms) -> Result<TreeStructure> {
        let (max_leaves, kind) = (self.params.max_leaves, usize::from(spec.extra_trees));
        let mut growth = self.root(spec, build)?;
        if self.params.by_level {
            self.grow_levels(&mut growth)?;
        }
        let mut least_gain = f64::INFINITY;
        while growth.structure.leaves() < max_leaves && (!growth.leaves.is_empty() || self.probe(&mut growth)?) {
            let (gain, _, node, place) = growth.leaves.pop().expect("a leaf is waiting");
            if growth.nodes[node].children.is_none() {
                // The children of these nodes may be better still, so half of the free places are left for them.
                let mut others = 1..(max_leaves - 1).saturating_sub(growth.structure.bin_splits.len()).div_ceil(2);
                self.make_children(node, &mut growth, |growth| others.next().and_then(|_| growth.next_likely()))?;
            }
            least_gain = least_gain.min(spec.scales.true_gain(f64::from_bits(gain)));
            growth.add_split(node, place);
        }
        self.least_gain[kind] = if growth.structure.leaves() == max_leaves { least_gain } else { 0.0 };
        growth.nodes.iter_mut().for_each(|node| self.pool.give(std::mem::take(&mut node.histogram)));
        Ok(growth.structure)
    }

    fn root<'b>(&mut self, spec: &TreeSpec<'b>, build: BuildHistograms<'b>) -> Result<Growth<'b>>
    where
        'a: 'b,
    {
        let (params, column_bins, seed) = (self.params, self.column_bins, mix(spec.seed));
        let threads = if self.is_large { tasks::threads_for(usize::MAX) } else { 1 };
        let &TreeSpec { scales, extra_trees, favour, .. } = spec;
        let split_params = SplitParams { extra_trees, ..params.split_params(&scales) };

        let sets = params.constraints.all_sets();
        let feature_sample = params.constraints.feature_sample(&self.usable, &sets, params.feature_sample, seed);
        let mut nodes = Vec::with_capacity(2 * params.max_leaves.min(128));
        nodes.push(TreeNode::new(0, 0, seed, Bounds::NONE, sets, feature_sample));
        nodes[0].histogram = build(&[], &[0], self.pool.take(1))?.remove(0);
        let structure =
            TreeStructure::new(nodes[0].histogram.first().map(CumulativeHistogram::all).unwrap_or_default());
        let (bins, root_rows) = (self.pool.bins, structure.sums[0].rows);
        let finder = SplitFinder { params, split_params, favour, column_bins, bins, root_rows, threads };
        finder.examine(&mut nodes, &[None]);

        let looks_ahead = threads > 1 || self.saves_requests;
        let bar = match looks_ahead && !params.by_level {
            true => self.least_gain[usize::from(extra_trees)] / scales.true_gain(1.0),
            false => f64::INFINITY,
        };
        let (leaves, balanced, likely) = Default::default();
        let mut growth =
            Growth { finder, build, scales, nodes, structure, pending: 1, leaves, balanced, likely, looks_ahead, bar };
        growth.add_leaf(0, Place::ROOT);
        Ok(growth)
    }
}

impl Growth<'_> {
    /// Makes a node a leaf of the tree.
    fn add_leaf(&mut self, node: usize, place: Place) {
        let own = &self.nodes[node];
        self.structure.set_part(place, own.part);
        self.leaves.extend(own.priority().map(|priority| (priority, Reverse(place.age()), node, place)));
        self.balanced.extend(own.probe.as_ref().map(|_| (mix(own.seed ^ place.age() as u64), node, place)));
    }

    /// Puts in the tree the split of a leaf whose children have been made.
    fn add_split(&mut self, node: usize, place: Place) {
        let TreeNode { best, children, .. } = &mut self.nodes[node];
        let (best, (first, test)) = best.take().zip(children.take()).expect("the node has been split");
        let feature = self.finder.column_bins[best.column].feature;
        let places = self.structure.add_split(place, feature, test, &best, &self.scales);
        (first..).zip(places).for_each(|(child, place)| self.add_leaf(child, place));
    }

    fn next_likely(&mut self) -> Option<usize> {
        let is_open = |node: &TreeNode| node.best.is_some() && node.children.is_none();
        std::iter::from_fn(|| self.likely.pop()).map(|(_, node)| node).find(|&node| is_open(&self.nodes[node]))
    }
}

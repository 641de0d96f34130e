//! Grows one tree on integer gradients, always taking the split with the most to gain.
//!
//! Only the smaller child of a split has its histogram built: the larger one's is its parent's less that.
//!
//! To give many threads or shards enough to do, it also splits the rows of nodes whose turn is likely to come. Splits
//! still enter the tree strictly by gain, so a wrong guess costs time but changes nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::constraints::FeatureSample;
use super::finder::SplitFinder;
use super::histogram::{CumulativeHistogram, Histogram, HistogramPool};
use super::node::TreeNode;
use super::params::TreeParams;
use super::partition::BinSplit;
use super::split::{Bounds, SplitParams};
use super::structure::{Place, TreeStructure};
use crate::binning::FeatureBins;
use crate::loss::Scales;
use crate::loss::gradients::GradientSum;
use crate::numeric::math::mix;
use crate::{Monitor, Result};

/// Makes some splits in the partition, and gives the histograms of some of its leaves. It may reuse the spare ones.
pub(crate) type BuildHistograms<'a> = &'a dyn Fn(&[BinSplit], &[usize], Vec<Histogram>) -> Result<Vec<Histogram>>;

/// What differs from one tree to the next.
pub(crate) struct TreeSpec {
    pub scales: Scales,
    /// Chooses the sampled features, and any random thresholds.
    pub seed: u64,
    /// Whether each number tries one random threshold.
    pub extra_trees: bool,
}

pub(crate) struct TreeGrower<'a> {
    params: &'a TreeParams,
    column_bins: &'a [FeatureBins],
    /// The features that have a column.
    usable: Vec<usize>,
    pool: HistogramPool<'a>,
    /// The threads that it should keep busy. With one, it splits no node before its turn.
    threads: usize,
    /// The least gain that earned a place in the last tree, with and without `extra_trees`.
    least_gain: [f64; 2],
}

/// One tree in the making.
struct Growth<'a> {
    finder: SplitFinder<'a>,
    build: BuildHistograms<'a>,
    nodes: Vec<TreeNode>,
    structure: TreeStructure,
    /// The tree's leaves that have a split: by gain and then by age, each with its node and its place.
    leaves: BinaryHeap<(u64, Reverse<usize>, usize, Place)>,
    /// Nodes that are worth splitting before their turn, by gain. Some may have been split since.
    likely: BinaryHeap<(u64, usize)>,
    /// The gain that makes a node likely.
    bar: f64,
}

impl<'a> TreeGrower<'a> {
    pub fn new(
        params: &'a TreeParams,
        column_bins: &'a [FeatureBins],
        threads: usize,
        monitor: &'a dyn Monitor,
    ) -> Result<Self> {
        let mut usable: Vec<usize> = column_bins.iter().map(|feature_bins| feature_bins.feature).collect();
        usable.sort_unstable();
        usable.dedup();
        let pool = HistogramPool::new(column_bins.iter().map(FeatureBins::bins).sum(), monitor)?;
        Ok(Self { params, column_bins, usable, pool, threads, least_gain: [0.0; 2] })
    }

    /// Grows a tree on rows that are all in leaf 0 of their partition.
    pub fn grow(&mut self, spec: &TreeSpec, build: BuildHistograms) -> Result<TreeStructure> {
        let (max_leaves, kind) = (self.params.max_leaves, usize::from(spec.extra_trees));
        let mut growth = self.root(spec, build)?;
        let mut least_gain = f64::INFINITY;
        while let Some((_, _, node, place)) = growth.leaves.pop().filter(|_| growth.structure.leaves() < max_leaves) {
            if growth.nodes[node].children.is_none() {
                self.split_ahead(node, &mut growth)?;
            }
            let TreeNode { best, children, .. } = &mut growth.nodes[node];
            let (best, (first, test)) = best.take().zip(children.take()).expect("the node has been split");
            least_gain = least_gain.min(spec.scales.true_gain(best.penalized_gain));
            let feature = self.column_bins[best.column].feature;
            let places = growth.structure.add_split(place, feature, test, &best, &spec.scales);
            (first..).zip(places).for_each(|(child, place)| growth.add_leaf(child, place));
        }
        self.least_gain[kind] = if growth.structure.leaves() == max_leaves { least_gain } else { 0.0 };
        growth.nodes.into_iter().for_each(|node| self.pool.give(node.histogram));
        Ok(growth.structure)
    }

    fn root<'b>(&mut self, spec: &TreeSpec, build: BuildHistograms<'b>) -> Result<Growth<'b>>
    where
        'a: 'b,
    {
        let (params, column_bins, threads, seed) = (self.params, self.column_bins, self.threads, mix(spec.seed));
        let (constraints, sets) = (&params.constraints, params.constraints.all_sets());
        let split_params = SplitParams { extra_trees: spec.extra_trees, ..params.split_params(&spec.scales) };
        let finder = SplitFinder { split_params, constraints, column_bins, bins: self.pool.bins, threads };
        let histogram = build(&[], &[0], self.pool.take(1))?.remove(0);
        let structure = TreeStructure::new(histogram.first().map(CumulativeHistogram::all).unwrap_or_default());
        let feature_sample = constraints.feature_sample(&self.usable, &sets, params.feature_sample, seed);
        let mut nodes = Vec::with_capacity(2 * params.max_leaves.min(128));
        let (bounds, best, children) = (Bounds::NONE, None, None);
        nodes.push(TreeNode { part: 0, depth: 0, seed, bounds, sets, feature_sample, histogram, best, children });
        finder.examine(&mut nodes, &[None]);
        let bar = self.least_gain[usize::from(spec.extra_trees)] / spec.scales.true_gain(1.0);
        let (leaves, likely) = (BinaryHeap::new(), BinaryHeap::new());
        let mut growth = Growth { finder, build, nodes, structure, leaves, likely, bar };
        growth.add_leaf(0, Place::ROOT);
        Ok(growth)
    }

    /// Splits the rows of the node whose turn it is, and those of likely ones, and finds the children's best splits.
    fn split_ahead(&mut self, due: usize, growth: &mut Growth) -> Result<()> {
        let (first_node, first_split) = (growth.nodes.len(), growth.structure.bin_splits.len());
        let (mut to_build, mut heirs) = (Vec::new(), Vec::new());
        // The children of these nodes may be better still, so half of the free places are left for them.
        let most = (self.params.max_leaves - 1).saturating_sub(first_split).div_ceil(2);
        let mut next = Some(due);
        while let Some(node) = next {
            heirs.push(self.split(node, growth, &mut to_build));
            let has_room = heirs.len() < most && !growth.likely.is_empty() && self.pool.has(to_build.len() + 2);
            next = if has_room { growth.next_likely() } else { None };
        }
        let parts: Vec<usize> = to_build.iter().map(|&node| growth.nodes[node].part).collect();
        let histograms =
            (growth.build)(&growth.structure.bin_splits[first_split..], &parts, self.pool.take(parts.len()))?;
        to_build.into_iter().zip(histograms).for_each(|(node, histogram)| growth.nodes[node].histogram = histogram);
        growth.finder.examine(&mut growth.nodes[first_node..], &heirs);

        for (index, node) in growth.nodes.iter_mut().enumerate().skip(first_node) {
            if node.best.is_none() || !self.pool.has(2) {
                self.pool.give(std::mem::take(&mut node.histogram));
            }
            let is_likely =
                self.threads > 1 && node.best.as_ref().is_some_and(|best| best.penalized_gain >= growth.bar);
            growth.likely.extend(node.priority().filter(|_| is_likely).map(|priority| (priority, index)));
        }
        Ok(())
    }

    /// Makes a node's children, and lists those that need a histogram built. It returns the side that inherits one.
    fn split(&mut self, node: usize, growth: &mut Growth, to_build: &mut Vec<usize>) -> Option<usize> {
        let (params, split_params, first) = (self.params, &growth.finder.split_params, growth.nodes.len());
        let parent = &mut growth.nodes[node];
        let best = parent.best.as_ref().expect("only a node with a split is queued");
        let (feature_bins, sides) = (&self.column_bins[best.column], best.sides);
        let (test, bin_split) = BinSplit::of(parent.part, best, feature_bins);
        let parts = [parent.part, growth.structure.add_bin_split(bin_split)];

        let steps = sides.map(|sums| parent.bounds.hold(split_params.step(sums.gradient, sums.hessian)));
        let direction = params.constraints.directions[feature_bins.feature];
        let (bounds, depth) = (parent.bounds.divided(steps[0].midpoint(steps[1]), direction), parent.depth + 1);
        let has_room =
            growth.structure.leaves() + 1 < params.max_leaves && params.max_depth.is_none_or(|most| depth < most);
        let mut children = [0, 1].map(|side| {
            let sets = params.constraints.narrowed(&parent.sets, feature_bins.feature);
            let half = GradientSum { hessian: sides[side].hessian / 2.0, rows: sides[side].rows / 2.0, gradient: 0.0 };
            let seed = mix(mix(parent.seed) ^ side as u64);
            let feature_sample = match has_room && split_params.allows(half) {
                true => params.constraints.feature_sample(&self.usable, &sets, params.feature_sample, seed),
                false => FeatureSample::NONE,
            };
            let (part, bounds, histogram) = (parts[side], bounds[side], Vec::new());
            TreeNode { part, depth, seed, bounds, sets, feature_sample, histogram, best: None, children: None }
        });

        let (larger, inherited) = (usize::from(sides[0].rows <= sides[1].rows), std::mem::take(&mut parent.histogram));
        let heir = (!inherited.is_empty() && children[larger].may_split()).then_some(larger);
        match heir {
            Some(heir) => children[heir].histogram = inherited,
            None => self.pool.give(inherited),
        }
        let needs_own = |&side: &usize| heir.map_or(children[side].may_split(), |heir| side != heir);
        to_build.extend((0..2).filter(needs_own).map(|side| first + side));
        parent.children = Some((first, test));
        growth.nodes.extend(children);
        heir
    }
}

impl Growth<'_> {
    /// Makes a node a leaf of the tree.
    fn add_leaf(&mut self, node: usize, place: Place) {
        let own = &self.nodes[node];
        self.structure.set_part(place, own.part);
        self.leaves.extend(own.priority().map(|priority| (priority, Reverse(place.age()), node, place)));
    }

    fn next_likely(&mut self) -> Option<usize> {
        let is_open = |node: &TreeNode| node.best.is_some() && node.children.is_none();
        std::iter::from_fn(|| self.likely.pop()).map(|(_, node)| node).find(|&node| is_open(&self.nodes[node]))
    }
}

//! Grows one tree on integer gradients, always splitting the leaf with the most to gain.
//!
//! Only the smaller child of a split has its histogram built: the larger one's is its parent's less that.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::constraints::{Candidacy, FeatureSample};
use super::histogram::{CumulativeHistogram, Histogram, HistogramBuilder, LeafRows};
use super::params::TreeParams;
use super::partition::Partition;
use super::split::{Bounds, Search, SplitInfo, SplitParams};
use super::structure::TreeStructure;
use crate::binning::{BinnedColumn, FeatureBins, RowMajorBins};
use crate::loss::gradients::{GradientSum, Gradients, PackedGradient};
use crate::monitor::proceed;
use crate::numeric::math::mix;
use crate::{Monitor, Result};

/// Leaves keep their histograms until these take this many bytes. Past that, both children build their own.
const HISTOGRAM_BYTES: usize = 1 << 30;

/// With fewer bins than this, a search is over before another thread could join it.
const FEWEST_BINS_FOR_THREADS: usize = 2_500;

/// A leaf of the growing tree.
struct TreeNode {
    leaf: usize,
    /// The split above it, and which side of that it is.
    parent: Option<(usize, usize)>,
    depth: usize,
    seed: u64,
    bounds: Bounds,
    /// The sets of interactions that are still open.
    sets: Vec<usize>,
    feature_sample: FeatureSample,
    histogram: Option<Histogram>,
    best: Option<SplitInfo>,
}

pub(crate) struct TreeGrower<'a> {
    /// The rows that the next tree fits, all in leaf 0; afterwards, the rows of each of its leaves.
    pub partition: Partition,
    params: &'a TreeParams,
    column_bins: &'a [FeatureBins],
    table: &'a [BinnedColumn],
    /// The features that have a column.
    usable: Vec<usize>,
    builder: HistogramBuilder<'a>,
    /// Histograms that no leaf is using, and how many more may be made.
    spare: Vec<Histogram>,
    allowance: usize,
    /// A measure of the work in one search of every column.
    bins: usize,
}

impl<'a> TreeGrower<'a> {
    pub fn new(
        params: &'a TreeParams,
        column_bins: &'a [FeatureBins],
        table: &'a [BinnedColumn],
        matrices: &'a [RowMajorBins],
        rows: usize,
    ) -> Self {
        let partition = Partition::new(rows);
        let builder = HistogramBuilder::new(matrices, column_bins, rows, partition.blocks());
        let mut usable: Vec<usize> = column_bins.iter().map(|feature_bins| feature_bins.feature).collect();
        usable.dedup();
        let bins: usize = column_bins.iter().map(|feature_bins| feature_bins.missing + 1).sum();
        let allowance = HISTOGRAM_BYTES / (size_of::<GradientSum>() + size_of::<PackedGradient>()) / bins.max(1);
        let bins = bins + builder.shared_codes();
        Self { partition, params, column_bins, table, usable, builder, spare: Vec::new(), allowance, bins }
    }

    /// With `extra_trees`, each number tries one random threshold. `seed` chooses those and the sampled features.
    pub fn grow(
        &mut self,
        gradients: &Gradients,
        seed: u64,
        extra_trees: bool,
        monitor: &dyn Monitor,
    ) -> Result<TreeStructure> {
        let (split_params, mut structure) =
            (SplitParams { extra_trees, ..self.params.split_params(gradients) }, TreeStructure::default());
        let (mut nodes, mut queue) = (Vec::new(), BinaryHeap::new());
        let mut fresh = vec![self.root(gradients, &split_params, seed, &mut structure)];
        loop {
            for mut node in fresh.drain(..) {
                queue.extend(node.best.as_ref().map(|best| (best.penalized_gain.to_bits(), Reverse(nodes.len()))));
                if node.best.is_none() || (self.allowance == 0 && self.spare.len() < 2) {
                    self.spare.extend(node.histogram.take());
                }
                nodes.push(Some(node));
            }
            let next = queue.pop().filter(|_| structure.sums.len() < self.params.max_leaves);
            let Some(parent) = next.and_then(|(_, Reverse(index))| nodes[index].take()) else { break };
            proceed(monitor)?;
            fresh.extend(self.split(parent, gradients, &split_params, seed, &mut structure));
        }
        self.spare.extend(nodes.into_iter().filter_map(|node| node?.histogram));
        Ok(structure)
    }

    fn root(
        &mut self,
        gradients: &Gradients,
        split_params: &SplitParams,
        seed: u64,
        structure: &mut TreeStructure,
    ) -> TreeNode {
        let constraints = &self.params.constraints;
        let sets = constraints.all_sets();
        let feature_sample = constraints.feature_sample(&self.usable, &sets, self.params.feature_sample, mix(seed));
        let mut root = TreeNode {
            leaf: 0,
            parent: None,
            depth: 0,
            seed: mix(seed),
            bounds: Bounds::NONE,
            sets,
            feature_sample,
            histogram: None,
            best: None,
        };
        self.examine(&mut root, None, gradients, split_params);
        let first_column = root.histogram.as_ref().and_then(|histogram| histogram.first());
        structure.sums.push(first_column.map(CumulativeHistogram::all).unwrap_or_default());
        root
    }

    /// Makes a leaf's best split, and finds the best splits of its two children.
    fn split(
        &mut self,
        mut parent: TreeNode,
        gradients: &Gradients,
        split_params: &SplitParams,
        seed: u64,
        structure: &mut TreeStructure,
    ) -> [TreeNode; 2] {
        let best = parent.best.take().expect("only a leaf with a split is queued");
        let (params, feature_bins, sides) = (self.params, &self.column_bins[best.column], best.sides);
        let index = structure.add_split(parent.leaf, parent.parent, best, feature_bins, gradients);
        self.partition.apply(&structure.bin_splits[index..], self.table, (sides[0].rows + sides[1].rows) as usize);

        let steps = sides.map(|sums| parent.bounds.hold(split_params.step(sums.gradient, sums.hessian)));
        let bounds =
            parent.bounds.divided(steps[0].midpoint(steps[1]), params.constraints.directions[feature_bins.feature]);
        let has_room =
            structure.sums.len() < params.max_leaves && params.max_depth.is_none_or(|most| parent.depth + 1 < most);
        let mut children = [0, 1].map(|side| {
            let sets = params.constraints.narrowed(&parent.sets, feature_bins.feature);
            let half = GradientSum { hessian: sides[side].hessian / 2.0, rows: sides[side].rows / 2.0, gradient: 0.0 };
            let seed = mix(seed.wrapping_add((2 * index + side + 1) as u64));
            let feature_sample = match has_room && split_params.allows(half) {
                true => params.constraints.feature_sample(&self.usable, &sets, params.feature_sample, seed),
                false => FeatureSample::NONE,
            };
            let (leaf, depth) = ([parent.leaf, index + 1][side], parent.depth + 1);
            TreeNode {
                leaf,
                parent: Some((index, side)),
                depth,
                seed,
                bounds: bounds[side],
                sets,
                feature_sample,
                histogram: None,
                best: None,
            }
        });

        let [left, right] = &mut children;
        let (small, large) = if sides[0].rows <= sides[1].rows { (left, right) } else { (right, left) };
        large.histogram = parent.histogram;
        if large.histogram.is_some() && large.feature_sample != FeatureSample::NONE {
            self.examine(small, Some(large), gradients, split_params);
        } else {
            for node in [small, large].into_iter().filter(|node| node.feature_sample != FeatureSample::NONE) {
                self.examine(node, None, gradients, split_params);
            }
        }
        children
    }

    /// Builds a leaf's histogram and finds its best split. `sibling` holds their parent's histogram, and is searched too.
    fn examine(
        &mut self,
        node: &mut TreeNode,
        mut sibling: Option<&mut TreeNode>,
        gradients: &Gradients,
        split_params: &SplitParams,
    ) {
        let leaf_rows =
            LeafRows { table: self.table, words: &gradients.words, partition: &self.partition, leaf: node.leaf };
        self.builder.build(leaf_rows, self.partition.count(node.leaf));
        let mut own = self.spare.pop().unwrap_or_else(|| {
            self.allowance = self.allowance.saturating_sub(1);
            self.column_bins.iter().map(CumulativeHistogram::new).collect()
        });
        let mut other = sibling.as_mut().and_then(|sibling| sibling.histogram.take());

        let mut others = other.iter_mut().flatten();
        let columns = own.iter_mut().map(|own| (own, others.next())).enumerate();
        let examine = |found: &mut [Option<SplitInfo>; 2],
                       (column, (own, other)): (
            usize,
            (&mut CumulativeHistogram, Option<&mut CumulativeHistogram>),
        )| {
            self.builder.totals(column, own);
            self.search(node, Candidacy::Sampled, column, own, split_params, &mut found[0]);
            if let Some((sibling, totals)) = sibling.as_deref().zip(other) {
                totals.subtract(own);
                self.search(sibling, Candidacy::Sampled, column, totals, split_params, &mut found[1]);
            }
        };
        let mut found = [None, None];
        if self.bins < if self.partition.blocks() > 1 { FEWEST_BINS_FOR_THREADS } else { 8 * FEWEST_BINS_FOR_THREADS } {
            columns.for_each(|column| examine(&mut found, column));
        } else {
            let stretch = self.column_bins.len().div_ceil(rayon::current_num_threads()).max(4);
            let stretches = columns.collect::<Vec<_>>().into_par_iter().chunks(stretch).map(|columns| {
                let mut found = [None, None];
                columns.into_iter().for_each(|column| examine(&mut found, column));
                found
            });
            found = stretches.reduce(|| [None, None], |[a, b], [c, d]| [better(a, c), better(b, d)]);
        }

        let [first, second] = found;
        for (node, histogram, mut best) in [(Some(node), Some(own), first), (sibling, other, second)] {
            let Some((node, histogram)) = node.zip(histogram) else { continue };
            if best.is_none() {
                let columns = histogram.iter().enumerate();
                columns.for_each(|(column, totals)| {
                    self.search(node, Candidacy::Fallback, column, totals, split_params, &mut best)
                });
            }
            (node.best, node.histogram) = (best, Some(histogram));
        }
    }

    /// Replaces the `best` candidate of earlier columns if this column has a better one.
    #[inline(always)]
    fn search(
        &self,
        node: &TreeNode,
        candidacy: Candidacy,
        column: usize,
        totals: &CumulativeHistogram,
        split_params: &SplitParams,
        best: &mut Option<SplitInfo>,
    ) {
        let feature_bins = &self.column_bins[column];
        if node.feature_sample.of(feature_bins.feature) == candidacy {
            let direction = self.params.constraints.directions[feature_bins.feature];
            let to_beat = best.as_ref().map_or(0.0, |best| best.bar_for(column));
            let seed = node.seed ^ column as u64;
            let found = Search { split_params, bounds: node.bounds, column, feature_bins, direction, to_beat, seed }
                .best(totals);
            if found.as_ref().is_some_and(|found| found.penalized_gain > to_beat) {
                *best = found;
            }
        }
    }
}

fn better(first: Option<SplitInfo>, second: Option<SplitInfo>) -> Option<SplitInfo> {
    match (&first, &second) {
        (Some(a), Some(b)) if b.penalized_gain > a.bar_for(b.column) => second,
        _ => first.or(second),
    }
}

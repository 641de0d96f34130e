//! Finds the best split of each new node among all the columns, after histogram subtraction where that applies.

use gbm_base::numeric::math::mix;
use gbm_base::numeric::tasks;

use crate::binning::FeatureBins;
use crate::tree::constraints::{Candidacy, FeatureSample};
use crate::tree::histogram::{CumulativeHistogram, Histogram};
use crate::tree::node::TreeNode;
use crate::tree::params::TreeParams;
use crate::tree::split::{ColumnSearch, SplitInfo, SplitParams};

/// A search of fewer bins than this ends before another thread could join it.
const MIN_BINS_PER_TASK: usize = 2_000;

/// A node needs this fraction of the root's rows for a zero-gain split to be worth trying.
const MIN_FRACTION_FOR_ZERO_GAIN: f64 = 1.0 / 32.0;

#[derive(Default)]
pub(super) struct NodeHistogram {
    pub feature_sample: FeatureSample,
    /// Empty if the node has no histogram.
    pub histogram: Histogram,
}

pub(super) type HistogramNode = TreeNode<NodeHistogram>;

pub(super) struct HistogramSearch<'a> {
    pub params: &'a TreeParams,
    pub split_params: SplitParams,
    /// The factor on each feature's penalized gains. Empty if they are all 1.
    pub feature_weights: &'a [f64],
    pub column_bins: &'a [FeatureBins],
    /// The number of bins in all the columns together.
    pub total_bins: usize,
    pub root_rows: f64,
    /// The number of threads that the tree should keep busy.
    pub threads: usize,
}

/// Returns the better of two searches' splits. The second search was of later columns.
fn better_split(earlier: Option<SplitInfo>, later: Option<SplitInfo>) -> Option<SplitInfo> {
    match (&earlier, &later) {
        (Some(earlier), Some(split)) if split.beats(earlier) => later,
        _ => earlier.or(later),
    }
}

impl HistogramSearch<'_> {
    /// Sets the best split of each node. `nodes` is either the root alone, or pairs of siblings.
    ///
    /// `parent_histogram_sides` has an entry for each pair: the side (0 or 1) that holds its parent's histogram, if either side does.
    /// Subtracting the sibling's histogram turns that into the side's own histogram.
    pub fn find_splits(&self, nodes: &mut [HistogramNode], parent_histogram_sides: &[Option<usize>]) {
        let wanted_tasks =
            if self.threads == 1 { 1 } else { (2 * self.threads).div_ceil(parent_histogram_sides.len()) };
        let tasks_per_pair = wanted_tasks.min(self.total_bins / MIN_BINS_PER_TASK).max(1);
        let operations = if self.threads == 1 { 0 } else { 5 * self.total_bins * parent_histogram_sides.len() };
        tasks::for_each(
            nodes.chunks_mut(2).zip(parent_histogram_sides),
            operations,
            |(siblings, &parent_histogram_side)| {
                self.find_sibling_splits(siblings, parent_histogram_side, tasks_per_pair)
            },
        );
    }

    /// Does the work of [`Self::find_splits`] for one pair, with the columns divided among `task_count` tasks.
    fn find_sibling_splits(
        &self,
        siblings: &mut [HistogramNode],
        parent_histogram_side: Option<usize>,
        task_count: usize,
    ) {
        let mut histograms = [Vec::new(), Vec::new()];
        for (node, histogram) in siblings.iter_mut().zip(&mut histograms) {
            *histogram = std::mem::take(&mut node.state.histogram);
        }
        let [left, right] = &mut histograms;
        let best_splits = if task_count == 1 {
            self.search_columns(siblings, parent_histogram_side, 0, [left, right])
        } else {
            let task_columns = self.column_bins.len().div_ceil(task_count);
            let (mut left, mut right) = (left.chunks_mut(task_columns), right.chunks_mut(task_columns));
            let work = (0..self.column_bins.len())
                .step_by(task_columns)
                .map(|first| (first, [left.next(), right.next()].map(Option::unwrap_or_default)));
            let by_task = tasks::map(work, usize::MAX, |(first, totals)| {
                self.search_columns(siblings, parent_histogram_side, first, totals)
            });
            by_task.into_iter().fold([None, None], |[left, right], [later_left, later_right]| {
                [better_split(left, later_left), better_split(right, later_right)]
            })
        };
        for ((node, histogram), mut best) in siblings.iter_mut().zip(histograms).zip(best_splits) {
            // If no sampled feature gives a split, try the other allowed features, and then a zero-gain split.
            if best.is_none() && node.may_split {
                for (column, totals) in histogram.iter().enumerate() {
                    self.update_best(node, Candidacy::Fallback, column, totals, &mut best);
                }
                node.zero_gain_split =
                    best.is_none().then(|| self.zero_gain_split(node, &histogram)).flatten().map(Box::new);
            }
            (node.best, node.state.histogram) = (best, histogram);
        }
    }

    /// Returns a split whose two sides have the same step. It tries the columns in turn, starting from a random one.
    fn zero_gain_split(&self, node: &HistogramNode, histogram: &[CumulativeHistogram]) -> Option<SplitInfo> {
        let is_large = histogram.first()?.total().rows >= MIN_FRACTION_FOR_ZERO_GAIN * self.root_rows;
        if !(is_large && self.params.min_gain == 0.0) {
            return None;
        }
        let first = (mix(node.seed) % histogram.len() as u64) as usize;
        let searches = (first..histogram.len()).chain(0..first).map(|column| self.column_search(node, column, 0.0));
        let is_unconstrained = |search: &ColumnSearch| {
            search.direction == 0
                && node.state.feature_sample.candidacy(search.feature_bins.feature) != Candidacy::Excluded
        };
        searches.filter(is_unconstrained).find_map(|search| search.zero_gain_split(&histogram[search.column]))
    }

    /// Searches the sampled columns in a range that starts at the column `first`. `left` and `right` are the siblings'
    /// histograms of that range. If a sibling holds its parent's histogram, this first subtracts the other's.
    fn search_columns(
        &self,
        siblings: &[HistogramNode],
        parent_histogram_side: Option<usize>,
        first: usize,
        [left, right]: [&mut [CumulativeHistogram]; 2],
    ) -> [Option<SplitInfo>; 2] {
        let mut best_splits = [None, None];
        match parent_histogram_side {
            Some(0) => CumulativeHistogram::subtract(left, right),
            Some(_) => CumulativeHistogram::subtract(right, left),
            None => {}
        }
        for ((node, histogram), best) in siblings.iter().zip([left, right]).zip(&mut best_splits) {
            for (column, totals) in (first..).zip(&*histogram).take_while(|_| node.may_split) {
                self.update_best(node, Candidacy::Sampled, column, totals, best);
            }
        }
        best_splits
    }

    /// Searches a column if its feature has the given `candidacy`, and replaces `best` if the column has a better
    /// split.
    #[inline(always)]
    fn update_best(
        &self,
        node: &HistogramNode,
        candidacy: Candidacy,
        column: usize,
        totals: &CumulativeHistogram,
        best: &mut Option<SplitInfo>,
    ) {
        let feature = self.column_bins[column].feature;
        if node.state.feature_sample.candidacy(feature) == candidacy {
            let best_gain = best.as_ref().map_or(0.0, |best| best.penalized_gain);
            let weight = self.feature_weights.get(feature);
            // The search gets a slightly lower target, so that neither rounding nor a tie makes it skip a winning
            // split.
            let gain_to_beat = weight.map_or(best_gain, |weight| best_gain / weight) * (1.0 - 1e-12);
            if let Some(mut split) = self.column_search(node, column, gain_to_beat).best_split(totals) {
                split.penalized_gain *= weight.unwrap_or(&1.0);
                if split.penalized_gain > best.as_ref().map_or(0.0, |best| best.gain_to_beat(column)) {
                    *best = Some(split);
                }
            }
        }
    }

    #[inline(always)]
    fn column_search(&self, node: &HistogramNode, column: usize, gain_to_beat: f64) -> ColumnSearch<'_> {
        let (feature_bins, split_params) = (&self.column_bins[column], &self.split_params);
        let (direction, seed) =
            (self.params.constraints.monotone_directions[feature_bins.feature], node.seed ^ column as u64);
        ColumnSearch { split_params, bounds: node.bounds, column, feature_bins, direction, gain_to_beat, seed }
    }
}

//! Finds the best split of each new node among all the columns, after histogram subtraction where that applies.

use gbm_base::numeric::math::mix;
use gbm_base::numeric::tasks;

use super::constraints::Candidacy;
use super::histogram::CumulativeHistogram;
use super::node::TreeNode;
use super::params::TreeParams;
use super::split::{ColumnSearch, SplitInfo, SplitParams};
use crate::binning::FeatureBins;

/// A search of fewer bins than this ends before another thread could join it.
const MIN_BINS_PER_TASK: usize = 2_000;

/// A node needs this fraction of the root's rows for a zero-gain split to be worth trying.
const MIN_FRACTION_FOR_ZERO_GAIN: f64 = 1.0 / 32.0;

pub(super) struct SplitFinder<'a> {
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

/// The splits that a search of some columns found for one node.
#[derive(Default)]
struct Candidates {
    /// The best split. Depthwise growth leaves this `None`, and fills `by_column` instead.
    best: Option<SplitInfo>,
    /// The best split on each column that has one.
    by_column: Vec<SplitInfo>,
}

impl Candidates {
    /// Adds the candidates from later columns.
    fn merge(mut self, later: Self) -> Self {
        self.by_column.extend(later.by_column);
        let best = match (&self.best, &later.best) {
            (Some(earlier), Some(split)) if split.beats(earlier) => later.best,
            _ => self.best.or(later.best),
        };
        Self { best, ..self }
    }
}

impl SplitFinder<'_> {
    /// Sets the best split of each node. `nodes` is either the root alone, or pairs of siblings.
    ///
    /// `parent_histogram_sides` has an entry for each pair: the side (0 or 1) that holds its parent's histogram, if either side does.
    /// Subtracting the sibling's histogram turns that into the side's own histogram.
    pub fn find_splits(&self, nodes: &mut [TreeNode], parent_histogram_sides: &[Option<usize>]) {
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
    fn find_sibling_splits(&self, siblings: &mut [TreeNode], parent_histogram_side: Option<usize>, task_count: usize) {
        let mut histograms = [Vec::new(), Vec::new()];
        for (node, histogram) in siblings.iter_mut().zip(&mut histograms) {
            *histogram = std::mem::take(&mut node.histogram);
        }
        let [left, right] = &mut histograms;
        let candidates = if task_count == 1 {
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
            by_task.into_iter().fold(Default::default(), |[left, right]: [Candidates; 2], [later_left, later_right]| {
                [left.merge(later_left), right.merge(later_right)]
            })
        };
        for ((node, histogram), Candidates { best, by_column }) in siblings.iter_mut().zip(histograms).zip(candidates) {
            let best_column = by_column.iter().reduce(|best, split| if split.beats(best) { split } else { best });
            let mut best = best.or(best_column.cloned());
            // If no sampled feature gives a split, try the other allowed features, and then a zero-gain split.
            if best.is_none() && node.may_split() {
                for (column, totals) in histogram.iter().enumerate() {
                    self.update_best(node, Candidacy::Fallback, column, totals, &mut best);
                }
                node.zero_gain_split =
                    best.is_none().then(|| self.zero_gain_split(node, &histogram)).flatten().map(Box::new);
            }
            (node.best, node.splits_by_column, node.histogram) = (best, by_column, histogram);
        }
    }

    /// Returns a split whose two sides have the same step. It tries the columns in turn, starting from a random one.
    fn zero_gain_split(&self, node: &TreeNode, histogram: &[CumulativeHistogram]) -> Option<SplitInfo> {
        let is_large = histogram.first()?.total().rows >= MIN_FRACTION_FOR_ZERO_GAIN * self.root_rows;
        if !(is_large && self.params.min_gain == 0.0) {
            return None;
        }
        let first = (mix(node.seed) % histogram.len() as u64) as usize;
        let searches = (first..histogram.len()).chain(0..first).map(|column| self.column_search(node, column, 0.0));
        let is_unconstrained = |search: &ColumnSearch| {
            search.direction == 0 && node.feature_sample.candidacy(search.feature_bins.feature) != Candidacy::Excluded
        };
        searches.filter(is_unconstrained).find_map(|search| search.zero_gain_split(&histogram[search.column]))
    }

    /// Searches the sampled columns in a range that starts at the column `first`. `left` and `right` are the siblings'
    /// histograms of that range. If a sibling holds its parent's histogram, this first subtracts the other's.
    fn search_columns(
        &self,
        siblings: &[TreeNode],
        parent_histogram_side: Option<usize>,
        first: usize,
        [left, right]: [&mut [CumulativeHistogram]; 2],
    ) -> [Candidates; 2] {
        let is_depthwise = self.params.is_depthwise();
        let capacity = if is_depthwise { left.len().max(right.len()) } else { 0 };
        let mut candidates = [(); 2].map(|()| Candidates { best: None, by_column: Vec::with_capacity(capacity) });
        match parent_histogram_side {
            Some(0) => CumulativeHistogram::subtract(left, right),
            Some(_) => CumulativeHistogram::subtract(right, left),
            None => {}
        }
        for ((node, histogram), Candidates { best, by_column }) in
            siblings.iter().zip([left, right]).zip(&mut candidates)
        {
            for (column, totals) in (first..).zip(&*histogram).take_while(|_| node.may_split()) {
                self.update_best(node, Candidacy::Sampled, column, totals, best);
                if is_depthwise && best.is_some() {
                    by_column.extend(best.take());
                }
            }
        }
        candidates
    }

    /// Searches a column if its feature has the given `candidacy`, and replaces `best` if the column has a better
    /// split.
    #[inline(always)]
    fn update_best(
        &self,
        node: &TreeNode,
        candidacy: Candidacy,
        column: usize,
        totals: &CumulativeHistogram,
        best: &mut Option<SplitInfo>,
    ) {
        let feature = self.column_bins[column].feature;
        if node.feature_sample.candidacy(feature) == candidacy {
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
    fn column_search(&self, node: &TreeNode, column: usize, gain_to_beat: f64) -> ColumnSearch<'_> {
        let (feature_bins, split_params) = (&self.column_bins[column], &self.split_params);
        let (direction, seed) =
            (self.params.constraints.monotone_directions[feature_bins.feature], node.seed ^ column as u64);
        ColumnSearch { split_params, bounds: node.bounds, column, feature_bins, direction, gain_to_beat, seed }
    }
}

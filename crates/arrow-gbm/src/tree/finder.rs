//! Finds the best split of new leaves among all the columns.

use super::constraints::{Candidacy, Constraints};
use super::histogram::CumulativeHistogram;
use super::node::TreeNode;
use super::split::{Search, SplitInfo, SplitParams};
use crate::binning::FeatureBins;
use crate::numeric::tasks;

/// With fewer bins than this, a search is over before another thread could join it.
const FEWEST_BINS_FOR_A_TASK: usize = 2_000;

pub(super) struct SplitFinder<'a> {
    pub split_params: SplitParams,
    pub constraints: &'a Constraints,
    pub column_bins: &'a [FeatureBins],
    /// The bins of all the columns.
    pub bins: usize,
    pub threads: usize,
}

impl SplitFinder<'_> {
    /// Sets the best split of each node. They are the root alone, or pairs of siblings. For each pair, `heirs` names
    /// the one that has their parent's histogram in place of its own, if either does.
    pub fn examine(&self, nodes: &mut [TreeNode], heirs: &[Option<usize>]) {
        let wanted = if self.threads == 1 { 1 } else { (2 * self.threads).div_ceil(heirs.len()) };
        let stretches = wanted.min(self.bins / FEWEST_BINS_FOR_A_TASK).max(1);
        let operations = if self.threads == 1 { 0 } else { 5 * self.bins * heirs.len() };
        tasks::each(nodes.chunks_mut(2).zip(heirs), operations, |(siblings, &heir)| {
            self.examine_siblings(siblings, heir, stretches)
        });
    }

    fn examine_siblings(&self, siblings: &mut [TreeNode], heir: Option<usize>, stretches: usize) {
        let mut histograms = [Vec::new(), Vec::new()];
        siblings.iter_mut().zip(&mut histograms).for_each(|(node, own)| *own = std::mem::take(&mut node.histogram));
        let [left, right] = &mut histograms;
        let found = if stretches == 1 {
            self.search_columns(siblings, heir, 0, [left, right])
        } else {
            let size = self.column_bins.len().div_ceil(stretches);
            let (mut left, mut right) = (left.chunks_mut(size), right.chunks_mut(size));
            let parts = (0..self.column_bins.len())
                .step_by(size)
                .map(|first| (first, [left.next(), right.next()].map(Option::unwrap_or_default)));
            let found = tasks::map(parts, usize::MAX, |(first, own)| self.search_columns(siblings, heir, first, own));
            found.into_iter().fold([None, None], |[a, b], [c, d]| [better(a, c), better(b, d)])
        };
        for ((node, histogram), mut best) in siblings.iter_mut().zip(histograms).zip(found) {
            if best.is_none() && node.may_split() {
                let columns = histogram.iter().enumerate();
                columns.for_each(|(column, totals)| self.search(node, Candidacy::Fallback, column, totals, &mut best));
            }
            (node.best, node.histogram) = (best, histogram);
        }
    }

    /// Searches the sampled ones among some columns, from the `first` on.
    fn search_columns(
        &self,
        siblings: &[TreeNode],
        heir: Option<usize>,
        first: usize,
        [left, right]: [&mut [CumulativeHistogram]; 2],
    ) -> [Option<SplitInfo>; 2] {
        let mut found = [None, None];
        for index in 0..left.len().max(right.len()) {
            match heir {
                Some(0) => left[index].subtract(&right[index]),
                Some(_) => right[index].subtract(&left[index]),
                None => {}
            }
            for ((node, totals), best) in siblings.iter().zip([left.get(index), right.get(index)]).zip(&mut found) {
                totals.inspect(|totals| self.search(node, Candidacy::Sampled, first + index, totals, best));
            }
        }
        found
    }

    /// Replaces the `best` candidate of earlier columns if this column has a better one.
    #[inline(always)]
    fn search(
        &self,
        node: &TreeNode,
        candidacy: Candidacy,
        column: usize,
        totals: &CumulativeHistogram,
        best: &mut Option<SplitInfo>,
    ) {
        let (feature_bins, split_params) = (&self.column_bins[column], &self.split_params);
        if node.feature_sample.of(feature_bins.feature) == candidacy {
            let direction = self.constraints.directions[feature_bins.feature];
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

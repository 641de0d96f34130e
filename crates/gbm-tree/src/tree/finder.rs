//! Finds the best split of new leaves among all the columns.

use gbm_base::numeric::math::mix;
use gbm_base::numeric::tasks;

use super::constraints::Candidacy;
use super::histogram::CumulativeHistogram;
use super::node::TreeNode;
use super::params::TreeParams;
use super::split::{Search, SplitInfo, SplitParams};
use crate::binning::FeatureBins;

/// With fewer bins than this, a search is over before another thread could join it.
const MIN_BINS_FOR_A_TASK: usize = 2_000;

/// A node with less than this share of the rows is not worth a probe.
const MIN_SHARE_TO_PROBE: f64 = 1.0 / 32.0;

pub(super) struct SplitFinder<'a> {
    pub params: &'a TreeParams,
    pub split_params: SplitParams,
    /// The factor on each feature's penalized gains, or empty.
    pub favour: &'a [f64],
    pub column_bins: &'a [FeatureBins],
    /// The bins of all the columns.
    pub bins: usize,
    pub root_rows: f64,
    /// The threads that the tree should keep busy.
    pub threads: usize,
}

/// What a node has among some columns: the best split or, in a tree that grows by level, that of each column.
#[derive(Default)]
struct Found {
    best: Option<SplitInfo>,
    each: Vec<SplitInfo>,
}

impl Found {
    fn and(mut self, later: Self) -> Self {
        self.each.extend(later.each);
        Self { best: better(self.best, later.best), ..self }
    }
}

impl SplitFinder<'_> {
    /// Sets the best split of each node. They are the root alone, or pairs of siblings. For each pair, `heirs` names
    /// the one that has their parent's histogram in place of its own, if either does.
    pub fn examine(&self, nodes: &mut [TreeNode], heirs: &[Option<usize>]) {
        let wanted = if self.threads == 1 { 1 } else { (2 * self.threads).div_ceil(heirs.len()) };
        let stretches = wanted.min(self.bins / MIN_BINS_FOR_A_TASK).max(1);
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
            found.into_iter().fold(Default::default(), |[a, b]: [Found; 2], [c, d]| [a.and(c), b.and(d)])
        };
        for ((node, histogram), Found { best, each }) in siblings.iter_mut().zip(histograms).zip(found) {
            let top = each.iter().reduce(|a, b| if b.penalized_gain > a.bar_for(b.column) { b } else { a });
            let mut best = best.or(top.cloned());
            if best.is_none() && node.may_split() {
                let columns = histogram.iter().enumerate();
                columns.for_each(|(column, totals)| self.search(node, Candidacy::Fallback, column, totals, &mut best));
                node.probe = best.is_none().then(|| self.probe(node, &histogram)).flatten().map(Box::new);
            }
            (node.best, node.splits, node.histogram) = (best, each, histogram);
        }
    }

    /// A split with two equal sides, on a random column.
    fn probe(&self, node: &TreeNode, histogram: &[CumulativeHistogram]) -> Option<SplitInfo> {
        let is_large = histogram.first()?.all().rows >= MIN_SHARE_TO_PROBE * self.root_rows;
        let first =
            (is_large && self.params.min_gain == 0.0).then(|| mix(node.seed) % histogram.len() as u64)? as usize;
        let searches = (first..histogram.len()).chain(0..first).map(|column| self.of(node, column, 0.0));
        let is_free = |own: &Search| {
            own.direction == 0 && node.feature_sample.of(own.feature_bins.feature) != Candidacy::Excluded
        };
        searches.filter(is_free).find_map(|search| search.probe(&histogram[search.column]))
    }

    /// Searches the sampled ones among some columns, from the `first` on.
    fn search_columns(
        &self,
        siblings: &[TreeNode],
        heir: Option<usize>,
        first: usize,
        [left, right]: [&mut [CumulativeHistogram]; 2],
    ) -> [Found; 2] {
        let room = if self.params.by_level { left.len().max(right.len()) } else { 0 };
        let mut found = [(); 2].map(|()| Found { best: None, each: Vec::with_capacity(room) });
        match heir {
            Some(0) => CumulativeHistogram::subtract(left, right),
            Some(_) => CumulativeHistogram::subtract(right, left),
            None => {}
        }
        for ((node, histogram), Found { best, each }) in siblings.iter().zip([left, right]).zip(&mut found) {
            for (column, totals) in (first..).zip(&*histogram).take_while(|_| node.may_split()) {
                self.search(node, Candidacy::Sampled, column, totals, best);
                if self.params.by_level && best.is_some() {
                    each.extend(best.take());
                }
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
        let feature = self.column_bins[column].feature;
        if node.feature_sample.of(feature) == candidacy {
            let (gain, favour) = (best.as_ref().map_or(0.0, |best| best.penalized_gain), self.favour.get(feature));
            // A little lower, so that neither rounding nor a tie can hide a split that would pass the bar.
            let to_beat = favour.map_or(gain, |favour| gain / favour) * (1.0 - 1e-12);
            if let Some(mut found) = self.of(node, column, to_beat).best(totals) {
                found.penalized_gain *= favour.unwrap_or(&1.0);
                if found.penalized_gain > best.as_ref().map_or(0.0, |best| best.bar_for(column)) {
                    *best = Some(found);
                }
            }
        }
    }

    #[inline(always)]
    fn of(&self, node: &TreeNode, column: usize, to_beat: f64) -> Search<'_> {
        let (feature_bins, split_params) = (&self.column_bins[column], &self.split_params);
        let (direction, seed) = (self.params.constraints.directions[feature_bins.feature], node.seed ^ column as u64);
        Search { split_params, bounds: node.bounds, column, feature_bins, direction, to_beat, seed }
    }
}

fn better(first: Option<SplitInfo>, second: Option<SplitInfo>) -> Option<SplitInfo> {
    match (&first, &second) {
        (Some(a), Some(b)) if b.penalized_gain > a.bar_for(b.column) => second,
        _ => first.or(second),
    }
}

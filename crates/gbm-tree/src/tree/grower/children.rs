//! Splits the rows of some nodes, and finds the best splits of their children.
//!
//! Only the smaller child of a split has its histogram built: the larger one's is its parent's less that.

use gbm_base::Result;
use gbm_base::numeric::math::mix;

use super::{Growth, TreeGrower};
use crate::loss::gradients::GradientSum;
use crate::tree::constraints::FeatureSample;
use crate::tree::node::TreeNode;
use crate::tree::partition::BinSplit;

/// The lists of one call, which the next one fills again.
#[derive(Default)]
pub(super) struct Batch {
    /// The nodes whose histograms are built, and their numbers in the partition.
    to_build: Vec<usize>,
    parts: Vec<usize>,
    /// For each split, the side that inherits a histogram.
    heirs: Vec<Option<usize>>,
}

impl TreeGrower<'_> {
    /// Does so for the node that is `due` and, while there is memory, for those that `more` gives.
    pub(super) fn make_children(
        &mut self,
        due: usize,
        growth: &mut Growth,
        mut more: impl FnMut(&mut Growth) -> Option<usize>,
    ) -> Result<()> {
        let (first_node, first_split) = (growth.nodes.len(), growth.structure.bin_splits.len());
        let (Batch { mut to_build, mut parts, mut heirs }, mut next) = (std::mem::take(&mut self.batch), Some(due));
        heirs.clear();
        parts.clear();
        while let Some(node) = next {
            heirs.push(self.split(node, growth, &mut to_build));
            next = if growth.looks_ahead && self.pool.has(to_build.len() + 2) { more(growth) } else { None };
        }
        parts.extend(to_build.iter().map(|&node| growth.nodes[node].part));
        let histograms =
            (growth.build)(&growth.structure.bin_splits[first_split..], &parts, self.pool.take(parts.len()))?;
        to_build.drain(..).zip(histograms).for_each(|(node, histogram)| growth.nodes[node].histogram = histogram);
        growth.finder.examine(&mut growth.nodes[first_node..], &heirs);
        self.batch = Batch { to_build, parts, heirs };

        for (index, node) in growth.nodes.iter_mut().enumerate().skip(first_node) {
            if node.best.is_none() || !self.pool.has(2) {
                self.pool.give(std::mem::take(&mut node.histogram));
            }
            let is_likely = node.best.as_ref().is_some_and(|best| best.penalized_gain >= growth.bar);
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
        let has_room = growth.structure.leaves() + growth.pending < params.max_leaves
            && params.max_depth.is_none_or(|most| depth < most);
        let (sets, seed) = (params.constraints.narrowed(&parent.sets, feature_bins.feature), mix(parent.seed));
        let (larger, inherited) = (usize::from(sides[0].rows <= sides[1].rows), std::mem::take(&mut parent.histogram));
        parent.children = Some((first, test));
        for (side, sets) in [sets.clone(), sets].into_iter().enumerate() {
            let half = GradientSum { hessian: sides[side].hessian / 2.0, rows: sides[side].rows / 2.0, gradient: 0.0 };
            let seed = mix(seed ^ if params.by_level { 0 } else { side as u64 });
            let feature_sample = match has_room && split_params.allows(half) {
                true => params.constraints.feature_sample(&self.usable, &sets, params.feature_sample, seed),
                false => FeatureSample::NONE,
            };
            growth.nodes.push(TreeNode::new(parts[side], depth, seed, bounds[side], sets, feature_sample));
        }

        let children = &mut growth.nodes[first..];
        let heir = (!inherited.is_empty() && children[larger].may_split()).then_some(larger);
        match heir {
            Some(heir) => children[heir].histogram = inherited,
            None => self.pool.give(inherited),
        }
        let needs_own = |&side: &usize| heir.map_or(children[side].may_split(), |heir| side != heir);
        to_build.extend((0..2).filter(needs_own).map(|side| first + side));

        heir
    }
}

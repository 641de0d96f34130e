//! Creates the children of a batch of nodes: splits their rows, builds their histograms and finds their best splits.
//!
//! Histogram subtraction saves most of the work. Only the smaller child's histogram is built from its rows. The larger
//! child, the heir, inherits the parent's histogram and subtracts its sibling's.

use gbm_base::Result;
use gbm_base::numeric::math::mix;

use super::growth::{Growth, LikelyNode};
use super::state::{Batch, TreeGrower};
use crate::loss::gradients::GradientSum;
use crate::tree::constraints::FeatureSample;
use crate::tree::node::{Children, TreeNode};
use crate::tree::partition::BinSplit;

impl TreeGrower<'_> {
    /// Creates the children of the node `required`. If splits are batched, it also creates those of the nodes that
    /// `next_optional` returns, for as long as there is memory for their histograms.
    pub(super) fn make_children(
        &mut self,
        required: usize,
        growth: &mut Growth,
        mut next_optional: impl FnMut(&mut Growth) -> Option<usize>,
    ) -> Result<()> {
        let (first_child, first_split) = (growth.nodes.len(), growth.structure.bin_splits.len());
        let Batch { mut nodes_to_build, mut partition_leaves, mut heirs } = std::mem::take(&mut self.batch);
        heirs.clear();
        partition_leaves.clear();
        let mut next = Some(required);
        while let Some(node) = next {
            heirs.push(self.split_node(node, growth, &mut nodes_to_build));
            let may_continue = growth.batches_splits && self.pool.try_reserve(nodes_to_build.len() + 2);
            next = if may_continue { next_optional(growth) } else { None };
        }

        partition_leaves.extend(nodes_to_build.iter().map(|&node| growth.nodes[node].partition_leaf));
        let new_splits = &growth.structure.bin_splits[first_split..];
        let histograms =
            (growth.split_and_build_histograms)(new_splits, &partition_leaves, self.pool.take(partition_leaves.len()))?;
        nodes_to_build.drain(..).zip(histograms).for_each(|(node, histogram)| growth.nodes[node].histogram = histogram);
        growth.finder.find_splits(&mut growth.nodes[first_child..], &heirs);
        self.batch = Batch { nodes_to_build, partition_leaves, heirs };

        for (index, child) in growth.nodes.iter_mut().enumerate().skip(first_child) {
            // A child keeps its histogram only if it has a split, and the pool still has the two that any split may
            // need.
            if child.best.is_none() || !self.pool.try_reserve(2) {
                self.pool.recycle(std::mem::take(&mut child.histogram));
            }
            let is_likely = child.best.as_ref().is_some_and(|best| best.penalized_gain >= growth.likely_gain);
            if let Some(gain_bits) = child.gain_bits().filter(|_| is_likely) {
                growth.likely_nodes.push(LikelyNode { gain_bits, node: index });
            }
        }
        Ok(())
    }

    /// Appends a node's two children to the nodes, and lists those whose histograms must be built from their rows.
    /// Returns the side (0 or 1) that inherits the node's histogram, if either side does.
    fn split_node(&mut self, node: usize, growth: &mut Growth, nodes_to_build: &mut Vec<usize>) -> Option<usize> {
        let (params, split_params, left) = (self.params, &growth.finder.split_params, growth.nodes.len());
        let parent = &mut growth.nodes[node];
        let best = parent.best.as_ref().expect("only a node with a split is queued");
        let (feature_bins, sides) = (&self.column_bins[best.column], best.sides);
        let (decision, bin_split) = BinSplit::from_split_info(parent.partition_leaf, best, feature_bins);
        let partition_leaves = [parent.partition_leaf, growth.structure.add_bin_split(bin_split)];

        let [left_step, right_step] =
            sides.map(|sums| parent.bounds.clamp(split_params.newton_step(sums.gradient, sums.hessian)));
        let direction = params.constraints.monotone_directions[feature_bins.feature];
        let bounds = parent.bounds.split_at(left_step.midpoint(right_step), direction);
        let depth = parent.depth + 1;
        let tree_has_room = growth.structure.leaf_count() + growth.pending_splits < params.max_leaves
            && params.max_depth.is_none_or(|max_depth| depth < max_depth);
        let open_sets = params.constraints.sets_open_below(&parent.open_sets, feature_bins.feature);
        let parent_seed = mix(parent.seed);
        let parent_histogram = std::mem::take(&mut parent.histogram);
        parent.children = Some(Children { left, decision });
        for (side, open_sets) in [open_sets.clone(), open_sets].into_iter().enumerate() {
            // In depthwise growth, all the nodes of a level get the same seed, so that they can sample the same
            // features.
            let seed = mix(parent_seed ^ if params.is_depthwise() { 0 } else { side as u64 });
            // A child can be split only if half of it would be enough for a leaf.
            let half = GradientSum { hessian: sides[side].hessian / 2.0, rows: sides[side].rows / 2.0, gradient: 0.0 };
            let feature_sample = match tree_has_room && split_params.allows_leaf(half) {
                true => self.sample_features(&open_sets, seed),
                false => FeatureSample::NONE,
            };
            growth.nodes.push(TreeNode::new(
                partition_leaves[side],
                depth,
                seed,
                bounds[side],
                open_sets,
                feature_sample,
            ));
        }

        let children = &mut growth.nodes[left..];
        let larger = usize::from(sides[0].rows <= sides[1].rows);
        let heir = (!parent_histogram.is_empty() && children[larger].may_split()).then_some(larger);
        match heir {
            Some(heir) => children[heir].histogram = parent_histogram,
            None => self.pool.recycle(parent_histogram),
        }
        // An heir needs its sibling's histogram, even if the sibling cannot be split.
        let needs_building = |&side: &usize| heir.map_or(children[side].may_split(), |heir| side != heir);
        nodes_to_build.extend((0..2).filter(needs_building).map(|side| left + side));
        heir
    }
}

//! Creates the children of a batch of nodes, and has the finder search them.

use gbm_base::Result;
use gbm_base::numeric::math::mix;

use super::state::{Grower, LikelyNode};
use crate::loss::gradients::GradientSum;
use crate::tree::finder::SplitFinder;
use crate::tree::node::{Children, TreeNode};
use crate::tree::split::StepBounds;

impl<F: SplitFinder> Grower<'_, F> {
    /// Creates the children of the node `required`. For as long as the finder extends the batch, it also creates those
    /// of the nodes that `next_optional` returns.
    pub fn make_children(
        &mut self,
        required: usize,
        mut next_optional: impl FnMut(&mut Self) -> Option<usize>,
    ) -> Result<()> {
        let first_child = self.nodes.len();
        let mut next = Some(required);
        while let Some(node) = next {
            self.split_node(node);
            next = if self.finder.extend_batch() { next_optional(self) } else { None };
        }
        self.finder.search_children(&mut self.nodes[first_child..])?;

        let likely_gain = self.finder.likely_gain();
        for (node, child) in self.nodes.iter().enumerate().skip(first_child) {
            if let Some(best) = child.best.as_ref().filter(|best| best.penalized_gain >= likely_gain) {
                self.likely_nodes.push(LikelyNode { gain_bits: best.penalized_gain.to_bits(), node });
            }
        }
        Ok(())
    }

    /// Appends a node's two children to the nodes.
    fn split_node(&mut self, node: usize) {
        let (params, left) = (self.params, self.nodes.len());
        let parent = &mut self.nodes[node];
        let decision = self.finder.settle_split(parent);
        parent.children = Some(Children { left, decision });

        let best = parent.best.as_ref().expect("only a node with a split is queued");
        let (feature, sides, split_params) =
            (self.column_bins[best.column].feature, best.sides, self.finder.split_params());
        let partition_leaves = [parent.partition_leaf, self.structure.add_partition_leaf(parent.partition_leaf)];
        let bounds: [StepBounds; 2] = match params.constraints.monotone_directions[feature] {
            0 => [parent.bounds; 2],
            direction => {
                let [left_step, right_step] =
                    sides.map(|sums| parent.bounds.clamp(split_params.newton_step(sums.gradient, sums.hessian)));
                parent.bounds.split_at(left_step.midpoint(right_step), direction)
            }
        };
        let (depth, parent_seed) = (parent.depth + 1, mix(parent.seed));
        let tree_has_room = self.structure.leaf_count() + self.pending_splits < params.max_leaves
            && params.max_depth.is_none_or(|max_depth| depth < max_depth);
        for side in 0..2 {
            // In depthwise growth, all the nodes of a level get the same seed, so that they sample the same features.
            let seed = mix(parent_seed ^ if params.is_depthwise() { 0 } else { side as u64 });
            let open_sets = params.constraints.sets_open_below(&self.nodes[node].open_sets, feature);
            // A child can be split only if half of it would be enough for a leaf.
            let half = GradientSum { hessian: sides[side].hessian / 2.0, rows: sides[side].rows / 2.0, gradient: 0.0 };
            self.nodes.push(TreeNode {
                partition_leaf: partition_leaves[side],
                depth,
                bounds: bounds[side],
                may_split: tree_has_room && split_params.allows_leaf(half),
                ..TreeNode::root(seed, open_sets)
            });
        }
        let (earlier_nodes, children) = self.nodes.split_at_mut(left);
        self.finder.divide_rows(&mut earlier_nodes[node], children);
    }
}

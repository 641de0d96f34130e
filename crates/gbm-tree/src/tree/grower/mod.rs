//! Grows the structure of one tree. By default it always splits the leaf with the highest gain.
//!
//! A split happens in two steps. First [`children`] has a [`SplitFinder`] divide the node's rows and find the best
//! splits of its children. Then [`Grower::commit_split`] puts the split in the tree.
//!
//! To give many threads or shards enough work, a finder may ask for the first step to be done speculatively, for nodes
//! that are likely to be split later. Splits still enter the tree strictly in order of gain, so a wrong guess costs
//! time but never changes the tree.

mod children;
mod depthwise;
mod state;
mod zero_gain;

use gbm_base::Result;
use gbm_base::numeric::math::mix;
use state::{Grower, SplittableLeaf};

use super::finder::{SplitFinder, TreeSpec};
use super::node::TreeNode;
use super::params::TreeParams;
use super::structure::{LeafPosition, TreeStructure};
use crate::binning::FeatureBins;

/// Memory for up to this many leaves is allocated before a tree starts to grow.
const MAX_EXPECTED_LEAVES: usize = 256;

/// Grows one tree with the splits that `finder` finds.
pub(super) fn grow<F: SplitFinder>(
    params: &TreeParams,
    column_bins: &[FeatureBins],
    spec: &TreeSpec,
    finder: &mut F,
) -> Result<TreeStructure> {
    let mut root = TreeNode::root(mix(spec.seed), params.constraints.all_sets());
    let root_sums = finder.search_root(&mut root)?;
    let expected_leaves = params.max_leaves.min(MAX_EXPECTED_LEAVES);
    let mut grower = Grower {
        params,
        column_bins,
        finder,
        scales: spec.scales,
        nodes: Vec::with_capacity(2 * expected_leaves),
        structure: TreeStructure::new(root_sums, expected_leaves),
        pending_splits: 1,
        splittable: std::collections::BinaryHeap::with_capacity(expected_leaves),
        zero_gain_leaves: Default::default(),
        likely_nodes: Default::default(),
    };
    grower.nodes.push(root);
    grower.add_leaf(0, LeafPosition::ROOT);
    if params.is_depthwise() {
        grower.grow_depthwise()?;
    }
    // After depthwise growth, this goes on only if a zero-gain split reveals more splits.
    grower.grow_leafwise()?;
    grower.nodes.into_iter().for_each(|node| grower.finder.recycle(node.state));
    Ok(grower.structure)
}

impl<F: SplitFinder> Grower<'_, F> {
    fn grow_leafwise(&mut self) -> Result<()> {
        let max_leaves = self.params.max_leaves;
        while self.structure.leaf_count() < max_leaves
            && (!self.splittable.is_empty() || self.try_zero_gain_splits()?)
        {
            let SplittableLeaf { node, position, .. } = self.splittable.pop().expect("a leaf is waiting");
            if self.nodes[node].children.is_none() {
                // The new children may gain more than the likely nodes do, so speculation takes at most half of the
                // remaining splits.
                let remaining_splits = max_leaves.saturating_sub(self.structure.partition_leaf_count());
                let mut budget = 1..remaining_splits.div_ceil(2);
                self.make_children(node, |grower| budget.next().and_then(|_| grower.pop_likely_node()))?;
            }
            self.commit_split(node, position);
        }
        Ok(())
    }
}

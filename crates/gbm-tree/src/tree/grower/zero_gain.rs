//! Looks for gains below splits that gain nothing themselves.
//!
//! In a balanced design, a pure interaction such as XOR gives every single split two sides with the same step. So a
//! tree that has leaves to spare tries such splits at random, and keeps them if a real gain lies below.

use gbm_base::Result;

use super::state::{Grower, ZeroGainLeaf};
use crate::tree::finder::SplitFinder;

/// The maximum number of zero-gain splits to try one below another. Three find interactions of up to four features.
const MAX_ZERO_GAIN_DEPTH: usize = 3;

impl<F: SplitFinder> Grower<'_, F> {
    /// Follows a chain of zero-gain splits down from one leaf. If that reveals a split that gains more than chance
    /// would, it queues the leaf to be split and returns true.
    pub fn try_zero_gain_splits(&mut self) -> Result<bool> {
        let Some(ZeroGainLeaf { node: leaf, position, .. }) = self.zero_gain_leaves.pop() else { return Ok(false) };
        // The tree must still have room for the split that gains.
        let max_depth = MAX_ZERO_GAIN_DEPTH.min(self.params.max_leaves - self.structure.leaf_count() - 1);
        let mut node = leaf;
        for _ in 0..max_depth {
            let Some(split) = self.nodes[node].zero_gain_split.take() else { break };
            self.nodes[node].best = Some(*split);
            let left_child = self.nodes.len();
            self.make_children(node, |_| None)?;
            let mut child_splits = self.nodes[left_child..].iter().flat_map(|child| &child.best);
            if child_splits.any(|split| split.gain > self.scales.dispersion) {
                self.add_leaf(leaf, position);
                return Ok(true);
            }
            node = left_child;
        }
        Ok(false)
    }
}

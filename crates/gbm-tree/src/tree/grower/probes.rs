//! Looks below splits that gain nothing.
//!
//! In a balanced design, an effect that is all interaction leaves every single split with two equal sides. So a tree
//! with leaves to spare tries such splits at random, and takes them if a real gain lies below.

use gbm_base::Result;

use super::{Growth, TreeGrower};

/// The most splits to make on trust. That finds interactions of up to four features.
const DEPTH: usize = 3;

impl TreeGrower<'_> {
    /// Tries one of the balanced leaves. If that pays, it queues the leaf and says so.
    pub(super) fn probe(&mut self, growth: &mut Growth) -> Result<bool> {
        let Some((_, first, place)) = growth.balanced.pop() else { return Ok(false) };
        let mut node = first;
        for _ in 0..DEPTH.min(self.params.max_leaves - growth.structure.leaves() - 1) {
            let Some(probe) = growth.nodes[node].probe.take() else { break };
            growth.nodes[node].best = Some(*probe);
            let left = growth.nodes.len();
            self.make_children(node, growth, |_| None)?;
            let mut below = growth.nodes[left..].iter().flat_map(|child| &child.best);
            if below.any(|best| best.gain > growth.scales.dispersion) {
                growth.add_leaf(first, place);
                return Ok(true);
            }
            node = left;
        }
        Ok(false)
    }
}

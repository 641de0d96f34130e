//! Grows a tree level by level, with the nodes of each level splitting on the same column.
//!
//! That column has the highest total gain over the level, so noise in one small node seldom chooses it. Each node has
//! its own threshold. A node that gains nothing on the shared column uses its own best split instead.

use gbm_base::Result;
use gbm_base::numeric::math::mix;

use super::growth::{Growth, SplittableLeaf};
use super::state::TreeGrower;

impl TreeGrower<'_> {
    pub(super) fn grow_depthwise(&mut self, growth: &mut Growth) -> Result<()> {
        while !growth.splittable.is_empty() && growth.structure.leaf_count() < self.params.max_leaves {
            // If the whole level does not fit in the tree, the leaves with the highest gains are split.
            let max_splits = self.params.max_leaves - growth.structure.leaf_count();
            let mut level = std::mem::take(&mut growth.splittable).into_sorted_vec();
            level.reverse();
            level.truncate(max_splits);

            let shared_column = self.choose_shared_column(growth, &level);
            for leaf in &level {
                let node = &mut growth.nodes[leaf.node];
                let splits = std::mem::take(&mut node.splits_by_column);
                let shared_split = splits.into_iter().find(|split| Some(split.column) == shared_column);
                node.best = shared_split.or(node.best.take());
            }

            growth.pending_splits = level.len();
            let mut waiting = level.iter().map(|leaf| leaf.node);
            while let Some(node) = waiting.next() {
                self.make_children(node, growth, |_| waiting.next())?;
            }
            growth.pending_splits = 1;
            level.into_iter().for_each(|leaf| growth.commit_split(leaf.node, leaf.position));
        }
        Ok(())
    }

    /// Returns the column with the highest total gain over a level's leaves. A hash breaks ties.
    fn choose_shared_column(&self, growth: &Growth, level: &[SplittableLeaf]) -> Option<usize> {
        let mut gains = vec![0.0_f64; self.column_bins.len()];
        for split in level.iter().flat_map(|leaf| &growth.nodes[leaf.node].splits_by_column) {
            gains[split.column] += split.penalized_gain;
        }
        (0..gains.len()).max_by_key(|&column| (gains[column].to_bits(), mix(gains[column].to_bits() ^ column as u64)))
    }
}

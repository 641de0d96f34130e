//! Grows a tree level by level, with the nodes of a level splitting on the same column.
//!
//! The column is the one that gains most over all of them, so chance in one small node seldom chooses it. Each node
//! keeps a threshold of its own, and one that gains nothing on that column takes its own best split.

use gbm_base::Result;
use gbm_base::numeric::math::mix;

use super::{Growth, TreeGrower};

impl TreeGrower<'_> {
    pub(super) fn grow_levels(&mut self, growth: &mut Growth) -> Result<()> {
        while !growth.leaves.is_empty() && growth.structure.leaves() < self.params.max_leaves {
            let room = self.params.max_leaves - growth.structure.leaves();
            let level = std::mem::take(&mut growth.leaves).into_sorted_vec().into_iter().rev().take(room);
            let level: Vec<_> = level.map(|(_, _, node, place)| (node, place)).collect();

            let mut gains = vec![0.0_f64; self.column_bins.len()];
            let all = level.iter().flat_map(|&(node, _)| &growth.nodes[node].splits);
            all.for_each(|split| gains[split.column] += split.penalized_gain);
            let rank = |&column: &usize| (gains[column].to_bits(), mix(gains[column].to_bits() ^ column as u64));
            let shared = (0..gains.len()).max_by_key(rank);
            for &(node, _) in &level {
                let node = &mut growth.nodes[node];
                let own = std::mem::take(&mut node.splits).into_iter().find(|split| Some(split.column) == shared);
                node.best = own.or(node.best.take());
            }

            growth.pending = level.len();
            let mut waiting = level.iter().map(|&(node, _)| node);
            while let Some(due) = waiting.next() {
                self.make_children(due, growth, |_| waiting.next())?;
            }
            growth.pending = 1;
            level.into_iter().for_each(|(node, place)| growth.add_split(node, place));
        }
        Ok(())
    }
}

//! Grows a tree level by level.

use gbm_base::Result;

use super::state::Grower;
use crate::tree::finder::SplitFinder;

impl<F: SplitFinder> Grower<'_, F> {
    pub fn grow_depthwise(&mut self) -> Result<()> {
        let capacity = self.splittable.capacity();
        let (mut level, mut level_nodes) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        while !self.splittable.is_empty() && self.structure.leaf_count() < self.params.max_leaves {
            // If the whole level does not fit in the tree, the leaves with the highest gains are split.
            let max_splits = self.params.max_leaves - self.structure.leaf_count();
            level.extend(self.splittable.drain());
            if level.len() > max_splits {
                level.select_nth_unstable_by(max_splits, |a, b| b.cmp(a));
                level.truncate(max_splits);
            }
            level_nodes.clear();
            level_nodes.extend(level.iter().map(|leaf| leaf.node));
            self.finder.share_column(&mut self.nodes, &level_nodes);

            self.pending_splits = level.len();
            let mut waiting = level_nodes.iter().copied();
            while let Some(node) = waiting.next() {
                self.make_children(node, |_| waiting.next())?;
            }
            self.pending_splits = 1;
            level.drain(..).for_each(|leaf| self.commit_split(leaf.node, leaf.position));
        }
        Ok(())
    }
}

//! Answers a loss's questions about the leaves of a tree, by asking the shards.

use crate::Result;
use crate::loss::Totals;
use crate::numeric::math::number_of;
use crate::numeric::{Merge, quantile};
use crate::shard::Shard;
use crate::shard::tree::{ResidualSpans, SumMoments, TreeId};

pub(super) struct LeafTotals<'a, S> {
    pub shard: &'a S,
    pub tree: TreeId,
    pub leaf_of_part: &'a [u32],
    /// Whether quantiles are of the residuals' sizes.
    pub absolute: bool,
    pub weight_scale: f64,
    pub label_shares: &'a [f64],
    pub has_offset: bool,
}

impl<S: Shard> Totals for LeafTotals<'_, S> {
    fn quantiles(&self, level: f64) -> Result<Vec<f64>> {
        let Self { shard, tree, leaf_of_part, absolute, weight_scale, .. } = *self;
        let found = quantile::find((0..leaves(leaf_of_part)).map(|leaf| (leaf, level)), |probes| {
            shard.ask(&ResidualSpans {
                tree,
                leaf_of_part: leaf_of_part.into(),
                absolute,
                weight_scale,
                probes: probes.into(),
            })
        })?;
        Ok(found
            .into_iter()
            .map(|keys| keys.map_or(0.0, |[low, high]| number_of(low).midpoint(number_of(high))))
            .collect())
    }

    fn moments(&self, steps: &[Option<f64>]) -> Result<Vec<[f64; 2]>> {
        let steps = self.leaf_of_part.iter().map(|&leaf| steps[leaf as usize]).collect();
        let sums = by_leaf(self.shard.ask(&SumMoments { tree: self.tree, steps })?, self.leaf_of_part);
        Ok(sums.iter().map(|[first, second]| [first.value(), second.value()]).collect())
    }

    fn label_shares(&self) -> &[f64] {
        self.label_shares
    }

    fn has_offset(&self) -> bool {
        self.has_offset
    }
}

fn leaves(leaf_of_part: &[u32]) -> usize {
    leaf_of_part.iter().max().map_or(0, |&last| last as usize + 1)
}

/// Merges the answers for the partition's leaves into those for the tree's.
pub(super) fn by_leaf<T: Merge + Clone + Default>(parts: Vec<T>, leaf_of_part: &[u32]) -> Vec<T> {
    let mut all = vec![T::default(); leaves(leaf_of_part)];
    parts.into_iter().zip(leaf_of_part).for_each(|(part, &leaf)| all[leaf as usize].merge(part));
    all
}

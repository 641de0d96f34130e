//! Answers an objective's questions about the training rows in each leaf of a tree, by asking the shard.

use gbm_base::Result;
use gbm_base::numeric::math::from_sort_key;
use gbm_base::numeric::{ExactSum, Merge, quantile};
use gbm_shard::requests::line_search::{FindNonFiniteLoss, ProbeResiduals, SumMoments};
use gbm_shard::{Role, Shard, TreeId};
use gbm_tree::loss::{MomentSums, RowAggregates, TargetAndScore};

pub(super) struct LeafTotals<'a> {
    pub shard: &'a dyn Shard,
    pub tree: TreeId,
    /// The leaf that each of the shard's parts belongs to. See `tree_builder` for what a part is.
    pub part_to_leaf: &'a [u32],
    /// Whether quantiles are of the absolute residuals, rather than of the signed ones.
    pub absolute: bool,
    /// The factor that turns weights into integers.
    pub weight_scale: f64,
    /// Each label's fraction of the training rows' weight.
    pub label_fractions: &'a [f64],
    pub has_offset: bool,
    /// Whether every training row has the same target.
    pub has_one_target: bool,
}

impl RowAggregates for LeafTotals<'_> {
    fn residual_quantiles(&self, level: f64) -> Result<Vec<f64>> {
        let Self { shard, tree, part_to_leaf, absolute, weight_scale, .. } = *self;
        let leaves_and_levels = (0..count_leaves(part_to_leaf)).map(|leaf| (leaf, level));
        let quantiles = quantile::find(leaves_and_levels, |probes| {
            shard.ask(&ProbeResiduals {
                tree,
                part_to_leaf: part_to_leaf.into(),
                absolute,
                weight_scale,
                probes: probes.into(),
            })
        })?;
        // A level that falls exactly between two residuals gives their midpoint. An empty leaf gives 0.
        let midpoint = |[low, high]: [u64; 2]| from_sort_key(low).midpoint(from_sort_key(high));
        Ok(quantiles.into_iter().map(|keys| keys.map_or(0.0, midpoint)).collect())
    }

    fn sum_moments(&self, steps: &[Option<f64>]) -> Result<Vec<MomentSums>> {
        let steps = self.part_to_leaf.iter().map(|&leaf| steps[leaf as usize]).collect();
        let sums = merge_by_leaf(self.shard.ask(&SumMoments { tree: self.tree, steps })?, self.part_to_leaf);
        let round = |[first, second, loss]: &[ExactSum; 3]| MomentSums {
            first: first.value(),
            second: second.value(),
            loss: loss.value(),
        };
        Ok(sums.iter().map(round).collect())
    }

    fn median_absolute_residuals(&self) -> Result<Vec<f64>> {
        Self { absolute: true, ..*self }.residual_quantiles(0.5)
    }

    fn find_non_finite_loss(&self, step: f64) -> Result<Option<TargetAndScore>> {
        find_non_finite_loss(self.shard, &FindNonFiniteLoss { run: self.tree.run, role: Role::Train, step })
    }

    fn has_constant_target(&self) -> bool {
        self.has_one_target
    }

    fn label_fractions(&self) -> &[f64] {
        self.label_fractions
    }

    fn has_offset(&self) -> bool {
        self.has_offset
    }
}

/// Returns the target and the raw score of a row whose loss is not finite.
///
/// Of several such rows it returns the smallest, so the answer does not depend on how the rows are sharded.
pub(super) fn find_non_finite_loss(shard: &dyn Shard, request: &FindNonFiniteLoss) -> Result<Option<TargetAndScore>> {
    Ok(shard.ask(request)?.0.into_iter().min_by_key(TargetAndScore::sort_key))
}

fn count_leaves(part_to_leaf: &[u32]) -> usize {
    part_to_leaf.iter().max().map_or(0, |&last| last as usize + 1)
}

/// Merges the shard's sums for each part into sums for each leaf.
pub(super) fn merge_by_leaf<T: Merge + Clone + Default>(part_sums: Vec<T>, part_to_leaf: &[u32]) -> Vec<T> {
    let mut leaf_sums = vec![T::default(); count_leaves(part_to_leaf)];
    part_sums.into_iter().zip(part_to_leaf).for_each(|(sums, &leaf)| leaf_sums[leaf as usize].merge(sums));
    leaf_sums
}

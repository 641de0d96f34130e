//! Answers a loss's questions about the leaves of a tree, by asking the shards.

use gbm_base::Result;
use gbm_base::numeric::math::{key_of, number_of};
use gbm_base::numeric::{ExactSum, Merge, quantile};
use gbm_shard::requests::line_search::{FindNonFiniteLoss, ProbeResiduals, SumMoments};
use gbm_shard::{Role, Shard, TreeId};
use gbm_tree::loss::Totals;

pub(super) struct LeafTotals<'a> {
    pub shard: &'a dyn Shard,
    pub tree: TreeId,
    pub leaf_of_part: &'a [u32],
    /// Whether quantiles are of the residuals' sizes.
    pub absolute: bool,
    pub weight_scale: f64,
    pub label_shares: &'a [f64],
    pub has_offset: bool,
    pub has_one_target: bool,
}

impl Totals for LeafTotals<'_> {
    fn quantiles(&self, level: f64) -> Result<Vec<f64>> {
        let Self { shard, tree, leaf_of_part, absolute, weight_scale, .. } = *self;
        let found = quantile::find((0..leaves(leaf_of_part)).map(|leaf| (leaf, level)), |probes| {
            shard.ask(&ProbeResiduals {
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

    fn moments(&self, steps: &[Option<f64>]) -> Result<Vec<[f64; 3]>> {
        let steps = self.leaf_of_part.iter().map(|&leaf| steps[leaf as usize]).collect();
        let sums = by_leaf(self.shard.ask(&SumMoments { tree: self.tree, steps })?, self.leaf_of_part);
        Ok(sums.iter().map(|sums| sums.each_ref().map(ExactSum::value)).collect())
    }

    fn deviations(&self) -> Result<Vec<f64>> {
        Self { absolute: true, ..*self }.quantiles(0.5)
    }

    fn first_fault(&self, step: f64) -> Result<Option<[f64; 2]>> {
        first_fault(self.shard, &FindNonFiniteLoss { run: self.tree.run, role: Role::Train, step })
    }

    fn has_one_target(&self) -> bool {
        self.has_one_target
    }

    fn label_shares(&self) -> &[f64] {
        self.label_shares
    }

    fn has_offset(&self) -> bool {
        self.has_offset
    }
}

pub(super) fn first_fault(shard: &dyn Shard, request: &FindNonFiniteLoss) -> Result<Option<[f64; 2]>> {
    Ok(shard.ask(request)?.0.into_iter().map(|row| [row.target, row.score]).min_by_key(|own| own.map(key_of)))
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

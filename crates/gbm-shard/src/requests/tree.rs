//! The requests that grow one tree with the exact learner and add it to the raw scores, in the order in which they are
//! sent.
//!
//! Leaves are numbered as in the [`Partition`] of the rows. It may have more leaves than the
//! finished tree, in which case several of them are parts of one leaf of the tree.

use std::borrow::Cow;
use std::sync::Mutex;

use gbm_base::Result;
use gbm_base::numeric::{Merge, tasks};
use gbm_base::threads::lock;
use gbm_tree::tree::{BinSplit, Histogram, LeafRows, LeafSums, Partition};
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::row_set::RowSet;
use crate::state::run::{OutputState, TreeId};

/// Starts a tree, by putting the rows that it will be fitted to in leaf 0.
#[derive(Serialize, Deserialize)]
pub struct StartTree {
    pub tree: TreeId,
    /// `None` means that the tree is fitted to all the training rows.
    pub row_sample: Option<RowSample>,
}

/// A random sample of the training rows, chosen by their keys.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RowSample {
    pub seed: u64,
    /// The probability that a row is in the sample.
    pub fraction: f64,
}

impl Request for StartTree {
    type Answer = ();
    const CAN_BE_DEFERRED: bool = true;

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        shard.with_tree(self.tree, |run, slot, _| {
            let RowSet { metadata, n_rows, .. } = &run.sets.train;
            let in_bag = &mut slot.partitions.train;
            match self.row_sample {
                Some(RowSample { seed, fraction }) => {
                    let out_of_bag = slot.out_of_bag.get_or_insert_with(|| Partition::new(*n_rows));
                    let cutoff = (fraction * u64::MAX as f64) as u64;
                    in_bag.reset_to_sample(out_of_bag, |row| metadata.row_hash(row, seed) < cutoff);
                }
                None => in_bag.reset(),
            }
            Ok(())
        })
    }
}

/// Applies some splits to the training rows, and then asks for the histograms of some leaves.
#[derive(Serialize, Deserialize)]
pub struct SplitLeaves<'a> {
    pub tree: TreeId,
    pub splits: Cow<'a, [BinSplit]>,
    /// The leaves whose histograms are wanted.
    pub leaves: Cow<'a, [usize]>,
    /// Allocations that a shard in the same process reuses for its answer. They are not sent to remote shards.
    #[serde(skip)]
    pub spare_histograms: Mutex<Vec<Histogram>>,
}

impl Request for SplitLeaves<'_> {
    type Answer = Vec<Histogram>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.with_tree(self.tree, |run, slot, output| {
            let run_columns = run.columns.get().ok_or_else(out_of_order)?;
            let (columns, gradients) = (&run_columns.sets.train[..], &output.gradients.packed[..]);
            if let Some(out_of_bag) = &mut slot.out_of_bag {
                out_of_bag.apply(&self.splits, columns);
            }
            slot.partitions.train.apply(&self.splits, columns);

            let partition = &slot.partitions.train;
            let mut histograms = std::mem::take(&mut *lock(&self.spare_histograms));
            histograms.resize_with(self.leaves.len(), Vec::new);
            let leaf_rows = |index: usize| LeafRows { table: columns, gradients, partition, leaf: self.leaves[index] };
            run_columns.histogram_builder.as_ref().ok_or_else(out_of_order)?.build(leaf_rows, &mut histograms);
            Ok(histograms)
        })
    }
}

/// Asks for each leaf's total weight and, if high-precision gradients are stored, for their sums.
#[derive(Serialize, Deserialize)]
pub struct SumLeaves {
    pub tree: TreeId,
    /// The number of leaves in the partition.
    pub leaves: usize,
    /// Each weight is multiplied by this and truncated to an integer, so that the sums are exact.
    pub weight_scale: f64,
}

impl Request for SumLeaves {
    type Answer = Vec<LeafSums>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.with_tree(self.tree, |run, slot, output| {
            let (in_bag, out_of_bag) = (&slot.partitions.train, &slot.out_of_bag);
            let (metadata, gradients) = (&run.sets.train.metadata, &output.gradients.high_precision);
            let to_units = |weight: f64| i128::from((weight * self.weight_scale) as i64);
            let sum_weights = |partition: &Partition, block: usize, leaf: usize| {
                let (first_row, offsets) = partition.rows_in_block(block, leaf);
                match &metadata.weight {
                    Some(weights) => {
                        offsets.iter().map(|&offset| to_units(weights[first_row + usize::from(offset)])).sum()
                    }
                    None => offsets.len() as i128 * to_units(1.0),
                }
            };
            let sum_leaf = |block: usize, leaf: usize| {
                // The weight includes the rows that sampling left out, but the gradient sums do not.
                let out_of_bag_weight = out_of_bag.as_ref().map_or(0, |partition| sum_weights(partition, block, leaf));
                let cover = sum_weights(in_bag, block, leaf) + out_of_bag_weight;
                let mut sums = LeafSums { cover, ..LeafSums::default() };
                let (first_row, offsets) = in_bag.rows_in_block(block, leaf);
                // `gradients` is empty without high precision, and the loop then ends at once.
                for &[gradient, hessian] in
                    offsets.iter().map_while(|&offset| gradients.get(first_row + usize::from(offset)))
                {
                    sums.gradient += i128::from(gradient);
                    sums.hessian += i128::from(hessian);
                }
                sums
            };
            let sum_block = |block| (0..self.leaves).map(|leaf| sum_leaf(block, leaf)).collect::<Vec<_>>();
            let sums_by_block = tasks::map(0..in_bag.block_count(), 2 * gradients.len(), sum_block);
            Ok(Merge::merge_all(sums_by_block).unwrap_or_default())
        })
    }
}

/// Adds the finished tree's leaf values to the raw scores of every set.
#[derive(Serialize, Deserialize)]
pub struct AddTree<'a> {
    pub tree: TreeId,
    /// Every split that was applied to the training rows. The validation and test rows have yet to follow them.
    pub splits: Cow<'a, [BinSplit]>,
    /// The value of each leaf of the partition.
    pub values: Vec<f64>,
}

impl Request for AddTree<'_> {
    type Answer = ();
    const CAN_BE_DEFERRED: bool = true;

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        shard.with_tree(self.tree, |run, slot, OutputState { scores, .. }| {
            let columns = run.columns.get().ok_or_else(out_of_order)?;
            if let Some(out_of_bag) = &slot.out_of_bag {
                out_of_bag.add_leaf_values(&self.values, &mut scores.train);
            }
            slot.partitions.train.add_leaf_values(&self.values, &mut scores.train);
            for role in [Role::Validation, Role::Test] {
                slot.partitions[role].route(&self.splits, &columns.sets[role], &self.values, &mut scores[role]);
            }
            Ok(())
        })
    }
}

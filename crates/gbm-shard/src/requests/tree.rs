//! The requests that grow one tree, set its leaves, and add it to the scores.

use std::borrow::Cow;
use std::sync::Mutex;

use gbm_base::Result;
use gbm_base::numeric::{Merge, tasks};
use gbm_base::threads::lock;
use gbm_tree::tree::{BinSplit, Histogram, LeafRows, LeafSums, Partition};
use serde::{Deserialize, Serialize};

use crate::error::out_of_turn;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::{PerSet, Role};
use crate::state::run::{Output, RowSet, TreeId, TreeSlot};

/// Puts the rows to fit in leaf 0.
#[derive(Serialize, Deserialize)]
pub struct StartTree {
    pub tree: TreeId,
    /// The seed and the share of a sample of the rows.
    pub row_sample: Option<RowSample>,
}

impl Request for StartTree {
    type Answer = ();
    const CAN_WAIT: bool = true;

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        shard.with_tree(self.tree, |run, TreeSlot { partitions: PerSet { train: in_bag, .. }, out_of_bag }, _| {
            let RowSet { dataset, rows, .. } = &run.sets.train;
            match self.row_sample {
                Some(RowSample { seed, fraction: share }) => {
                    let others = out_of_bag.get_or_insert_with(|| Partition::new(*rows));
                    let cutoff = (share * u64::MAX as f64) as u64;
                    in_bag.reset_to(others, |row| dataset.row_hash(row, seed) < cutoff);
                }
                None => in_bag.reset(),
            }
            Ok(())
        })
    }
}

/// Makes some splits, and asks for the histograms of some leaves.
#[derive(Serialize, Deserialize)]
pub struct SplitLeaves<'a> {
    pub tree: TreeId,
    pub splits: Cow<'a, [BinSplit]>,
    pub leaves: Cow<'a, [usize]>,
    /// Memory that a shard in the same process may write its answer in.
    #[serde(skip)]
    pub spare_histograms: Mutex<Vec<Histogram>>,
}

impl Request for SplitLeaves<'_> {
    type Answer = Vec<Histogram>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.with_tree(
            self.tree,
            |run, TreeSlot { partitions: PerSet { train: partition, .. }, out_of_bag }, output| {
                let columns = run.columns.get().ok_or_else(out_of_turn)?;
                let (table, words) = (&columns.sets.train[..], &output.gradients.words[..]);
                out_of_bag.iter_mut().chain([&mut *partition]).for_each(|rows| rows.apply(&self.splits, table));
                let mut histograms = std::mem::take(&mut *lock(&self.spare_histograms));
                histograms.resize_with(self.leaves.len(), Vec::new);
                columns
                    .builder
                    .build(|index| LeafRows { table, words, partition, leaf: self.leaves[index] }, &mut histograms);
                Ok(histograms)
            },
        )
    }
}

/// Asks for the sums of each of the partition's leaves.
#[derive(Serialize, Deserialize)]
pub struct SumLeaves {
    pub tree: TreeId,
    pub leaves: usize,
    /// The units in a weight of 1.
    pub weight_scale: f64,
}

impl Request for SumLeaves {
    type Answer = Vec<LeafSums>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.with_tree(self.tree, |run, TreeSlot { partitions: PerSet { train: in_bag, .. }, out_of_bag }, output| {
            let (dataset, precise) = (&run.sets.train.dataset, &output.gradients.high_precision);
            let cover = |partition: &Partition, block: usize, leaf: usize| {
                let (first, rows) = partition.part(block, leaf);
                let Some(weight) = &dataset.weight else {
                    return rows.len() as i128 * i128::from(self.weight_scale as i64);
                };
                rows.iter().map(|&row| i128::from((weight[first + usize::from(row)] * self.weight_scale) as i64)).sum()
            };
            let of_leaf = |block: usize, leaf: usize| {
                let left_out = out_of_bag.as_ref().map_or(0, |others| cover(others, block, leaf));
                let mut sums = LeafSums { cover: cover(in_bag, block, leaf) + left_out, ..LeafSums::default() };
                let (first, rows) = in_bag.part(block, leaf);
                for &[gradient, hessian] in rows.iter().map_while(|&row| precise.get(first + usize::from(row))) {
                    (sums.gradient, sums.hessian) =
                        (sums.gradient + i128::from(gradient), sums.hessian + i128::from(hessian));
                }
                sums
            };
            let of_block = |block| (0..self.leaves).map(|leaf| of_leaf(block, leaf)).collect::<Vec<_>>();
            Ok(Merge::merge_all(tasks::map(0..in_bag.blocks(), 2 * precise.len(), of_block)).unwrap_or_default())
        })
    }
}

/// Adds a tree to the scores of every set.
#[derive(Serialize, Deserialize)]
pub struct AddTree<'a> {
    pub tree: TreeId,
    /// All that the partition has made, which the rows that are not fitted have yet to follow.
    pub splits: Cow<'a, [BinSplit]>,
    /// For each of the partition's leaves.
    pub values: Vec<f64>,
}

impl Request for AddTree<'_> {
    type Answer = ();
    const CAN_WAIT: bool = true;

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        shard.with_tree(self.tree, |run, TreeSlot { partitions, out_of_bag }, Output { scores, .. }| {
            let columns = run.columns.get().ok_or_else(out_of_turn)?;
            out_of_bag.iter().chain([&partitions.train]).for_each(|rows| rows.add(&self.values, &mut scores.train));
            for role in [Role::Validation, Role::Test] {
                partitions[role].route(&self.splits, &columns.sets[role], &self.values, &mut scores[role]);
            }
            Ok(())
        })
    }
}
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RowSample {
    pub seed: u64,
    pub fraction: f64,
}

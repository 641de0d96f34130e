//! The requests that grow one tree with the sampled learner, in the order in which they are sent.

use std::borrow::Cow;
use std::sync::Mutex;

use gbm_base::Result;
use gbm_base::threads::lock;
use gbm_tree::binning::BinnedColumn;
use gbm_tree::loss::gradients::GradientSum;
use gbm_tree::tree::sampled::{
    ByteSplit, Sample, SampleSpec, SourceRows, add_leaf_values, route_rows, sum_by_bin_and_side, sum_by_leaf,
};
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::{PerSet, Role};
use crate::state::run::{OutputState, Run, RunId, TreeId, TreeSlot};

/// Asks for the sums of the training rows in each bin of some columns, on the left and on the right of a split.
#[derive(Serialize, Deserialize)]
pub struct SumBins<'a> {
    pub run: RunId,
    pub output: usize,
    /// Each column's index, and its number of bins.
    pub columns: Cow<'a, [(usize, usize)]>,
    /// Without a split, every row is on the left.
    pub split: Option<ByteSplit>,
}

impl Request for SumBins<'_> {
    type Answer = Vec<Vec<GradientSum<i64>>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let run = shard.run(self.run)?;
        let columns = &run.columns.get().ok_or_else(out_of_order)?.sets.train;
        let output = &*lock(run.output(self.output));
        let (gradients, mut sides) = (&output.gradients.packed, Vec::new());
        route(&run, output, Role::Train, self.split.map(ByteSplit::at_root).as_slice(), &mut sides)?;
        let sum_column = |&(column, bin_count): &(usize, usize)| match &*columns[column] {
            BinnedColumn::Narrow(bins) => sum_by_bin_and_side(bins, bin_count, &sides, gradients),
            BinnedColumn::Wide(bins) => sum_by_bin_and_side(bins, bin_count, &sides, gradients),
        };
        Ok(self.columns.iter().map(sum_column).collect())
    }
}

/// Gives the categories of a column new ranks, which one output's later trees split on.
#[derive(Serialize, Deserialize)]
pub struct RankCategories<'a> {
    pub run: RunId,
    pub output: usize,
    pub column: usize,
    pub rank_by_bin: Cow<'a, [u8]>,
}

impl Request for RankCategories<'_> {
    type Answer = ();
    const CAN_BE_DEFERRED: bool = true;

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let run = shard.run(self.run)?;
        let columns = &run.columns.get().ok_or_else(out_of_order)?.sets;
        let output = &mut *lock(run.output(self.output));
        for role in Role::ALL.into_iter().filter(|&role| run.sets[role].n_rows > 0) {
            output.ranks[role].resize_with(columns[role].len(), Vec::new);
            let ranks = &mut output.ranks[role][self.column];
            ranks.resize(run.sets[role].n_rows, 0);
            columns[role][self.column].look_up(&self.rank_by_bin, ranks);
        }
        Ok(())
    }
}

/// Returns the bytes that an output's trees split on in one column: its ranks if it has them, and otherwise its bins.
fn column_bytes<'a>(run: &'a Run, ranks: &'a PerSet<Vec<Vec<u8>>>, role: Role, column: usize) -> Result<&'a [u8]> {
    if let Some(ranks) = ranks[role].get(column).filter(|ranks| !ranks.is_empty()) {
        return Ok(ranks);
    }
    match &*run.columns.get().ok_or_else(out_of_order)?.sets[role][column] {
        BinnedColumn::Narrow(bins) => Ok(bins),
        BinnedColumn::Wide(_) if run.sets[role].n_rows == 0 => Ok(&[]),
        BinnedColumn::Wide(_) => Err(out_of_order()),
    }
}

/// Asks for a sample of the training rows.
#[derive(Serialize, Deserialize)]
pub struct DrawSample {
    pub tree: TreeId,
    pub spec: SampleSpec,
    /// Memory that a shard in the same process reuses for its answer. It is not sent to remote shards.
    #[serde(skip)]
    pub spare: Mutex<Sample>,
}

impl Request for DrawSample {
    type Answer = Sample;

    fn answer(&self, shard: &LocalShard) -> Result<Sample> {
        shard.with_tree(self.tree, |run, _, output| {
            let column_count = run.columns.get().ok_or_else(out_of_order)?.sets.train.len();
            let mut columns = Vec::with_capacity(column_count);
            for column in 0..column_count {
                columns.push(column_bytes(run, &output.ranks, Role::Train, column)?);
            }
            let keys = run.sets.train.metadata.keys.as_ref().ok_or_else(out_of_order)?;
            let source = SourceRows { columns: &columns, keys, gradients: &output.gradients.packed };
            Ok(self.spec.draw(&source, std::mem::take(&mut lock(&self.spare))))
        })
    }
}

/// Writes the leaf of each row of one set.
fn route(run: &Run, output: &OutputState, role: Role, splits: &[ByteSplit], leaves: &mut Vec<u8>) -> Result<()> {
    leaves.resize(run.sets[role].n_rows, 0);
    if !leaves.is_empty() {
        let mut split_bytes = Vec::with_capacity(splits.len());
        for split in splits {
            split_bytes.push(column_bytes(run, &output.ranks, role, split.column as usize)?);
        }
        route_rows(splits, &split_bytes, leaves);
    }
    Ok(())
}

/// Writes the leaf of each row into `slot`, for every set but the training rows.
pub(super) fn route_other_sets(
    run: &Run,
    slot: &mut TreeSlot,
    output: &OutputState,
    splits: &[ByteSplit],
) -> Result<()> {
    let mut roles = Role::ALL.into_iter().filter(|&role| role != Role::Train);
    roles.try_for_each(|role| route(run, output, role, splits, &mut slot.row_leaves[role]))
}

/// Sends all the training rows down a tree's splits, and asks for the sums of each leaf.
#[derive(Serialize, Deserialize)]
pub struct RouteRows<'a> {
    pub tree: TreeId,
    pub splits: Cow<'a, [ByteSplit]>,
    /// Whether to group the rows by leaf in the partition too, for the requests that read them leaf by leaf.
    pub fills_partition: bool,
}

impl RouteRows<'_> {
    /// Writes the leaf of each training row into `slot`. Returns the number of leaves.
    pub(super) fn route(&self, run: &Run, slot: &mut TreeSlot, output: &OutputState) -> Result<usize> {
        let (leaves, leaf_count) = (&mut slot.row_leaves.train, self.splits.len() + 1);
        route(run, output, Role::Train, &self.splits, leaves)?;
        if self.fills_partition {
            slot.partitions.train.assign(leaves, leaf_count);
        }
        Ok(leaf_count)
    }
}

impl Request for RouteRows<'_> {
    type Answer = Vec<GradientSum<i64>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.with_tree(self.tree, |run, slot, output| {
            let leaf_count = self.route(run, slot, output)?;
            Ok(sum_by_leaf(&slot.row_leaves.train, leaf_count, &output.gradients.packed))
        })
    }
}

/// Adds the leaf values of the tree that [`RouteRows`] had to the raw scores of every set.
#[derive(Serialize, Deserialize)]
pub struct AddRoutedTree<'a> {
    pub tree: TreeId,
    pub splits: Cow<'a, [ByteSplit]>,
    pub values: Vec<f64>,
}

impl Request for AddRoutedTree<'_> {
    type Answer = ();
    const CAN_BE_DEFERRED: bool = true;

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        shard.with_tree(self.tree, |run, slot, output| {
            route_other_sets(run, slot, output, &self.splits)?;
            for role in Role::ALL {
                add_leaf_values(&slot.row_leaves[role], &self.values, &mut output.scores[role]);
            }
            Ok(())
        })
    }
}

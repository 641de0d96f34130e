//! Keeps the rows of each leaf together while a tree grows.
//!
//! The table is divided into blocks that are reordered independently. So threads share nothing, and a row's offset
//! within its block takes only two bytes. Within each block, a leaf's rows are one contiguous range, in ascending
//! order.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod kernel;
mod leaf_bins;
mod order;
mod portable;
mod scratch;

use std::sync::Arc;

use gbm_base::numeric::simd::prefetch_far;
use gbm_base::numeric::tasks;
use order::RowOrder;
use scratch::MAX_BLOCK_ROWS;
use serde::{Deserialize, Serialize};

use crate::binning::BinnedColumn;

/// A block has at least about this many rows, unless the whole table is smaller.
const MIN_BLOCK_ROWS: usize = 2048;

/// A split in terms of bins. The left rows keep the leaf's number, and the right rows get the next unused number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BinSplit {
    pub leaf: usize,
    pub column: usize,
    /// For each bin, whether its rows go left. It has at least 256 entries, so that any byte is a valid index.
    pub goes_left: Vec<bool>,
}

/// Assigns each of a table's rows to a leaf.
pub struct Partition {
    blocks: Vec<RowBlock>,
    /// The number of rows in every block but the last.
    rows_per_block: usize,
    rows: usize,
}

struct RowBlock {
    /// The block's first row in the table.
    first: usize,
    order: RowOrder,
}

impl Partition {
    /// Returns a partition with no leaves. Call [`Self::reset`] or [`Self::reset_to_sample`] before splitting it.
    pub fn new(rows: usize) -> Self {
        let block_count = rows.div_ceil(MAX_BLOCK_ROWS).next_multiple_of(tasks::available_threads());
        let rows_per_block = rows.div_ceil(block_count.min(rows / MIN_BLOCK_ROWS).max(1)).max(1);
        let block = |first: usize| RowBlock { first, order: RowOrder::new(rows_per_block.min(rows - first)) };
        Self { blocks: (0..rows).step_by(rows_per_block).map(block).collect(), rows_per_block, rows }
    }

    /// Puts every row in leaf 0.
    pub fn reset(&mut self) {
        tasks::for_each(&mut self.blocks, self.rows / 16, |block| block.order.reset());
    }

    /// Puts the rows for which `is_sampled` is true in leaf 0, and the other rows in leaf 0 of `others`.
    pub fn reset_to_sample(&mut self, others: &mut Self, is_sampled: impl Fn(usize) -> bool + Sync) {
        tasks::for_each(
            self.blocks.iter_mut().zip(&mut others.blocks),
            4 * self.rows,
            |(RowBlock { first, order }, other)| {
                order.reset_to_sample(&mut other.order, |row| is_sampled(*first + row))
            },
        );
    }

    /// Puts each row in the leaf that `row_leaves` gives it, which must be below `leaf_count`.
    pub fn assign(&mut self, row_leaves: &[u8], leaf_count: usize) {
        let blocks = self.blocks.iter_mut().zip(row_leaves.chunks(self.rows_per_block));
        tasks::for_each(blocks, self.rows, |(block, row_leaves)| block.order.assign(row_leaves, leaf_count));
    }

    /// Applies the splits, in order.
    pub fn apply(&mut self, bin_splits: &[BinSplit], table: &[Arc<BinnedColumn>]) {
        let Some(first) = self.blocks.first() else { return };
        let rows_in_first_block: usize = bin_splits.iter().map(|split| first.order.row_count(split.leaf)).sum();
        let operations = self.blocks.len() * (4 * rows_in_first_block + 200 * bin_splits.len());
        tasks::for_each(&mut self.blocks, operations, |block| {
            bin_splits.iter().for_each(|split| block.split(split, &table[split.column]))
        });
    }

    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Returns the range of the table's rows that a block covers.
    pub fn block_rows(&self, block: usize) -> std::ops::Range<usize> {
        self.blocks[block].first..self.blocks[block].first + self.blocks[block].order.len()
    }

    /// Returns a block's first row, and a leaf's rows in that block as ascending offsets from the first row.
    #[inline]
    pub fn rows_in_block(&self, block: usize, leaf: usize) -> (usize, &[u16]) {
        (self.blocks[block].first, self.blocks[block].order.rows(leaf))
    }

    /// Returns the number of rows in a leaf.
    pub fn row_count(&self, leaf: usize) -> usize {
        self.blocks.iter().map(|block| block.order.row_count(leaf)).sum()
    }

    #[cfg(test)]
    pub fn rows(&self, leaf: usize) -> impl Iterator<Item = usize> + Clone {
        self.blocks
            .iter()
            .flat_map(move |block| block.order.rows(leaf).iter().map(|&row| block.first + usize::from(row)))
    }

    /// Adds the value of each row's leaf to the row's score.
    pub fn add_leaf_values(&self, values: &[f64], scores: &mut [f64]) {
        let blocks = self.blocks.iter().zip(scores.chunks_mut(self.rows_per_block));
        tasks::for_each(blocks, 2 * self.rows, |(block, scores)| block.add_leaf_values(values, scores));
    }

    /// Resets the partition, sends all the rows down a whole tree, and adds their leaves' values to their scores.
    pub fn route(&mut self, bin_splits: &[BinSplit], table: &[Arc<BinnedColumn>], values: &[f64], scores: &mut [f64]) {
        tasks::for_each(
            self.blocks.iter_mut().zip(scores.chunks_mut(self.rows_per_block)),
            16 * self.rows,
            |(block, scores)| {
                block.order.reset();
                bin_splits.iter().for_each(|split| block.split(split, &table[split.column]));
                block.add_leaf_values(values, scores);
            },
        );
    }
}

impl RowBlock {
    fn add_leaf_values(&self, values: &[f64], scores: &mut [f64]) {
        // Memory is read far faster in order than leaf by leaf, so all the block's scores are prefetched first.
        (0..scores.len()).step_by(8).for_each(|row| prefetch_far(scores, row));
        for (leaf, &value) in values.iter().enumerate() {
            self.order.rows(leaf).iter().for_each(|&row| scores[usize::from(row)] += value);
        }
    }

    fn split(&mut self, split: &BinSplit, bins: &BinnedColumn) {
        let block = self.first..self.first + self.order.len();
        match bins {
            BinnedColumn::Narrow(bins) => self.order.split_by_bins(split.leaf, &bins[block], &split.goes_left),
            BinnedColumn::Wide(bins) => self
                .order
                .split_by(split.leaf, |row| split.goes_left[usize::from(bins[block.start + usize::from(row)])]),
        }
    }
}

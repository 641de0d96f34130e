//! Keeps the rows of each leaf together while a tree grows.
//!
//! The table is cut into blocks that are reordered independently, so threads share nothing and a row number takes
//! two bytes. A leaf's rows are one range of each block, in ascending order.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod kernel;
mod order;
mod scratch;

use std::sync::Arc;

use gbm_base::numeric::simd::prefetch_far;
use gbm_base::numeric::tasks;
use order::RowOrder;
use scratch::MAX_ROWS;
use serde::{Deserialize, Serialize};

use crate::binning::BinnedColumn;

/// A split as the partition sees it. The left rows keep the leaf's number, and the right ones take the next free one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BinSplit {
    pub leaf: usize,
    pub column: usize,
    /// For each bin, whether it goes left. There are at least 256.
    pub left: Vec<bool>,
}

pub struct Partition {
    blocks: Vec<RowBlock>,
    block_rows: usize,
    rows: usize,
}

struct RowBlock {
    first: usize,
    order: RowOrder,
}

impl Partition {
    pub fn new(rows: usize) -> Self {
        let count = rows.div_ceil(MAX_ROWS).next_multiple_of(tasks::threads());
        let block_rows = rows.div_ceil(count.min(rows / 2048).max(1)).max(1);
        let block = |first: usize| RowBlock { first, order: RowOrder::new(block_rows.min(rows - first)) };
        Self { blocks: (0..rows).step_by(block_rows).map(block).collect(), block_rows, rows }
    }

    /// Puts every row in leaf 0.
    pub fn reset(&mut self) {
        tasks::each(&mut self.blocks, self.rows / 16, |block| block.order.reset());
    }

    /// Puts the rows that pass a test in leaf 0, and the rest in leaf 0 of `others`.
    pub fn reset_to(&mut self, others: &mut Self, chosen: impl Fn(usize) -> bool + Sync) {
        tasks::each(
            self.blocks.iter_mut().zip(&mut others.blocks),
            4 * self.rows,
            |(RowBlock { first, order }, other)| order.reset_to(&mut other.order, |row| chosen(*first + row)),
        );
    }

    /// Makes some splits, in order.
    pub fn apply(&mut self, bin_splits: &[BinSplit], table: &[Arc<BinnedColumn>]) {
        let Some(first) = self.blocks.first() else { return };
        let in_first: usize = bin_splits.iter().map(|split| first.order.count(split.leaf)).sum();
        let operations = self.blocks.len() * (4 * in_first + 200 * bin_splits.len());
        tasks::each(&mut self.blocks, operations, |block| {
            bin_splits.iter().for_each(|split| block.split(split, &table[split.column]))
        });
    }

    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    /// The rows that a block has room for.
    pub fn block_rows(&self, block: usize) -> std::ops::Range<usize> {
        self.blocks[block].first..self.blocks[block].first + self.blocks[block].order.len()
    }

    /// A leaf's rows in one block, as offsets from the first number.
    pub fn part(&self, block: usize, leaf: usize) -> (usize, &[u16]) {
        (self.blocks[block].first, self.blocks[block].order.rows(leaf))
    }

    pub fn count(&self, leaf: usize) -> usize {
        self.blocks.iter().map(|block| block.order.count(leaf)).sum()
    }

    #[cfg(test)]
    pub fn rows(&self, leaf: usize) -> impl Iterator<Item = usize> + Clone {
        self.blocks
            .iter()
            .flat_map(move |block| block.order.rows(leaf).iter().map(|&row| block.first + usize::from(row)))
    }

    /// Adds to each row's score the value of its leaf.
    pub fn add(&self, values: &[f64], scores: &mut [f64]) {
        let blocks = self.blocks.iter().zip(scores.chunks_mut(self.block_rows));
        tasks::each(blocks, 2 * self.rows, |(block, scores)| block.add(values, scores));
    }

    /// Sends all the rows down a whole tree, and adds their leaves' values to their scores.
    pub fn route(&mut self, bin_splits: &[BinSplit], table: &[Arc<BinnedColumn>], values: &[f64], scores: &mut [f64]) {
        tasks::each(
            self.blocks.iter_mut().zip(scores.chunks_mut(self.block_rows)),
            16 * self.rows,
            |(block, scores)| {
                block.order.reset();
                bin_splits.iter().for_each(|split| block.split(split, &table[split.column]));
                block.add(values, scores);
            },
        );
    }
}

impl RowBlock {
    fn add(&self, values: &[f64], scores: &mut [f64]) {
        // Memory is far faster read in order than leaf by leaf.
        (0..scores.len()).step_by(8).for_each(|row| prefetch_far(scores, row));
        for (leaf, &value) in values.iter().enumerate() {
            self.order.rows(leaf).iter().for_each(|&row| scores[usize::from(row)] += value);
        }
    }

    fn split(&mut self, split: &BinSplit, bins: &BinnedColumn) {
        let block = self.first..self.first + self.order.len();
        match bins {
            BinnedColumn::Narrow(bins) => self.order.split_by_bins(split.leaf, &bins[block], &split.left),
            BinnedColumn::Wide(bins) => {
                self.order.split_by(split.leaf, |row| split.left[usize::from(bins[block.start + usize::from(row)])])
            }
        }
    }
}

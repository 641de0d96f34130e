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

use rayon::prelude::*;

use crate::binning::BinnedColumn;
use crate::model::Leaf;
use crate::numeric::grain;
use crate::numeric::simd::prefetch_far;
use order::RowOrder;
use scratch::MOST_ROWS;

/// A split as the partition sees it. The left rows keep the leaf's number, and the right ones take the next free one.
#[derive(Debug)]
pub(crate) struct BinSplit {
    pub leaf: usize,
    pub column: usize,
    /// For each bin, whether it goes left. There are at least 256.
    pub left: Vec<bool>,
    /// The bin that the threshold lies within, if it is no edge, and the threshold. The fitted rows of that bin
    /// have one value, but other rows may lie on either side.
    pub parted: Option<(usize, f64)>,
}

type Value<'a> = &'a (dyn Fn(usize, usize) -> f64 + Sync);

pub(crate) struct Partition {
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
        let count = rows.div_ceil(MOST_ROWS).next_multiple_of(rayon::current_num_threads());
        let block_rows = rows.div_ceil(count.min(rows / 2048).max(1)).max(1);
        let block = |first: usize| RowBlock { first, order: RowOrder::new(block_rows.min(rows - first)) };
        Self { blocks: (0..rows).step_by(block_rows).map(block).collect(), block_rows, rows }
    }

    /// Puts every row in leaf 0.
    pub fn reset(&mut self) {
        self.blocks.par_iter_mut().with_min_len(grain(self.rows / 16)).for_each(|block| block.order.reset());
    }

    /// Puts the rows that pass a test in leaf 0, and the rest in leaf 0 of `others`.
    pub fn reset_to(&mut self, others: &mut Self, chosen: impl Fn(usize) -> bool + Sync) {
        let blocks = self.blocks.par_iter_mut().zip(&mut others.blocks).with_min_len(grain(4 * self.rows));
        blocks.for_each(|(RowBlock { first, order }, other)| {
            order.reset_to(&mut other.order, |row| chosen(*first + row))
        });
    }

    /// Makes some splits, which move about `moved` rows in all.
    pub fn apply(&mut self, bin_splits: &[BinSplit], table: &[BinnedColumn], moved: usize) {
        let blocks = self.blocks.par_iter_mut().with_min_len(grain(4 * moved));
        blocks.for_each(|block| bin_splits.iter().for_each(|split| block.split(split, &table[split.column], None)));
    }

    /// Makes a tree's splits on rows that were not fitted. `value` reads a column's number on a row.
    pub fn route(&mut self, bin_splits: &[BinSplit], table: &[BinnedColumn], value: Value) {
        let blocks = self.blocks.par_iter_mut().with_min_len(grain(16 * self.rows));
        blocks.for_each(|block| {
            bin_splits.iter().for_each(|split| block.split(split, &table[split.column], Some(value)))
        });
    }

    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    /// A leaf's rows in one block, as offsets from the first number.
    pub fn part(&self, block: usize, leaf: usize) -> (usize, &[u16]) {
        (self.blocks[block].first, self.blocks[block].order.rows(leaf))
    }

    pub fn count(&self, leaf: usize) -> usize {
        self.blocks.iter().map(|block| block.order.rows(leaf).len()).sum()
    }

    pub fn rows(&self, leaf: usize) -> impl Iterator<Item = usize> + Clone {
        self.blocks
            .iter()
            .flat_map(move |block| block.order.rows(leaf).iter().map(|&row| block.first + usize::from(row)))
    }

    /// Adds to each row's score the value of its leaf.
    pub fn add(&self, leaves: &[Leaf], scores: &mut [f64]) {
        let blocks = self.blocks.par_iter().zip(scores.par_chunks_mut(self.block_rows));
        blocks.with_min_len(grain(2 * self.rows)).for_each(|(block, scores)| {
            // Memory is far faster read in order than leaf by leaf.
            (0..scores.len()).step_by(8).for_each(|row| prefetch_far(scores, row));
            for (leaf, &Leaf { value, .. }) in leaves.iter().enumerate() {
                block.order.rows(leaf).iter().for_each(|&row| scores[usize::from(row)] += value);
            }
        });
    }
}

impl RowBlock {
    fn split(&mut self, split: &BinSplit, bins: &BinnedColumn, value: Option<Value>) {
        let block = self.first..self.first + self.order.len();
        match (bins, split.parted.zip(value)) {
            (BinnedColumn::Narrow(bins), None) => self.order.split_by_bins(split.leaf, &bins[block], &split.left),
            (_, parted) => self.order.split_by(split.leaf, |offset| {
                let row = block.start + usize::from(offset);
                match parted {
                    Some(((bin, at_most), value)) if bin == bins.get(row) => value(split.column, row) <= at_most,
                    _ => split.left[bins.get(row)],
                }
            }),
        }
    }
}

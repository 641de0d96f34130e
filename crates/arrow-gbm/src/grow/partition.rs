//! Keeps the rows of each leaf together while a tree grows.
//!
//! The table is cut into shards that are reordered independently, so threads share nothing and a row number takes
//! two bytes. A leaf's rows are one range of each shard, in ascending order.

use rayon::prelude::*;

use super::divide::{self, RowOrder};
use crate::bins::Bins;
use crate::sample::grain;
use crate::simd::prefetch_far;

/// A split as the partition sees it. The left rows keep the leaf's number, and the right ones take the next free one.
#[derive(Debug)]
pub(crate) struct Cut {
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
    shards: Vec<Shard>,
    shard_rows: usize,
    rows: usize,
}

struct Shard {
    first: usize,
    order: RowOrder,
}

impl Partition {
    pub fn new(rows: usize) -> Self {
        let count = rows.div_ceil(divide::MOST_ROWS).next_multiple_of(rayon::current_num_threads());
        let shard_rows = rows.div_ceil(count.min(rows / 2048).max(1)).max(1);
        let shard = |first: usize| Shard { first, order: RowOrder::new(shard_rows.min(rows - first)) };
        Self { shards: (0..rows).step_by(shard_rows).map(shard).collect(), shard_rows, rows }
    }

    /// Puts every row in leaf 0.
    pub fn reset(&mut self) {
        self.shards.par_iter_mut().with_min_len(grain(self.rows / 16)).for_each(|shard| shard.order.reset());
    }

    /// Puts the rows that pass a test in leaf 0, and the rest in leaf 0 of `others`.
    pub fn reset_to(&mut self, others: &mut Self, chosen: impl Fn(usize) -> bool + Sync) {
        let shards = self.shards.par_iter_mut().zip(&mut others.shards).with_min_len(grain(4 * self.rows));
        shards.for_each(|(Shard { first, order }, other)| order.reset_to(&mut other.order, |row| chosen(*first + row)));
    }

    /// Makes some cuts, which move about `moved` rows in all.
    pub fn cut(&mut self, cuts: &[Cut], table: &[Bins], moved: usize) {
        let shards = self.shards.par_iter_mut().with_min_len(grain(4 * moved));
        shards.for_each(|shard| cuts.iter().for_each(|cut| shard.cut(cut, &table[cut.column], None)));
    }

    /// Makes a tree's cuts on rows that were not fitted. `value` reads a column's number on a row.
    pub fn route(&mut self, cuts: &[Cut], table: &[Bins], value: Value) {
        let shards = self.shards.par_iter_mut().with_min_len(grain(16 * self.rows));
        shards.for_each(|shard| cuts.iter().for_each(|cut| shard.cut(cut, &table[cut.column], Some(value))));
    }

    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    /// A leaf's rows in one shard, as offsets from the first number.
    pub fn part(&self, shard: usize, leaf: usize) -> (usize, &[u16]) {
        (self.shards[shard].first, self.shards[shard].order.rows(leaf))
    }

    pub fn count(&self, leaf: usize) -> usize {
        self.shards.iter().map(|shard| shard.order.rows(leaf).len()).sum()
    }

    pub fn rows(&self, leaf: usize) -> impl Iterator<Item = usize> + Clone {
        self.shards
            .iter()
            .flat_map(move |shard| shard.order.rows(leaf).iter().map(|&row| shard.first + usize::from(row)))
    }

    /// Adds to each row's score the value of its leaf.
    pub fn add(&self, values: &[f64], scores: &mut [f64]) {
        let shards = self.shards.par_iter().zip(scores.par_chunks_mut(self.shard_rows));
        shards.with_min_len(grain(2 * self.rows)).for_each(|(shard, scores)| {
            // Memory is far faster read in order than leaf by leaf.
            (0..scores.len()).step_by(8).for_each(|row| prefetch_far(scores, row));
            for (leaf, &value) in values.iter().enumerate() {
                shard.order.rows(leaf).iter().for_each(|&row| scores[usize::from(row)] += value);
            }
        });
    }
}

impl Shard {
    fn cut(&mut self, cut: &Cut, bins: &Bins, value: Option<Value>) {
        let shard = self.first..self.first + self.order.len();
        match (bins, cut.parted.zip(value)) {
            (Bins::Narrow(bins), None) => self.order.split_by_bins(cut.leaf, &bins[shard], &cut.left),
            (_, parted) => self.order.split_by(cut.leaf, |offset| {
                let row = shard.start + usize::from(offset);
                match parted {
                    Some(((bin, at_most), value)) if bin == bins.get(row) => value(cut.column, row) <= at_most,
                    _ => cut.left[bins.get(row)],
                }
            }),
        }
    }
}

//! Binned rows by column, for partitioning.

use gbm_base::binner::Binner;
use gbm_base::data::{append, swap, take};
use gbm_base::numeric::{TASK_ROWS, pages, tasks};
use serde::{Deserialize, Serialize};

use super::sketch::Fill;

/// The bin of each row in one column.
#[derive(Serialize, Deserialize)]
pub enum BinnedColumn {
    Narrow(Vec<u8>),
    Wide(Vec<u16>),
}

impl BinnedColumn {
    #[inline]
    pub fn get(&self, row: usize) -> usize {
        match self {
            Self::Narrow(bins) => bins[row].into(),
            Self::Wide(bins) => bins[row].into(),
        }
    }

    /// Adds to the score of each row from the `first` on the value of its bin.
    pub fn add(&self, first: usize, values: &[f64], scores: &mut [f64]) {
        fn add<T: Copy + Into<usize>>(bins: &[T], values: &[f64], scores: &mut [f64]) {
            scores.iter_mut().zip(bins).for_each(|(score, &bin)| *score += values[bin.into()]);
        }
        match self {
            Self::Narrow(bins) => add(&bins[first..], values, scores),
            Self::Wide(bins) => add(&bins[first..], values, scores),
        }
    }

    /// The number of bins up to the last that has a row.
    pub fn used(&self) -> usize {
        1 + match self {
            Self::Narrow(bins) => usize::from(bins.iter().fold(0, |last, &bin| bin.max(last))),
            Self::Wide(bins) => usize::from(bins.iter().fold(0, |last, &bin| bin.max(last))),
        }
    }

    /// The memory that each row takes, with this many bins.
    pub fn row_bytes(bins: usize) -> usize {
        if bins <= 256 { 1 } else { 2 }
    }

    /// A copy of some rows.
    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Narrow(bins) => Self::Narrow(take(bins, rows)),
            Self::Wide(bins) => Self::Wide(take(bins, rows)),
        }
    }

    /// Adds later rows of the same column, which will have at least `total` in the end.
    pub fn append(&mut self, later: Self, total: usize) {
        match (self, later) {
            (Self::Narrow(own), Self::Narrow(later)) => append(own, later, total),
            (Self::Wide(own), Self::Wide(later)) => append(own, later, total),
            _ => unreachable!("a column's bins settle its width"),
        }
    }

    /// Exchanges the rows of each pair.
    pub fn swap(&mut self, pairs: &[[u32; 2]]) {
        match self {
            Self::Narrow(bins) => swap(bins, pairs),
            Self::Wide(bins) => swap(bins, pairs),
        }
    }

    pub fn of_numbers(rows: usize, fill: Fill, edges: &[f64]) -> Self {
        let binner = Binner::new(edges.to_vec());
        Self::new(rows, edges.len() + 1, |first, bins| {
            let values = &mut [0.0; BLOCK][..bins.len()];
            fill(first, values);
            binner.fill(values, bins);
        })
    }

    pub fn of_values(values: &[f64], edges: &[f64]) -> Self {
        Self::of_numbers(values.len(), &|first, out| out.copy_from_slice(&values[first..first + out.len()]), edges)
    }

    /// Of `count` categories, those in `own` have a bin each, and the others share that of the missing values.
    pub fn of_categories(codes: &[u32], own: &[u32], count: usize) -> Self {
        let mut bin_of = vec![own.len() as u32; count + 1];
        own.iter().enumerate().for_each(|(bin, &code)| bin_of[code as usize] = bin as u32);
        Self::new(codes.len(), own.len(), |first, bins| {
            bins.iter_mut().zip(&codes[first..]).for_each(|(bin, &code)| *bin = bin_of[count.min(code as usize)]);
        })
    }

    /// `fill` writes the bins, none above `last`, of the rows from the given one on.
    pub fn new(rows: usize, last: usize, fill: impl Fn(usize, &mut [u32]) + Sync) -> Self {
        fn build<T: Copy + Default + Send>(
            rows: usize,
            fill: impl Fn(usize, &mut [u32]) + Sync,
            cast: impl Fn(u32) -> T + Sync,
        ) -> Vec<T> {
            let mut all: Vec<T> = pages::zeros(rows);
            tasks::each(all.chunks_mut(TASK_ROWS).enumerate(), rows, |(task, out)| {
                for (index, out) in out.chunks_mut(BLOCK).enumerate() {
                    let bins = &mut [0; BLOCK][..out.len()];
                    fill(task * TASK_ROWS + index * BLOCK, bins);
                    out.iter_mut().zip(bins).for_each(|(slot, bin)| *slot = cast(*bin));
                }
            });
            all
        }
        match last {
            ..256 => Self::Narrow(build(rows, fill, |bin| bin as u8)),
            _ => Self::Wide(build(rows, fill, |bin| bin as u16)),
        }
    }
}

/// The most rows that `fill` is asked for at once.
pub(super) const BLOCK: usize = 512;

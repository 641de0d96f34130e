//! Stores the bin of every row in one column. Partitioning reads bins in this form.

use gbm_base::binner::Binner;
use gbm_base::data::{append_rows, swap_rows, take_rows};
use gbm_base::numeric::{TASK_ROWS, huge_pages, tasks};
use serde::{Deserialize, Serialize};

use super::fill::{FILL_ROWS, FillValues};

/// The bin of each row in one column. A column with at most 256 bins is narrow, and any other column is wide.
#[derive(Serialize, Deserialize)]
pub enum BinnedColumn {
    Narrow(Vec<u8>),
    Wide(Vec<u16>),
}

/// Adds to each row's score the one of `values` that the row's byte selects. `bytes` may have more rows than `scores`.
pub(crate) fn add_byte_values(bytes: &[u8], values: &[f64], scores: &mut [f64]) {
    // Any byte is a valid index into this, so the loop has no checks.
    let (mut table, count) = ([0.0; 256], values.len().min(256));
    table[..count].copy_from_slice(&values[..count]);
    let add = |scores: &mut [f64], bytes: &[u8]| {
        scores.iter_mut().zip(bytes).for_each(|(score, &byte)| *score += table[usize::from(byte)]);
    };
    let (byte_groups, last_bytes) = bytes[..scores.len()].as_chunks::<8>();
    let (score_groups, last_scores) = scores.as_chunks_mut::<8>();
    score_groups.iter_mut().zip(byte_groups).for_each(|(scores, bytes)| add(scores, bytes));
    add(last_scores, last_bytes);
}

impl BinnedColumn {
    #[inline]
    pub fn get(&self, row: usize) -> usize {
        match self {
            Self::Narrow(bins) => bins[row].into(),
            Self::Wide(bins) => bins[row].into(),
        }
    }

    /// Adds to each row's score the value of that row's bin. `scores` starts at the row `first`.
    pub fn add_bin_values(&self, first: usize, values: &[f64], scores: &mut [f64]) {
        match self {
            Self::Narrow(bins) => add_byte_values(&bins[first..], values, scores),
            Self::Wide(bins) => {
                scores.iter_mut().zip(&bins[first..]).for_each(|(score, &bin)| *score += values[usize::from(bin)]);
            }
        }
    }

    /// Writes the value of each row's bin. `out` may have fewer rows than the column.
    pub fn look_up(&self, values: &[u8], out: &mut [u8]) {
        fn fill<T: Copy + Into<usize>>(bins: &[T], values: &[u8], out: &mut [u8]) {
            out.iter_mut().zip(bins).for_each(|(out, &bin)| *out = values[bin.into()]);
        }
        match self {
            Self::Narrow(bins) => fill(bins, values, out),
            Self::Wide(bins) => fill(bins, values, out),
        }
    }

    /// Returns one more than the highest bin that has a row.
    pub(crate) fn used_bins(&self) -> usize {
        1 + match self {
            Self::Narrow(bins) => usize::from(bins.iter().fold(0, |max_bin, &bin| bin.max(max_bin))),
            Self::Wide(bins) => usize::from(bins.iter().fold(0, |max_bin, &bin| bin.max(max_bin))),
        }
    }

    /// Returns the bytes that each row takes in a column with this many bins.
    pub fn row_bytes(bins: usize) -> usize {
        if bins <= 256 { 1 } else { 2 }
    }

    /// Returns a copy of the given rows.
    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Narrow(bins) => Self::Narrow(take_rows(bins, rows)),
            Self::Wide(bins) => Self::Wide(take_rows(bins, rows)),
        }
    }

    /// Appends later rows of the same column. The finished column will have at least `total_rows` rows.
    pub fn append(&mut self, later: Self, total_rows: usize) {
        match (self, later) {
            (Self::Narrow(bins), Self::Narrow(later)) => append_rows(bins, later, total_rows),
            (Self::Wide(bins), Self::Wide(later)) => append_rows(bins, later, total_rows),
            _ => unreachable!("the number of bins decides a column's width"),
        }
    }

    /// Exchanges the rows of each pair.
    pub fn swap(&mut self, pairs: &[[u32; 2]]) {
        match self {
            Self::Narrow(bins) => swap_rows(bins, pairs),
            Self::Wide(bins) => swap_rows(bins, pairs),
        }
    }

    /// Bins the numbers that `fill` writes, given the edges between the bins.
    pub fn from_numbers(rows: usize, fill: FillValues, edges: &[f64]) -> Self {
        let binner = Binner::new(edges.to_vec());
        Self::build(rows, edges.len() + 1, |first, bins| {
            let values = &mut [0.0; FILL_ROWS][..bins.len()];
            fill(first, values);
            binner.fill(values, bins);
        })
    }

    pub fn from_values(values: &[f64], edges: &[f64]) -> Self {
        Self::from_numbers(values.len(), &|first, out| out.copy_from_slice(&values[first..first + out.len()]), edges)
    }

    /// Bins category codes. Of the `category_count` categories, each one in `binned_codes` has a bin to itself. The
    /// other categories share the bin of the missing values.
    pub fn from_categories(codes: &[u32], binned_codes: &[u32], category_count: usize) -> Self {
        let missing_bin = binned_codes.len();
        let mut bin_of_code = vec![missing_bin as u32; category_count + 1];
        binned_codes.iter().enumerate().for_each(|(bin, &code)| bin_of_code[code as usize] = bin as u32);
        Self::build(codes.len(), missing_bin, |first, bins| {
            bins.iter_mut()
                .zip(&codes[first..])
                .for_each(|(bin, &code)| *bin = bin_of_code[category_count.min(code as usize)]);
        })
    }

    /// Builds a column in parallel. `fill(first, out)` writes the bins of the rows from `first` on, none above
    /// `last_bin`.
    pub fn build(rows: usize, last_bin: usize, fill: impl Fn(usize, &mut [u32]) + Sync) -> Self {
        fn collect<T: Copy + Default + Send>(
            rows: usize,
            fill: impl Fn(usize, &mut [u32]) + Sync,
            cast: impl Fn(u32) -> T + Sync,
        ) -> Vec<T> {
            let mut column: Vec<T> = huge_pages::zeros(rows);
            tasks::for_each(column.chunks_mut(TASK_ROWS).enumerate(), rows, |(task, out)| {
                for (index, out) in out.chunks_mut(FILL_ROWS).enumerate() {
                    let bins = &mut [0; FILL_ROWS][..out.len()];
                    fill(task * TASK_ROWS + index * FILL_ROWS, bins);
                    out.iter_mut().zip(bins).for_each(|(slot, bin)| *slot = cast(*bin));
                }
            });
            column
        }
        match last_bin {
            ..256 => Self::Narrow(collect(rows, fill, |bin| bin as u8)),
            _ => Self::Wide(collect(rows, fill, |bin| bin as u16)),
        }
    }
}

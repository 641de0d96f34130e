//! The settings of the sampled learner: how many rows a tree is grown on, and how many thresholds it tries.

use gbm_tree::tree::sampled::Thoroughness;

/// Up to this many rows, a tree is grown on all of them.
const UNSAMPLED_ROWS: f64 = 2_000.0;
/// Beyond that, the sample grows with this power of the rows.
const SAMPLE_GROWTH_POWER: f64 = 0.65;
/// A sample has at most this many rows. It also has at most this many cells, unless that would leave too few rows.
const MAX_SAMPLE_ROWS: f64 = 250_000.0;
const MAX_SAMPLE_CELLS: f64 = 16e6;
const MIN_ROWS_OF_WIDE_SAMPLE: f64 = 4_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sampling {
    /// The number of random thresholds that a node tries on each sampled column.
    pub thresholds: usize,
    /// One round in this many, starting with the first, looks for the best thresholds.
    pub sharp_every: usize,
    /// Whether the sample is as large as its limits allow, and so has all the rows of most tables.
    pub wants_all_rows: bool,
}

impl Sampling {
    /// Returns how hard a round, counted from 1, looks for thresholds.
    pub fn thoroughness(&self, round: usize) -> Thoroughness {
        match (round - 1).is_multiple_of(self.sharp_every) {
            true => Thoroughness { thresholds: self.thresholds.max(2), refines: true },
            false => Thoroughness { thresholds: self.thresholds, refines: false },
        }
    }

    /// Returns the most rows that a tree's sample has on average.
    pub fn sample_rows(&self, rows: usize, columns: usize) -> usize {
        let (rows, columns) = (rows as f64, columns.max(1) as f64);
        let fraction = libm::pow(UNSAMPLED_ROWS / rows, 1.0 - SAMPLE_GROWTH_POWER).min(1.0);
        let wanted = if self.wants_all_rows { rows } else { rows * fraction };
        wanted.min(MAX_SAMPLE_ROWS).min((MAX_SAMPLE_CELLS / columns).max(MIN_ROWS_OF_WIDE_SAMPLE)) as usize
    }
}

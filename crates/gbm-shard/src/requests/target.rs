//! Requests that describe the target on all the binned rows. Most serve the notes on outliers and leakage.

use std::sync::Arc;

use gbm_base::numeric::{Merge, MinMax, tasks};
use gbm_base::{Result, merge_fields};
use gbm_tree::binning::{BinnedColumn, ValueSketch};
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;

/// Asks for a sketch of the targets' distribution.
#[derive(Serialize, Deserialize)]
pub struct SketchTarget;

impl Request for SketchTarget {
    type Answer = ValueSketch;

    fn answer(&self, shard: &LocalShard) -> Result<ValueSketch> {
        const MAX_BINS: usize = 255;
        Ok(ValueSketch::from_values(&shard.table()?.metadata.target, MAX_BINS))
    }
}

/// Asks for the first two moments of the targets, after scaling them to lie between -1 and 1.
#[derive(Serialize, Deserialize)]
pub struct SumTarget {
    /// Only the targets in this range are summed.
    pub target_range: MinMax,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TargetSums {
    /// The sum of the scaled targets, times [`SumTarget::UNITS`].
    pub sum: i128,
    /// The sum of their squares, times [`SumTarget::UNITS`].
    pub sum_of_squares: i128,
    /// The number of rows that have the minimum target.
    pub rows_at_min: usize,
    /// The number of rows that have the maximum target.
    pub rows_at_max: usize,
    /// The range of the targets without the minimum, and then without the maximum.
    pub ranges_without_end: [MinMax; 2],
}

merge_fields!(TargetSums { sum, sum_of_squares, rows_at_min, rows_at_max, ranges_without_end });

impl SumTarget {
    /// Each term is multiplied by this and truncated to an integer, so that the sums are exact.
    pub const UNITS: f64 = (1_u64 << 62) as f64;

    /// Returns the middle of the range, and half its width. A scaled target is `(target - centre) / radius`.
    pub fn centre_and_radius(&self) -> (f64, f64) {
        let MinMax { min, max } = self.target_range;
        (min.midpoint(max), max / 2.0 - min / 2.0)
    }
}

impl Request for SumTarget {
    type Answer = TargetSums;

    fn answer(&self, shard: &LocalShard) -> Result<TargetSums> {
        let targets = &shard.table()?.metadata.target;
        let (centre, radius) = self.centre_and_radius();
        let scale = 1.0 / radius;
        let to_units = |value| i128::from((value * Self::UNITS) as i64);
        Ok(tasks::map_merge(targets.len(), |rows| {
            let mut sums = TargetSums::default();
            for &target in
                targets[rows].iter().filter(|target| (self.target_range.min..=self.target_range.max).contains(target))
            {
                let scaled = (target - centre) * scale;
                sums.sum += to_units(scaled);
                sums.sum_of_squares += to_units(scaled * scaled);
                sums.rows_at_min += usize::from(target == self.target_range.min);
                sums.rows_at_max += usize::from(target == self.target_range.max);
                for (range, end) in
                    sums.ranges_without_end.iter_mut().zip([self.target_range.min, self.target_range.max])
                {
                    range.merge(if target == end { MinMax::EMPTY } else { MinMax { min: target, max: target } });
                }
            }
            sums
        }))
    }
}

/// Asks, for each column, for the range of the targets in each bin. Ranges that do not overlap suggest leakage.
#[derive(Serialize, Deserialize)]
pub struct TargetsByBin;

/// The targets in each bin of one column. The last bin holds the missing values.
#[derive(Serialize, Deserialize)]
pub struct BinTargets {
    /// Whether the ranges of two bins overlap, ignoring the last bin. If they do, the other fields are incomplete.
    pub has_overlap: bool,
    /// The range of the targets in each bin.
    pub targets: Vec<MinMax>,
    /// The number of rows in each bin.
    pub rows: Vec<usize>,
}

impl BinTargets {
    /// Sets `has_overlap` if two ranges overlap. Ranges that only touch do not, even if both are the same single value.
    fn detect_overlap(&mut self) {
        let without_missing = &self.targets[..self.targets.len() - 1];
        let mut ranges: Vec<&MinMax> = without_missing.iter().filter(|range| range.min_if_any().is_some()).collect();
        ranges.sort_unstable_by(|a, b| a.min.total_cmp(&b.min).then(a.max.total_cmp(&b.max)));
        self.has_overlap |= ranges.windows(2).any(|pair| pair[0].max > pair[1].min);
    }
}

impl Merge for BinTargets {
    fn merge(&mut self, other: Self) {
        self.has_overlap |= other.has_overlap;
        self.targets.merge(other.targets);
        self.rows.merge(other.rows);
        self.detect_overlap();
    }
}

impl Request for TargetsByBin {
    type Answer = Vec<BinTargets>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        // Nearly every column shows an overlap within a few rows, so the rows are read in chunks that start small.
        const FIRST_CHUNK_ROWS: usize = 32;
        const GROWTH: usize = 4;
        const OPERATIONS_PER_COLUMN: usize = 1_000;
        let table = shard.table()?;
        let targets = &table.metadata.target;
        let scan_column = |(column, &n_bins): (&Arc<BinnedColumn>, &usize)| {
            let mut bins =
                BinTargets { has_overlap: false, targets: vec![MinMax::EMPTY; n_bins], rows: vec![0; n_bins] };
            let mut chunk = 0..targets.len().min(FIRST_CHUNK_ROWS);
            while !chunk.is_empty() && !bins.has_overlap {
                for row in chunk.clone() {
                    let bin = column.get(row);
                    bins.targets[bin].merge(MinMax { min: targets[row], max: targets[row] });
                    bins.rows[bin] += 1;
                }
                bins.detect_overlap();
                chunk = chunk.end..targets.len().min(GROWTH * chunk.end);
            }
            bins
        };
        let operations = OPERATIONS_PER_COLUMN * table.columns.len();
        Ok(tasks::map(table.columns.iter().zip(&table.bin_counts), operations, scan_column))
    }
}

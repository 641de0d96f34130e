//! Looks through the binned rows for signs that the data is not what its user thinks.

use gbm_base::numeric::{Extent, Merge, tasks};
use gbm_base::{Result, merge_fields};
use gbm_tree::binning::ValueSketch;
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;

/// Asks for a sketch of the targets.
#[derive(Serialize, Deserialize)]
pub struct SketchTarget;

impl Request for SketchTarget {
    type Answer = ValueSketch;

    fn answer(&self, shard: &LocalShard) -> Result<ValueSketch> {
        Ok(ValueSketch::of(&shard.table()?.dataset.target, 255))
    }
}

/// Asks for the moments of the targets, whose extent this is.
#[derive(Serialize, Deserialize)]
pub struct SumTarget {
    pub extent: Extent,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TargetSums {
    /// Of the targets and of their squares, with their extent mapped to -1 to 1, in `UNITS`.
    pub sum: i128,
    pub sum_of_squares: i128,
    /// The rows that have the least target, and the greatest.
    pub rows_at_min: usize,
    pub rows_at_max: usize,
}

merge_fields!(TargetSums { sum, sum_of_squares, rows_at_min, rows_at_max });

impl SumTarget {
    pub const UNITS: f64 = (1_u64 << 62) as f64;

    pub fn centre_and_radius(&self) -> (f64, f64) {
        (self.extent.low.midpoint(self.extent.high), self.extent.high / 2.0 - self.extent.low / 2.0)
    }
}

impl Request for SumTarget {
    type Answer = TargetSums;

    fn answer(&self, shard: &LocalShard) -> Result<TargetSums> {
        let (target, (centre, radius)) = (&shard.table()?.dataset.target, self.centre_and_radius());
        let (scale, units) = (1.0 / radius, |x| i128::from((x * Self::UNITS) as i64));
        Ok(tasks::merged(target.len(), |rows| {
            let mut sums = TargetSums::default();
            for &own in &target[rows] {
                let size = (own - centre) * scale;
                sums.sum += units(size);
                sums.sum_of_squares += units(size * size);
                sums.rows_at_min += usize::from(own == self.extent.low);
                sums.rows_at_max += usize::from(own == self.extent.high);
            }
            sums
        }))
    }
}

/// Asks, of each column, for the targets in each bin.
#[derive(Serialize, Deserialize)]
pub struct TargetsByBin;

#[derive(Serialize, Deserialize)]
pub struct BinTargets {
    /// Whether the targets of two bins overlap, leaving that of missing values out. If so, the rest is incomplete.
    pub has_overlap: bool,
    pub targets: Vec<Extent>,
    pub rows: Vec<usize>,
}

impl BinTargets {
    /// Bins of one and the same target do not count as overlapping.
    fn check(&mut self) {
        let values = &self.targets[..self.targets.len() - 1];
        let mut filled: Vec<&Extent> = values.iter().filter(|own| own.least().is_some()).collect();
        filled.sort_unstable_by(|a, b| a.low.total_cmp(&b.low).then(a.high.total_cmp(&b.high)));
        self.has_overlap |= filled.windows(2).any(|pair| pair[0].high > pair[1].low);
    }
}

impl Merge for BinTargets {
    fn merge(&mut self, other: Self) {
        self.has_overlap |= other.has_overlap;
        self.targets.merge(other.targets);
        self.rows.merge(other.rows);
        self.check();
    }
}

impl Request for TargetsByBin {
    type Answer = Vec<BinTargets>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let table = shard.table()?;
        let target = &table.dataset.target;
        Ok(tasks::map(table.columns.iter().zip(&table.column_bins), 1_000 * table.columns.len(), |(column, &bins)| {
            let mut found = BinTargets { has_overlap: false, targets: vec![Extent::EMPTY; bins], rows: vec![0; bins] };
            // The first few rows clear nearly every column.
            let mut rows = 0..target.len().min(32);
            while !rows.is_empty() && !found.has_overlap {
                for row in rows.clone() {
                    found.targets[column.get(row)].merge(Extent { low: target[row], high: target[row] });
                    found.rows[column.get(row)] += 1;
                }
                found.check();
                rows = rows.end..target.len().min(4 * rows.end);
            }
            found
        }))
    }
}

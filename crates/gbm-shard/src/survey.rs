//! Looks through the binned rows for signs that the data is not what its user thinks.

use std::borrow::Cow;

use gbm_base::numeric::math::mix;
use gbm_base::numeric::{Extent, Merge, tasks};
use gbm_base::{Result, merge_fields};
use gbm_tree::binning::ValueSketch;
use serde::{Deserialize, Serialize};

use crate::table::Table;
use crate::{LocalShard, Request};

/// Asks for a sketch of the targets.
#[derive(Serialize, Deserialize)]
pub struct ProfileTarget;

impl Request for ProfileTarget {
    type Answer = ValueSketch;

    fn answer(&self, shard: &LocalShard) -> Result<ValueSketch> {
        Ok(ValueSketch::of(&shard.table()?.dataset.target, 255))
    }
}

/// Asks for the moments of the targets, whose extent this is.
#[derive(Serialize, Deserialize)]
pub struct SumTarget(pub Extent);

#[derive(Default, Serialize, Deserialize)]
pub struct TargetSums {
    /// Of the targets and of their squares, with their extent mapped to -1 to 1, in `UNITS`.
    pub sum: i128,
    pub squares: i128,
    /// The rows that have the least target, and the greatest.
    pub lowest: usize,
    pub highest: usize,
}

merge_fields!(TargetSums { sum, squares, lowest, highest });

impl SumTarget {
    pub const UNITS: f64 = (1_u64 << 62) as f64;

    pub fn centre_and_radius(&self) -> (f64, f64) {
        (self.0.low.midpoint(self.0.high), self.0.high / 2.0 - self.0.low / 2.0)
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
                sums.squares += units(size * size);
                sums.lowest += usize::from(own == self.0.low);
                sums.highest += usize::from(own == self.0.high);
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
    pub overlap: bool,
    pub targets: Vec<Extent>,
    pub rows: Vec<usize>,
}

impl BinTargets {
    /// Bins of one and the same target do not count as overlapping.
    fn check(&mut self) {
        let values = &self.targets[..self.targets.len() - 1];
        let mut filled: Vec<&Extent> = values.iter().filter(|own| own.least().is_some()).collect();
        filled.sort_unstable_by(|a, b| a.low.total_cmp(&b.low).then(a.high.total_cmp(&b.high)));
        self.overlap |= filled.windows(2).any(|pair| pair[0].high > pair[1].low);
    }
}

impl Merge for BinTargets {
    fn merge(&mut self, other: Self) {
        self.overlap |= other.overlap;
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
            let mut found = BinTargets { overlap: false, targets: vec![Extent::EMPTY; bins], rows: vec![0; bins] };
            // The first few rows clear nearly every column.
            let mut rows = 0..target.len().min(32);
            while !rows.is_empty() && !found.overlap {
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

/// A number that looks random, and is the same for rows that have the same bins in some columns.
pub(crate) fn combination(table: &Table, columns: &[usize], row: usize) -> u64 {
    columns.iter().fold(0, |hash, &column| mix(hash ^ (1 + table.columns[column].get(row) as u64)))
}

/// Asks which of so many slots the rows' combinations of bins fall in. Their number tells how many there are.
#[derive(Serialize, Deserialize)]
pub struct MarkCombinations<'a> {
    pub columns: Cow<'a, [usize]>,
    pub slots: usize,
}

impl Request for MarkCombinations<'_> {
    type Answer = Vec<bool>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.check_cancelled()?;
        let (table, mut slots) = (&*shard.table()?, vec![false; self.slots]);
        for row in 0..table.dataset.len() {
            slots[(((combination(table, &self.columns, row) >> 32) * self.slots as u64) >> 32) as usize] = true;
        }
        Ok(slots)
    }
}

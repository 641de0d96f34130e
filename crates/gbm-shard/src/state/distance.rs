//! A distance between rows, measured in bins, for finding the rows that are nearly the same.

use std::ops::Range;

use gbm_base::numeric::simd::dispatch;
use gbm_tree::binning::BinnedColumn;
use serde::{Deserialize, Serialize};

use crate::state::table::Table;

/// Distances are measured to this many rows at a time, so that those rows' bins stay in the cache.
pub(crate) const BLOCK_ROWS: usize = 1_024;

/// The distance between two rows is a sum with one term for each of some columns.
///
/// A *point* is a row's bin in each of those columns. The largest possible sum must fit in a `u16`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Distance {
    pub terms: Vec<DistanceTerm>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DistanceTerm {
    /// The column, which must have at most 256 bins.
    pub column: usize,
    /// A larger difference in bins counts as this, so that one column that varies freely cannot part two rows.
    pub max_difference: u8,
    /// The distance for each bin of difference.
    pub weight: u16,
}

impl DistanceTerm {
    #[inline(always)]
    fn between(&self, first: u8, second: u8) -> u16 {
        u16::from(first.abs_diff(second).min(self.max_difference)).wrapping_mul(self.weight)
    }
}

impl Distance {
    pub fn between(&self, first: &[u8], second: &[u8]) -> u16 {
        self.terms.iter().zip(first.iter().zip(second)).map(|(term, (&a, &b))| term.between(a, b)).sum()
    }

    pub(crate) fn point_of(&self, table: &Table, row: usize) -> Vec<u8> {
        self.terms.iter().map(|term| table.columns[term.column].get(row) as u8).collect()
    }

    /// Sets `distances` to the distance from `point` to each of `rows`.
    pub(crate) fn measure(&self, point: &[u8], table: &Table, rows: Range<usize>, distances: &mut Vec<u16>) {
        distances.clear();
        distances.resize(rows.len(), 0);
        dispatch(
            #[inline(always)]
            |_| {
                for (&term, &point_bin) in self.terms.iter().zip(point) {
                    let BinnedColumn::Narrow(bins) = &*table.columns[term.column] else { continue };
                    for (distance, &bin) in distances.iter_mut().zip(&bins[rows.clone()]) {
                        *distance = distance.wrapping_add(term.between(point_bin, bin));
                    }
                }
            },
        );
    }
}

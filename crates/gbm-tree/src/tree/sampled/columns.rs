//! The columns that one tree may split on, in a random order.
//!
//! A node samples its columns by taking a run of this order from a random start. That costs nothing for each node.

use gbm_base::numeric::math::{mix, random_below};

use super::kernels::{LANES, Lanes};
use crate::binning::FeatureBins;
use crate::tree::constraints::Constraints;
use crate::tree::finder::TreeSpec;

/// What the search needs to know about a group of columns.
#[derive(Clone, Copy)]
pub(super) struct ColumnGroup {
    pub columns: Lanes<u32>,
    /// The byte that stands for a missing value. It is the highest byte in the column.
    pub missing_bytes: Lanes<u8>,
    pub monotone_directions: Lanes<i8>,
    /// The factor on each column's gains.
    pub weights: Lanes<f64>,
}

/// The fields of a [`ColumnGroup`] for every column. Each list then starts again, so a run may pass its end.
#[derive(Default)]
pub(super) struct SearchColumns {
    pub count: usize,
    pub has_monotone_columns: bool,
    columns: Vec<u32>,
    missing_bytes: Vec<u8>,
    monotone_directions: Vec<i8>,
    weights: Vec<f64>,
}

/// Returns the byte that stands for a missing value in a column.
#[inline]
pub(super) fn missing_byte(feature_bins: &FeatureBins) -> u8 {
    feature_bins.missing_bin.min(u8::MAX.into()) as u8
}

impl SearchColumns {
    /// Lists the columns for a new tree.
    pub fn shuffle(&mut self, column_bins: &[FeatureBins], constraints: &Constraints, spec: &TreeSpec) {
        let feature_of = |column: u32| column_bins[column as usize].feature;
        self.columns.clear();
        let columns = 0..column_bins.len() as u32;
        self.columns.extend(columns.filter(|&column| !constraints.ignored_features.contains(&feature_of(column))));
        for last in 1..self.columns.len() {
            self.columns.swap(last, random_below(last + 1, mix(spec.seed.wrapping_add(last as u64))));
        }
        self.count = self.columns.len();
        let columns = &self.columns;
        refill(&mut self.missing_bytes, columns, |column| missing_byte(&column_bins[column as usize]));
        refill(&mut self.monotone_directions, columns, |column| constraints.monotone_directions[feature_of(column)]);
        refill(&mut self.weights, columns, |column| {
            spec.feature_weights.get(feature_of(column)).copied().unwrap_or(1.0)
        });
        self.has_monotone_columns = self.monotone_directions.iter().any(|&direction| direction != 0);
        repeat(&mut self.columns);
    }

    /// Returns those of the columns for which `is_allowed` is true.
    pub fn filter(&self, is_allowed: impl Fn(usize) -> bool) -> Self {
        let kept: Vec<u32> =
            (0..self.count as u32).filter(|&index| is_allowed(self.columns[index as usize] as usize)).collect();
        fn take<T: Copy>(values: &[T], kept: &[u32]) -> Vec<T> {
            let mut taken = Vec::new();
            refill(&mut taken, kept, |index| values[index as usize]);
            taken
        }
        Self {
            count: kept.len(),
            has_monotone_columns: self.has_monotone_columns,
            columns: take(&self.columns, &kept),
            missing_bytes: take(&self.missing_bytes, &kept),
            monotone_directions: take(&self.monotone_directions, &kept),
            weights: take(&self.weights, &kept),
        }
    }

    /// Returns the group of columns from position `first` on, which must be below [`Self::count`].
    #[inline(always)]
    pub fn group(&self, first: usize) -> ColumnGroup {
        #[inline(always)]
        fn lanes<T: Copy>(values: &[T], first: usize) -> Lanes<T> {
            *values[first..].first_chunk().expect("each list goes on for a whole group past its end")
        }
        ColumnGroup {
            columns: lanes(&self.columns, first),
            missing_bytes: lanes(&self.missing_bytes, first),
            monotone_directions: lanes(&self.monotone_directions, first),
            weights: lanes(&self.weights, first),
        }
    }
}

/// Sets `values` to the value of each key, and then repeats them.
fn refill<T: Copy>(values: &mut Vec<T>, keys: &[u32], value: impl Fn(u32) -> T) {
    values.clear();
    values.extend(keys.iter().map(|&key| value(key)));
    repeat(values);
}

/// Appends a group's worth of values from the start of a list.
fn repeat<T: Copy>(values: &mut Vec<T>) {
    if !values.is_empty() {
        (0..LANES).for_each(|index| values.push(values[index]));
    }
}

//! The input of a metric: the targets, predictions and weights of some rows.

use gbm_base::numeric::{Merge, math};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// A parallel loop over rows gives each task at least this many.
pub(super) const MIN_ROWS_PER_TASK: usize = 1 << 14;

/// The rows to evaluate. No row may have a NaN or a weight of zero.
#[derive(Clone, Copy, Debug)]
pub struct MetricRows<'a> {
    /// Each row's target: a number, the index of a label, or a
    /// [survival time with its event](gbm_base::data::survival).
    pub target: &'a [f64],
    /// The predictions, row by row.
    pub predictions: &'a [f64],
    pub predictions_per_row: usize,
    pub weight: Option<&'a [f64]>,
    /// The group within which each row is ranked. Without groups, all rows are ranked together.
    pub group: Option<&'a [u32]>,
}

impl MetricRows<'_> {
    pub(super) fn predictions_of(&self, row: usize) -> &[f64] {
        &self.predictions[row * self.predictions_per_row..][..self.predictions_per_row]
    }

    pub(super) fn weight_of(&self, row: usize) -> f64 {
        self.weight.map_or(1.0, |weight| weight[row])
    }

    /// Returns the weighted mean over the rows of `term(target, predictions)`.
    pub(super) fn weighted_mean(&self, term: impl Fn(f64, &[f64]) -> f64 + Sync) -> f64 {
        let rows = (0..self.target.len()).into_par_iter().with_min_len(MIN_ROWS_PER_TASK);
        let terms: Vec<f64> =
            rows.map(|row| self.weight_of(row) * term(self.target[row], self.predictions_of(row))).collect();
        let total_weight =
            self.weight.map_or(terms.len() as f64, |weight| math::order_independent_sum(weight.iter().copied()));
        math::order_independent_sum(terms.iter().copied()) / total_weight
    }
}

/// The owned form of [`MetricRows`], which shards send and merge. The order of the rows has no meaning.
#[derive(Serialize, Deserialize)]
pub struct OwnedMetricRows {
    pub target: Vec<f64>,
    pub predictions: Vec<f64>,
    pub predictions_per_row: usize,
    pub weight: Option<Vec<f64>>,
    pub group: Option<Vec<u32>>,
}

impl OwnedMetricRows {
    pub fn as_rows(&self) -> MetricRows<'_> {
        MetricRows {
            target: &self.target,
            predictions: &self.predictions,
            predictions_per_row: self.predictions_per_row,
            weight: self.weight.as_deref(),
            group: self.group.as_deref(),
        }
    }
}

impl Merge for OwnedMetricRows {
    fn merge(&mut self, other: Self) {
        self.target.extend(other.target);
        self.predictions.extend(other.predictions);
        if let (Some(weight), Some(other_weight)) = (&mut self.weight, other.weight) {
            weight.extend(other_weight);
        }
        if let (Some(group), Some(other_group)) = (&mut self.group, other.group) {
            group.extend(other_group);
        }
    }
}

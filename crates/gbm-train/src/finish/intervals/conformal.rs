//! Split conformal calibration: the weighted quantiles of the validation rows' normalised errors.

use gbm_base::numeric::math;
use gbm_model::model::{Calibration, IntervalShape};

/// The most quantiles that a model stores. They can meet any coverage to within a tenth of a percentage point.
const MAX_STORED_ERRORS: usize = 1_000;
/// Shapes and strata are compared by their intervals at this coverage.
const REFERENCE_COVERAGE: f64 = 0.9;
/// The factor on the error of a target that lies exactly at an end of the range. Such targets are many and identical,
/// so a bound that fell just short of one would miss them all.
const RANGE_END_FACTOR: f64 = 1.05;

/// One validation row.
pub(super) struct CalibrationRow {
    pub target: f64,
    /// The lowest and the highest of the row's predictions. They differ only for a model of several quantiles.
    pub predictions: [f64; 2],
    pub weight: f64,
    /// The number that the row's error is divided by, and that its interval's margin is multiplied by.
    pub scale: f64,
}

impl CalibrationRow {
    /// Returns the prediction of a model that has one output.
    pub fn prediction(&self) -> f64 {
        self.predictions[0]
    }

    fn normalised_error(&self, shape: &IntervalShape, error_factor: f64) -> f64 {
        let [lowest, highest] = self.predictions;
        let is_at_range_end = shape.range.contains(&self.target);
        let factor = if is_at_range_end && lowest == highest { RANGE_END_FACTOR } else { error_factor };
        (factor * shape.required_margin(self.predictions, self.target) / self.scale).min(f64::MAX)
    }
}

/// Returns the margin, before a row's scale is applied, at which intervals cover `REFERENCE_COVERAGE` of `rows`.
pub(super) fn reference_margin(shape: IntervalShape, rows: &[CalibrationRow]) -> f64 {
    error_quantiles(shape, rows, 1.0).margin(REFERENCE_COVERAGE)
}

/// Returns a calibration that holds evenly spaced quantiles of the normalised errors, times `error_factor`.
/// It has no model of the scale. `rows` must not be empty.
pub(super) fn error_quantiles(shape: IntervalShape, rows: &[CalibrationRow], error_factor: f64) -> Calibration {
    // Each error is stored as an integer key that sorts as the error does.
    let key_and_weight =
        |row: &CalibrationRow| (math::to_sort_key(row.normalised_error(&shape, error_factor)), row.weight);
    let mut sorted: Vec<(u64, f64)> = rows.iter().map(key_and_weight).collect();
    sorted.sort_by_key(|&(key, _)| key);
    let (key_at, weight_at) = (|index: usize| sorted[index].0, |index: usize| sorted[index].1);

    // Kish's effective sample size is the number of equally weighted rows that would be as informative.
    let (mut total_weight, mut squared_weights) = (0.0, 0.0);
    for (_, weight) in &sorted {
        total_weight += weight;
        squared_weights += weight * weight;
    }
    let effective_rows = ((total_weight * total_weight / squared_weights).round() as usize).clamp(1, sorted.len());

    let n_quantiles = effective_rows.min(MAX_STORED_ERRORS);
    let mut errors = Vec::with_capacity(n_quantiles);
    let (mut index, mut cumulative_weight) = (0, weight_at(0));
    for quantile in 1..=n_quantiles {
        // The quantile is the first error with `rank / effective_rows` of the weight at or below it.
        let rank = (quantile * effective_rows).div_ceil(n_quantiles);
        while cumulative_weight * (effective_rows as f64) < total_weight * rank as f64 && index + 1 < sorted.len() {
            index += 1;
            cumulative_weight += weight_at(index);
        }
        errors.push(math::from_sort_key(key_at(index)));
    }
    Calibration { rows: effective_rows as u64, errors, shape: Some(shape), scale_model: None }
}

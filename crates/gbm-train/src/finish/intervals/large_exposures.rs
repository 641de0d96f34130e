//! Widens the intervals of predictions far above those of the validation rows, as a large exposure gives.
//!
//! Under a log link, an error has two parts. The variance of the noise is `dispersion * prediction^(2 * power)`, and
//! that of the error in the rate is `rate_variance * prediction^2`. The second grows faster, so it takes over.

use gbm_base::numeric::math::order_independent_sum;
use gbm_model::model::{IntervalShape, Leaf, Tree};

use super::conformal::{CalibrationRow, reference_margin};
use super::strata::chain_of_splits;

/// The strata have calibrated the predictions up to about this quantile of the validation rows'.
const CALIBRATED_QUANTILE: f64 = 0.99;
/// Beyond that, the width changes each time that the prediction grows by this factor, up to this many times.
const STEP_FACTOR: f64 = 1.5;
const STEPS: i32 = 48;
/// The error in the rate raises the validation loss by about this fraction of its excess over the training loss.
const OVERFIT_FRACTION: f64 = 0.6;
/// The margin of a normal distribution at the reference coverage, in standard deviations.
const NORMAL_MARGIN: f64 = 1.645;

/// Returns a tree that gives a prediction the logarithm of the factor on its margin, or `None` if it needs none.
///
/// `overfit` is the validation loss minus the training loss. `prediction_feature` is the index of the prediction among
/// the features of the scale model.
pub(super) fn widen(
    shape: IntervalShape,
    rows: &[CalibrationRow],
    overfit: f64,
    prediction_feature: usize,
) -> Option<Tree> {
    // Divided by the noise's growth, a squared error is `dispersion + rate_variance * size` on average.
    let size = |prediction: f64| (prediction / shape.margin_factor(prediction)).powi(2);
    let square =
        |row: &CalibrationRow| ((row.target - row.prediction()) / shape.margin_factor(row.prediction())).powi(2);
    let mean = |term: &dyn Fn(&CalibrationRow) -> f64| order_independent_sum(rows.iter().map(term)) / rows.len() as f64;
    let (mean_size, mean_square) = (mean(&|row| size(row.prediction())), mean(&square));
    let deviation = |row: &CalibrationRow| size(row.prediction()) - mean_size;
    let slope = mean(&|row| deviation(row) * square(row)) / mean(&|row| deviation(row).powi(2));
    // Among small predictions that slope is lost in the noise. But the model's overfit comes from the same error.
    let rate_variance = slope.max(OVERFIT_FRACTION * overfit / mean_size).min(mean_square / mean_size);
    let dispersion = mean_square - rate_variance * mean_size;

    let mut predictions: Vec<f64> = rows.iter().map(CalibrationRow::prediction).collect();
    predictions.sort_by(f64::total_cmp);
    let start = predictions[(CALIBRATED_QUANTILE * predictions.len() as f64) as usize];
    let thresholds: Vec<f64> = (0..STEPS).map(|step| start * STEP_FACTOR.powi(step)).collect();
    let variance = |prediction: f64| dispersion.max(0.0) + rate_variance * size(prediction);
    // Rare events are mostly 0, so a narrow margin covers them. Large counts are nearly normal, and need more.
    let typical_scale = mean(&|row| row.scale / shape.margin_factor(row.prediction()));
    let margin = reference_margin(shape, rows) * typical_scale * shape.side_factors[0].midpoint(shape.side_factors[1]);
    let calibrated_variance =
        if margin > 0.0 { variance(start).min((margin / NORMAL_MARGIN).powi(2)) } else { variance(start) };
    let log_factor = |threshold: &f64| libm::log(variance(threshold * STEP_FACTOR.sqrt()) / calibrated_variance) / 2.0;
    let leaves: Vec<Leaf> =
        [0.0].into_iter().chain(thresholds.iter().map(log_factor)).map(|value| Leaf { value, cover: 1.0 }).collect();
    let is_sound = rate_variance > 0.0 && leaves.iter().all(|leaf| leaf.value.is_finite());
    is_sound.then(|| Tree { splits: chain_of_splits(&thresholds, prediction_feature), leaves })
}

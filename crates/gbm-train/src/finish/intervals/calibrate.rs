//! The steps of calibration, from a fit's sample of validation rows to the `Calibration` that the model stores.

use gbm_base::Result;
use gbm_base::numeric::math;
use gbm_model::model::{Calibration, IntervalShape, ObjectiveKind};
use gbm_shard::requests::validation_sample::ValidationSample;

use super::conformal::{CalibrationRow, error_quantiles};
use super::growth::{self, Growth};
use super::{asymmetry, scale, strata};
use crate::finish::fit_result::Fit;
use crate::input::BinnedDataset;

/// The indices of the two ends in `IntervalShape::range`.
const LOWER: usize = 0;
const UPPER: usize = 1;
/// The rule in [`refit_error_factor`] was fitted to trials that held out this fraction, and is not extrapolated.
const MAX_HELD_OUT_FRACTION: f64 = 0.2;

/// Takes the sample of validation rows out of `fit`, and calibrates on it. Returns `None` if there is no sample.
pub(crate) fn calibrate_intervals(fit: &mut Fit, dataset: &BinnedDataset) -> Result<Option<Calibration>> {
    let Some(mut sample) = fit.report.validation_sample.take() else { return Ok(None) };
    let mut shape = initial_shape(fit, dataset);
    let error_factor = refit_error_factor(fit);
    // The distance between a model's quantiles follows the row already, so such a model needs no scale.
    if dataset.task.outputs != 1 {
        return Ok(Some(error_quantiles(shape, &shuffled_rows(dataset, &sample, &shape, None), error_factor)));
    }

    if shape.range[LOWER] >= 0.0
        && let Some(Growth { power, floor }) = growth::fit(&fit.loss_stats.objective, &sample)
    {
        (shape.power, shape.floor) = (power, floor);
    }
    let (mut scale_model, row_scales) = scale::fit(dataset, &mut sample, &shape)?.unzip();
    let mut rows = shuffled_rows(dataset, &sample, &shape, row_scales.as_deref());
    let shape = asymmetry::narrowest_shape(shape, &rows);

    // The prediction is the last feature of the scale model.
    let prediction_feature = scale_model.as_ref().map_or(0, |model| model.features.len() - 1);
    if let Some(tree) = strata::equalise_coverage(shape, &mut rows, prediction_feature) {
        scale_model.get_or_insert_with(|| scale::build_model(0.0, Vec::new(), &[])).trees.push(tree);
    }
    Ok(Some(Calibration { scale_model: scale_model.map(Box::new), ..error_quantiles(shape, &rows, error_factor) }))
}

/// Returns the rows of `sample` in a random order that depends only on their values, and so not on the sharding.
///
/// `row_scales` has the scale model's out-of-fold prediction for each row, if there is a scale model.
fn shuffled_rows(
    dataset: &BinnedDataset,
    sample: &ValidationSample,
    shape: &IntervalShape,
    row_scales: Option<&[f64]>,
) -> Vec<CalibrationRow> {
    let weights = sample.weight.as_ref().zip(dataset.max_weight);
    let to_row = |row: usize| CalibrationRow {
        target: sample.target[row],
        predictions: sample.predictions[row],
        weight: weights.map_or(1.0, |(weights, max_weight)| weights[row] / max_weight),
        scale: row_scales.map_or(1.0, |scales| scales[row]) * shape.margin_factor(sample.predictions[row][0]),
    };
    let mut rows: Vec<CalibrationRow> = (0..sample.target.len()).map(to_row).collect();
    rows.sort_by_cached_key(|&CalibrationRow { target, predictions: [lowest, highest], weight, scale }| {
        [target, lowest, highest, weight, scale].iter().fold(0, |hash, value| math::mix(hash ^ value.to_bits()))
    });
    rows
}

/// Returns a symmetric shape whose bounds stay in the loss's domain and, if all targets have one sign, keep that sign.
fn initial_shape(fit: &Fit, dataset: &BinnedDataset) -> IntervalShape {
    let (mut shape, targets) = (IntervalShape::symmetric(&fit.loss_stats.objective), dataset.value_summary.target);
    // An end that `init_model` left open stays open, since that model saw targets beyond zero.
    let inherited = dataset.job.init_model.and_then(|init_model| init_model.data.calibration.as_ref()?.shape);
    let was_open = |end: usize| inherited.is_some_and(|inherited| inherited.range[end].is_infinite());
    if fit.loss_stats.objective == ObjectiveKind::Gamma {
        // Zero is outside the gamma loss's domain. With an offset, a prediction can be arbitrarily small.
        let min_bound = if dataset.job.config.has_offset() { 0.0 } else { targets.min / 2.0 };
        shape.range[LOWER] = min_bound.max(f64::MIN_POSITIVE);
    } else if targets.min >= 0.0 && !was_open(LOWER) {
        shape.range[LOWER] = 0.0;
    } else if targets.min < 0.0 && targets.max <= 0.0 && !was_open(UPPER) {
        shape.range[UPPER] = 0.0;
    }
    shape
}

/// Estimates the size of the refitted model's errors, as a fraction of the errors that were measured on its trials.
///
/// The refit has more rows and a lower learning rate. Neither helps against noise, but both help if the training rows
/// are fitted far better than new rows. On real tables, errors shrink by about the held-out fraction times the square
/// of that gap.
fn refit_error_factor(fit: &Fit) -> f64 {
    let objective = &fit.loss_stats.objective;
    let is_squared_loss = *objective == ObjectiveKind::SquaredError || objective.has_log_link();
    // With a `metric`, the validation result is not a loss, and cannot be compared with the training loss.
    let has_comparable_losses = is_squared_loss && fit.report.params.metric.is_none();
    match (fit.ensemble.train_loss, fit.report.validation_loss) {
        (Some(train_loss), Some(validation_loss)) if has_comparable_losses && train_loss < validation_loss => {
            let gap = 1.0 - (train_loss / validation_loss).max(0.0).sqrt();
            1.0 - fit.report.held_out_fraction.min(MAX_HELD_OUT_FRACTION) * gap.powi(2)
        }
        _ => 1.0,
    }
}

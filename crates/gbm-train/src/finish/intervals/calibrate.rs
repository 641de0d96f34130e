//! The steps of calibration, from a fit's sample of validation rows to the `Calibration` that the model stores.

use gbm_base::Result;
use gbm_base::numeric::math;
use gbm_model::model::{Calibration, IntervalShape, ObjectiveKind};
use gbm_shard::requests::validation_sample::ValidationSample;

use super::conformal::{CalibrationRow, error_quantiles};
use super::growth::{self, Growth};
use super::{asymmetry, large_exposures, scale, strata};
use crate::context::FitRows;
use crate::finish::fit_result::Fit;
use crate::input::BinnedDataset;

/// The indices of the two ends in `IntervalShape::range`.
const LOWER: usize = 0;
const UPPER: usize = 1;
/// The rule in [`error_factor`] was fitted to trials that held out this fraction, and is not extrapolated.
const MAX_HELD_OUT_FRACTION: f64 = 0.2;
const ROUNDS_OF_A_LONG_TRIAL: f64 = 100.0;
/// A trial counts as at most this many times that long.
const MAX_LENGTH_OF_TRIAL: f64 = 1.25;

/// Takes the sample of validation rows out of `fit`, and calibrates on it. Returns `None` if there is no sample.
pub(crate) fn calibrate_intervals(fit: &mut Fit, fit_rows: FitRows) -> Result<Option<Calibration>> {
    let (dataset, objective) = (fit_rows.dataset, &fit_rows.loss_stats.objective);
    let Some(mut sample) = fit.report.validation_sample.take() else { return Ok(None) };
    let mut shape = initial_shape(objective, dataset);
    let error_factor = error_factor(fit, objective);
    // The distance between a model's quantiles follows the row already, so such a model needs no scale.
    if dataset.task.outputs != 1 {
        return Ok(Some(error_quantiles(shape, &shuffled_rows(dataset, &sample, &shape, None), error_factor)));
    }

    if shape.range[LOWER] >= 0.0
        && let Some(Growth { power, floor }) = growth::fit(objective, &sample)
    {
        (shape.power, shape.floor) = (power, floor);
    }
    // The times and ids of the validation rows will not come again, so they must not set the scale.
    let dating_features =
        dataset.time.iter().filter(|_| fit.plan.holdout.is_later()).flat_map(|time| &time.dating_features);
    let ignored_features: Vec<usize> = dating_features.copied().chain(fit.plan.ignored_id).collect();
    let (mut scale_model, row_scales) = scale::fit(dataset, &mut sample, &shape, &ignored_features)?.unzip();
    let mut rows = shuffled_rows(dataset, &sample, &shape, row_scales.as_deref());
    // The trials did not carry a drift, so their errors lean to one side, and the model's will not.
    let shape = if fit.report.drift.is_some() { shape } else { asymmetry::narrowest_shape(shape, &rows) };

    // The prediction is the last feature of the scale model.
    let prediction_feature = scale_model.as_ref().map_or(0, |model| model.features.len() - 1);
    let mut trees = Vec::from_iter(strata::equalise_coverage(shape, &mut rows, prediction_feature));
    if objective.has_log_link() && dataset.job.config.has_offset() && shape.power < 1.0 {
        let losses =
            fit.report.validation_loss.zip(fit.ensemble.train_loss).filter(|_| fit.report.params.metric.is_none());
        let overfit = losses.map_or(0.0, |(validation_loss, train_loss)| validation_loss - train_loss);
        trees.extend(large_exposures::widen(shape, &rows, overfit, prediction_feature));
    }
    for tree in trees {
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
fn initial_shape(objective: &ObjectiveKind, dataset: &BinnedDataset) -> IntervalShape {
    let (mut shape, targets) = (IntervalShape::symmetric(objective), dataset.value_summary.target);
    // An end that `init_model` left open stays open, since that model saw targets beyond zero.
    let inherited = dataset.job.init_model.and_then(|init_model| init_model.data.calibration.as_ref()?.shape);
    let was_open = |end: usize| inherited.is_some_and(|inherited| inherited.range[end].is_infinite());
    if *objective == ObjectiveKind::Gamma {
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

/// Estimates the size of the final model's errors, as a multiple of the errors that were measured on its trials.
///
/// The measured errors are too small by as much as the validation loss was flattered.
///
/// But the refit has more rows and a lower learning rate. Neither helps against noise, but both help if the training
/// rows are fitted far better than new rows. On real tables, errors shrink by about the held-out fraction times that
/// gap, if the trials were long, and times its square if they were short.
fn error_factor(fit: &Fit, objective: &ObjectiveKind) -> f64 {
    let report = &fit.report;
    // With a `metric`, the validation result is not a loss.
    let losses = report.measured_loss.zip(report.validation_loss).filter(|_| report.params.metric.is_none());
    let Some((measured_loss, validation_loss)) = losses.filter(|&(loss, _)| loss > 0.0) else { return 1.0 };
    let flattery = (validation_loss / measured_loss).max(1.0);
    if *objective != ObjectiveKind::SquaredError && !objective.has_log_link() {
        return flattery;
    }
    let gap =
        fit.ensemble.train_loss.map_or(0.0, |train_loss| 1.0 - (train_loss / measured_loss).clamp(0.0, 1.0).sqrt());
    let length = (report.history.len() as f64 / ROUNDS_OF_A_LONG_TRIAL).min(MAX_LENGTH_OF_TRIAL);
    flattery.sqrt() * (1.0 - report.held_out_fraction.min(MAX_HELD_OUT_FRACTION) * gap * gap.max(length))
}

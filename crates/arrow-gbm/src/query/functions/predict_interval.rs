//! `predict_interval`: split conformal prediction intervals, from the model's errors on its validation set.

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;
use gbm_base::data::{ColumnReader, Rows};
use gbm_base::{Column, Result, ensure};
use gbm_model::model::{IntervalShape, inverse_log_link};
use gbm_model::options::declared::{COVERAGE, INTERVAL, SCORE_EXPOSURE, SCORE_OFFSET, UNSEEN};
use gbm_model::predict::{ScaleModel, ScoringInputs, raw_scores, score_rows, scores_to_predictions};

use crate::query::batch::Batch;
use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::results::{nulls_at_nan, numbers, struct_type, structs};

/// The default of the option `coverage`.
pub(crate) const DEFAULT_COVERAGE: f64 = 0.9;

pub(crate) const PREDICT_INTERVAL: Function = Function {
    name: "predict_interval",
    description: "A range for each row that holds the target as often as the option coverage says, \
                  if the rows are like the model's holdout.",
    parameters: &[Model, Features],
    options: &[INTERVAL, &[SCORE_OFFSET, SCORE_EXPOSURE, UNSEEN]],
    result_type: || struct_type(&[("lower", DataType::Float64), ("upper", DataType::Float64)]),
    check_text: None,
    body: Body::Scalar(predict_interval),
};

fn predict_interval(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let coverage = batch.options.number(COVERAGE).unwrap_or(DEFAULT_COVERAGE);
    if data.is_inferred_classifier {
        return to_array(batch.predictions()?.chunks(2).map(|row| binary_target_bounds(row[1], coverage)));
    }
    ensure!(
        data.objective.predicts_the_target(),
        Model,
        "predict_interval needs a regression model, and this model's objective is {}.",
        data.objective.name()
    );
    ensure!(
        data.calibration.is_some(),
        Model,
        "the model has no holdout to size an interval by. \
         Train it with the option 'validation_fraction', or mark rows with the option 'validation'."
    );
    let inputs = batch.inputs()?;
    let predictions = scores_to_predictions(data, &raw_scores(&inputs, batch.options, &batch.rows)?);
    let regions = inputs.find_regions(&batch.rows);
    let mut bounds = vec![(f64::NAN, f64::NAN); regions.len()];
    for (region, (calibration, scale_model)) in data.calibrations().zip(&batch.model.scale_models).enumerate() {
        if !regions.contains(&region) {
            continue;
        }
        let margin = calibration.margin(coverage);
        let shape = calibration.shape.unwrap_or(IntervalShape::symmetric(&data.objective));
        let scales = margin_scales(&inputs, scale_model.as_ref(), &predictions, &batch.rows)?;
        let rows = predictions.chunks(data.predictions_per_row()).zip(scales).enumerate();
        for (index, (row, scale)) in rows.filter(|&(index, _)| regions[index] == region) {
            bounds[index] = match row {
                // A prediction of 0 under a log link means an exposure of 0, so the target must be 0 too.
                [0.0] if data.objective.has_log_link() => (0.0, 0.0),
                _ => shape.bounds([row[0], row[row.len() - 1]], margin * scale * shape.margin_factor(row[0])).into(),
            };
        }
    }
    to_array(bounds.into_iter())
}

/// Returns the bounds for a target of 0 or 1. They are the narrowest that contain the predicted `probability` of a 1,
/// and contain the target with a probability of at least `coverage`.
fn binary_target_bounds(probability: f64, coverage: f64) -> (f64, f64) {
    if probability.is_nan() {
        (f64::NAN, f64::NAN)
    } else if probability.max(1.0 - probability) < coverage {
        (0.0, 1.0)
    } else if probability < 0.5 {
        (0.0, probability)
    } else {
        (probability, 1.0)
    }
}

/// Builds the result from each row's lower and upper bound. A row is NULL if its bounds are NaN.
fn to_array(bounds: impl Iterator<Item = (f64, f64)>) -> Result<ArrayRef> {
    let (lower, upper): (Vec<f64>, Vec<f64>) = bounds.unzip();
    let nulls = nulls_at_nan(lower.iter().copied());
    structs(vec![("lower", numbers(lower)), ("upper", numbers(upper))], nulls)
}

/// Returns the factor on each row's margin, which a second model predicts from the features and the prediction. It is 1
/// if the model has no such second model.
fn margin_scales(
    inputs: &ScoringInputs,
    scale_model: Option<&ScaleModel>,
    predictions: &[f64],
    rows: &Rows,
) -> Result<Vec<f64>> {
    let Some(scale) = scale_model else { return Ok(vec![1.0; rows.len()]) };
    let predictions = Column::new("prediction", std::sync::Arc::new(Float64Array::from(predictions.to_vec())));
    let reader = ColumnReader::new(&predictions, "prediction")?.with_row_subset(rows);
    Ok(score_rows(&inputs.for_scale_model(scale, &reader), rows, scale.model.data.n_layers())
        .into_iter()
        .map(inverse_log_link)
        .collect())
}

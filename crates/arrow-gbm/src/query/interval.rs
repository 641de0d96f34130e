//! `predict_interval`: split conformal intervals from the errors that training kept from its holdout.

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;
use gbm_base::data::{Rows, Source};
use gbm_base::{Column, Result, ensure, error};
use gbm_model::model::{IntervalShape, mean_of};
use gbm_model::options::declared::{COVERAGE, INTERVAL, SCORE_EXPOSURE, SCORE_OFFSET, UNSEEN};
use gbm_model::predict::{Inputs, predictions, raw_scores, scores};

use super::Parameter::{Features, Model};
use super::results::{nulls_at_nan, numbers, struct_type, structs};
use super::scalar::Batch;
use super::{Body, Function};

pub(super) const PREDICT_INTERVAL: Function = Function {
    name: "predict_interval",
    description: "A range for each row that holds the target as often as the option coverage says, \
                  if the rows are like the model's holdout.",
    parameters: &[Model, Features],
    options: &[INTERVAL, &[SCORE_OFFSET, SCORE_EXPOSURE, UNSEEN]],
    result_type: || struct_type(&[("lower", DataType::Float64), ("upper", DataType::Float64)]),
    check_text: None,
    body: Body::Scalar(interval),
};

fn interval(batch: &Batch) -> Result<ArrayRef> {
    let (data, coverage) = (&batch.model.data, batch.settings.number(COVERAGE).unwrap_or(0.9));
    if data.is_inferred_classifier {
        let probabilities = predictions(data, &raw_scores(&batch.inputs()?, batch.settings, &batch.rows)?);
        return intervals(probabilities.chunks(2).map(|row| bounds_of_zero_or_one(row[1], coverage)));
    }
    ensure!(
        data.objective.predicts_the_target(),
        Model,
        "predict_interval needs a regression model, and this model's objective is {}.",
        data.objective.name()
    );
    let calibration = data.calibration.as_ref().ok_or_else(|| {
        error!(
            Model,
            "the model has no holdout to size an interval by. \
             Train it with the option 'validation_fraction', or mark rows with the option 'validation'."
        )
    })?;
    let margin = calibration.margin(coverage);
    let (shape, inputs) = (calibration.shape.unwrap_or(IntervalShape::even(&data.objective)), batch.inputs()?);
    let predictions = predictions(data, &raw_scores(&inputs, batch.settings, &batch.rows)?);
    let bounds = |(row, scale): (&[f64], f64)| match row {
        // With no exposure, nothing can happen.
        [0.0] if data.objective.has_log_link() => (0.0, 0.0),
        _ => shape.bounds([row[0], row[row.len() - 1]], margin * scale * shape.growth(row[0])).into(),
    };
    let scales = scales(&inputs, &predictions, &batch.rows)?;
    intervals(predictions.chunks(data.width()).zip(scales).map(bounds))
}

/// The narrowest bounds that hold the `probability` of a 1, and the target itself as often as `coverage` says.
fn bounds_of_zero_or_one(probability: f64, coverage: f64) -> (f64, f64) {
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

/// The function's result, which is NULL where the bounds are NaN.
fn intervals(bounds: impl Iterator<Item = (f64, f64)>) -> Result<ArrayRef> {
    let (lower, upper): (Vec<f64>, Vec<f64>) = bounds.unzip();
    let nulls = nulls_at_nan(lower.iter().copied());
    structs(vec![("lower", numbers(lower)), ("upper", numbers(upper))], nulls)
}

/// The factor on each row's margin.
fn scales(inputs: &Inputs, predictions: &[f64], rows: &Rows) -> Result<Vec<f64>> {
    let Some(scale) = &inputs.model.scale else { return Ok(vec![1.0; rows.len()]) };
    let predictions = Column::new("prediction", std::sync::Arc::new(Float64Array::from(predictions.to_vec())));
    let source = Source::new(&predictions, "prediction")?.only_on(rows);
    Ok(scores(&inputs.of_scale(scale, &source), rows, scale.data.layers()).into_iter().map(mean_of).collect())
}

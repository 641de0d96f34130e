//! `predict_interval`: split conformal intervals from the errors that training kept from its holdout.

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::Parameter::{Features, Model};
use super::results::{nulls_at_nan, numbers, struct_type, structs};
use super::scalar::Batch;
use super::{Body, Function};
use crate::Result;
use crate::error::{ensure, error};
use crate::model::Calibration;
use crate::options::declared::{COVERAGE, INTERVAL, SCORE_OFFSET};
use crate::predict::{predictions, raw_scores};

pub(super) const PREDICT_INTERVAL: Function = Function {
    name: "predict_interval",
    description: "A range for each row that holds the target as often as the option coverage says, \
                  if the rows are like the model's holdout.",
    parameters: &[Model, Features],
    options: &[INTERVAL, &[SCORE_OFFSET]],
    result_type: || struct_type(&[("lower", DataType::Float64), ("upper", DataType::Float64)]),
    check_text: None,
    body: Body::Scalar(interval),
};

fn interval(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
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
    let margin = margin(calibration, batch.settings.number(COVERAGE).unwrap_or(0.9));
    let predictions = predictions(data, &raw_scores(&batch.inputs()?, batch.settings, &batch.rows)?);
    let bounds = |row: &[f64]| {
        let (low, high) = (row[0], row[row.len() - 1]);
        // A negative margin narrows quantiles that were too wide, down to the point between them.
        let margin = margin.max((low - high) / 2.0);
        let lower = if data.objective.has_log_link() && low < margin { 0.0 } else { low - margin };
        (lower, if high + margin < lower { lower } else { high + margin })
    };
    let (lower, upper): (Vec<f64>, Vec<f64>) = predictions.chunks(data.width()).map(bounds).unzip();
    let nulls = nulls_at_nan(lower.iter().copied());
    structs(vec![("lower", numbers(lower)), ("upper", numbers(upper))], nulls)
}

/// The error of rank `(rows + 1) * coverage`, or the next one kept. It is infinite for a holdout too small to have one.
fn margin(calibration: &Calibration, coverage: f64) -> f64 {
    let (rows, kept) = (u128::from(calibration.rows), calibration.errors.len() as u128);
    let rank = (((rows + 1) as f64 * coverage - 1e-9).ceil() as u128).max(1);
    calibration.errors.get(((rank - 1) * kept / rows) as usize).copied().unwrap_or(f64::INFINITY)
}

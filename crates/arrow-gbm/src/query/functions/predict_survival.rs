//! `predict_survival`: each row's survival probability at a given time, under a Cox model.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::data::ColumnReader;
use gbm_base::{Result, error};
use gbm_model::options::declared::{AT, SCORE_OFFSET, SURVIVING, UNSEEN};

use crate::query::batch::Batch;
use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::results::numbers;

pub(crate) const PREDICT_SURVIVAL: Function = Function {
    name: "predict_survival",
    description: "A Cox model's probability that each row has had no event by the time in the option at.",
    parameters: &[Model, Features],
    options: &[SURVIVING, &[SCORE_OFFSET, UNSEEN]],
    result_type: || DataType::Float64,
    check_text: None,
    body: Body::Scalar(predict_survival),
};

fn predict_survival(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let baseline = data.baseline_hazard.as_ref().ok_or_else(|| {
        let name = data.objective.name();
        error!(Model, "predict_survival needs a model with the objective 'cox', and this model's is {name}.")
    })?;
    let at =
        batch.options.column(AT).ok_or_else(|| error!(Option, "the option 'at' must give the time to survive to."))?;
    let times = ColumnReader::numeric(at, "at")?.numbers(&batch.rows);
    let hazard_ratios = batch.predictions()?;
    Ok(numbers(times.into_iter().zip(hazard_ratios).map(|(time, ratio)| baseline.survival(time, ratio)).collect()))
}

//! `predict`: one number for each row.

use arrow_schema::DataType;
use gbm_model::options::declared::{LINK, OUTPUT, SCORING};
use gbm_model::predict::predict_values;

use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::results::numbers;

pub(crate) const PREDICT: Function = Function {
    name: "predict",
    description: "The model's prediction for each row: the value, or the probability of one label.",
    parameters: &[Model, Features],
    options: &[OUTPUT, LINK, SCORING],
    result_type: || DataType::Float64,
    check_text: None,
    body: Body::Scalar(|batch| predict_values(&batch.inputs()?, batch.options, &batch.rows).map(numbers)),
};

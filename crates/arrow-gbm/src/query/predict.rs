//! `predict`, `classify` and `predict_proba`.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::{Result, ensure};
use gbm_model::model::{ModelData, ObjectiveKind};
use gbm_model::options::declared::{LINK, OUTPUT, SCORING};
use gbm_model::predict::{predict_values, predictions, raw_scores};

use super::Parameter::{Features, Model};
use super::results::{list_type, lists, names_at, nulls_at_nan, numbers, repeated_names, struct_type, structs};
use super::scalar::Batch;
use super::{Body, Function};

pub(crate) const PREDICT: Function = Function {
    name: "predict",
    description: "The model's prediction for each row: the value, or the probability of one label.",
    parameters: &[Model, Features],
    options: &[OUTPUT, LINK, SCORING],
    result_type: || DataType::Float64,
    check_text: None,
    body: Body::Scalar(|batch| predict_values(&batch.inputs()?, batch.settings, &batch.rows).map(numbers)),
};

pub(super) const CLASSIFY: Function = Function {
    name: "classify",
    description: "The likeliest label for each row, as text.",
    parameters: &[Model, Features],
    options: &[SCORING],
    result_type: || DataType::Utf8View,
    check_text: None,
    body: Body::Scalar(classify),
};

pub(super) const PREDICT_PROBA: Function = Function {
    name: "predict_proba",
    description: "The probability of every label for each row.",
    parameters: &[Model, Features],
    options: &[SCORING],
    result_type: || list_type(struct_type(&[("label", DataType::Utf8View), ("probability", DataType::Float64)])),
    check_text: None,
    body: Body::Scalar(predict_proba),
};

/// For each row, the probability of each label.
fn probabilities<'a>(batch: &Batch<'a>, function: &str) -> Result<(&'a ModelData, Vec<f64>)> {
    let data = &batch.model.data;
    ensure!(
        data.objective.is_classifier(),
        Model,
        "{function} needs a classifier, and this model's objective is {}. \
         Use predict, or train with the objective 'log_loss'.",
        data.objective.name()
    );
    Ok((data, predictions(data, &raw_scores(&batch.inputs()?, batch.settings, &batch.rows)?)))
}

fn classify(batch: &Batch) -> Result<ArrayRef> {
    let (data, probabilities) = probabilities(batch, "classify")?;
    let likeliest = |row: &[f64]| {
        let first_best = (0..row.len()).fold(0, |best, place| if row[place] > row[best] { place } else { best });
        (!row[0].is_nan()).then_some(first_best as u32)
    };
    names_at(&data.labels, &probabilities.chunks(data.width()).map(likeliest).collect())
}

fn predict_proba(batch: &Batch) -> Result<ArrayRef> {
    let (data, probabilities) = probabilities(batch, "predict_proba")?;
    ensure!(
        data.objective != ObjectiveKind::Hinge,
        Model,
        "a hinge model has no probabilities. Use classify, or train with the objective 'log_loss'."
    );
    let width = data.width();
    let nulls = nulls_at_nan(probabilities.iter().copied().step_by(width));

    let fields =
        vec![("label", repeated_names(&data.labels, batch.rows.len())), ("probability", numbers(probabilities))];
    lists(structs(fields, None)?, std::iter::repeat_n(width, batch.rows.len()), nulls)
}

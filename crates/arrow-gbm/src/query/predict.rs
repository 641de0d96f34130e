//! `predict`, `classify` and `predict_proba`.

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::Parameter::{Features, Model};
use super::results::{list_type, lists, names_at, nulls_at_nan, numbers, repeated_names, struct_type, structs};
use super::scalar::Batch;
use super::{Body, Function};
use crate::Result;
use crate::data::Rows;
use crate::error::ensure;
use crate::model::{ModelData, ObjectiveKind, mean_of};
use crate::numeric::crowd;
use crate::numeric::math::sigmoid;
use crate::numeric::simd::dispatch;
use crate::options::Settings;
use crate::options::declared::{LINK, OUTPUT, RAW, SCORING};
use crate::predict::{Inputs, chosen_output, predictions, raw_scores};

pub(super) const PREDICT: Function = Function {
    name: "predict",
    description: "The model's prediction for each row: the value, or the probability of one label.",
    parameters: &[Model, Features],
    options: &[OUTPUT, LINK, SCORING],
    result_type: || DataType::Float64,
    check_text: None,
    body: Body::Scalar(|batch| values(&batch.inputs()?, batch.settings, &batch.rows).map(numbers)),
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

/// The prediction for each of `rows`: NaN where its offset is NULL.
pub(super) fn values(inputs: &Inputs, settings: &Settings, rows: &Rows) -> Result<Vec<f64>> {
    let data = &inputs.model.data;
    let (place, raw) = (chosen_output(data, settings)?, settings.flag(RAW) == Some(true));
    let mut scores = raw_scores(inputs, settings, rows)?;
    let is_binary = data.width() > data.outputs();
    let sign = if is_binary && place == 0 { -1.0 } else { 1.0 };
    match &data.objective {
        _ if raw && data.outputs() == 1 => map(&mut scores, move |score| sign * score),
        ObjectiveKind::LogLoss if raw => scores = scores.chunks(data.outputs()).map(|row| row[place]).collect(),
        ObjectiveKind::LogLoss if is_binary => map(
            &mut scores,
            #[inline(always)]
            move |score| sigmoid(sign * score),
        ),
        objective if objective.is_exponential() => map(&mut scores, mean_of),
        objective if objective.has_logit_link() => map(&mut scores, sigmoid),
        objective if objective.is_classifier() || data.outputs() > 1 => {
            scores = predictions(data, &scores).chunks(data.width()).map(|row| row[place]).collect();
        }
        _ => {}
    }
    Ok(scores)
}

/// Applies a link with vector instructions, and with threads where there are many scores.
fn map(scores: &mut [f64], link: impl Fn(f64) -> f64 + Copy + Sync) {
    const TASK: usize = 1 << 15;
    let apply = |scores: &mut [f64]| {
        dispatch(
            #[inline(always)]
            |_| {
                // With its own copy of the link, the compiler knows that no store changes what that holds.
                apply_each(scores, link);
            },
        );
    };
    crowd::share(scores.len(), scores.chunks_mut(TASK), apply);
}

#[inline(always)]
fn apply_each(scores: &mut [f64], link: impl Fn(f64) -> f64) {
    for score in scores {
        *score = link(*score);
    }
}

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

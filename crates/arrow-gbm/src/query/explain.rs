//! `explain` and `reasons`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, StringViewArray, UInt32Array};
use arrow_schema::DataType::{Float64, Utf8View};
use gbm_base::Result;
use gbm_base::data::Rows;
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::tasks;
use gbm_model::explain::Explainer;
use gbm_model::model::{ObjectiveKind, Prefix};
use gbm_model::options::declared::{DIRECTION, FIRST_ROUNDS, OUTPUT, REASONING, SCORING, TOP, UNSEEN};
use gbm_model::predict::{Inputs, chosen_output, offsets, prefix, scores};

use super::Parameter::{Features, Model};
use super::reason_values::{CountedTerms, reason_text};
use super::results::{list_type, lists, names_at, nulls_at_nan, numbers, struct_type, structs};
use super::scalar::Batch;
use super::{Body, Function};

pub(super) const EXPLAIN: Function = Function {
    name: "explain",
    description: "Each feature's exact SHAP value on each row. With the baseline they add up to the raw score.",
    parameters: &[Model, Features],
    options: &[OUTPUT, SCORING],
    result_type: || {
        let contribution = struct_type(&[("feature", Utf8View), ("contribution", Float64)]);
        struct_type(&[("baseline", Float64), ("contributions", list_type(contribution))])
    },
    check_text: None,
    body: Body::Scalar(explain),
};

pub(super) const REASONS: Function = Function {
    name: "reasons",
    description: "The features that moved each row's raw score the most, with their values, the strongest first.",
    parameters: &[Model, Features],
    options: &[REASONING, OUTPUT, &[FIRST_ROUNDS, UNSEEN]],
    result_type: || list_type(struct_type(&[("feature", Utf8View), ("value", Utf8View), ("contribution", Float64)])),
    check_text: None,
    body: Body::Scalar(reasons),
};

fn explain(batch: &Batch) -> Result<ArrayRef> {
    let (data, rows) = (&batch.model.data, batch.rows.len());
    let offsets = offsets(data, batch.settings, &batch.rows)?;
    let Explained { mut baselines, contributions, sign } =
        Explained::new(batch, &batch.inputs()?, chosen_output(data, batch.settings)?)?;
    baselines.iter_mut().zip(offsets.unwrap_or_default()).for_each(|(baseline, offset)| *baseline += sign * offset);
    let features = data.features.len();
    let places = UInt32Array::from((0..features as u32).collect::<Vec<_>>().repeat(rows));
    let names = names_at(data.features.iter().map(|feature| &feature.name), &places)?;
    let items = structs(vec![("feature", names), ("contribution", Arc::new(Float64Array::from(contributions)))], None)?;
    let nulls = nulls_at_nan(baselines.iter().copied());
    let contributions = lists(items, std::iter::repeat_n(features, rows), nulls.clone())?;
    structs(vec![("baseline", numbers(baselines)), ("contributions", contributions)], nulls)
}

fn reasons(batch: &Batch) -> Result<ArrayRef> {
    let (data, inputs) = (&batch.model.data, batch.inputs()?);
    let top = batch.settings.count(TOP).unwrap_or(3);
    let strength: fn(f64) -> f64 = match batch.settings.text(DIRECTION) {
        Some("up") => |contribution| contribution,
        Some("down") => |contribution| -contribution,
        _ => f64::abs,
    };
    let (all, features) =
        (Explained::new(batch, &inputs, chosen_output(data, batch.settings)?)?.contributions, data.features.len());
    let (mut places, mut values, mut contributions, mut lengths) = (vec![], vec![], vec![], vec![]);
    let (mut ranked, terms) = (Vec::new(), CountedTerms::new(batch, &inputs)?);
    for index in 0..batch.rows.len() {
        let own = &all[index * features..][..features];
        ranked.clear();
        ranked.extend((0..features).filter(|&feature| strength(own[feature]) > 0.0));
        ranked.sort_by(|&a, &b| strength(own[b]).total_cmp(&strength(own[a])));
        ranked.truncate(top);
        lengths.push(ranked.len());
        for &feature in &ranked {
            places.push(feature as u32);
            values.push(match data.features[feature].is_bag() {
                true => terms.text(data, feature, index),
                false => reason_text(&inputs, feature, batch.rows.get(index)),
            });
            contributions.push(own[feature]);
        }
    }
    let fields: Vec<(_, ArrayRef)> = vec![
        ("feature", names_at(data.features.iter().map(|feature| &feature.name), &places.into())?),
        ("value", Arc::new(StringViewArray::from(values))),
        ("contribution", numbers(contributions)),
    ];
    lists(structs(fields, None)?, lengths, None)
}

/// The explanation of the raw score that `predict` gives with the same options, but for the offset.
pub(super) struct Explained {
    baselines: Vec<f64>,
    /// Row after row, one for each feature.
    pub contributions: Vec<f64>,
    /// -1 for the first label of two, whose score is the negative of the model's.
    sign: f64,
}

impl Explained {
    /// Of the prediction at `place` among a row's.
    pub fn new(batch: &Batch, inputs: &Inputs, place: usize) -> Result<Self> {
        let (data, rows) = (&batch.model.data, &batch.rows);
        if data.outputs() > 1 && matches!(data.objective, ObjectiveKind::Quantile { .. }) {
            return Self::of_rank(batch, inputs, place);
        }
        let is_binary = data.width() > data.outputs();
        let (baseline, mut contributions) = of_output(batch, inputs, if is_binary { 0 } else { place }, rows)?;
        let sign = if is_binary && place == 0 { -1.0 } else { 1.0 };
        if sign < 0.0 {
            contributions.iter_mut().for_each(|contribution| *contribution = 0.0 - *contribution);
        }
        Ok(Self { baselines: vec![sign * baseline; rows.len()], contributions, sign })
    }

    /// A row's quantiles are its scores in order, so where they cross, another output is the one to explain.
    fn of_rank(batch: &Batch, inputs: &Inputs, rank: usize) -> Result<Self> {
        let (data, rows) = (&batch.model.data, &batch.rows);
        let features = data.features.len();
        let mut by_output = vec![Vec::new(); data.outputs()];
        for (index, scores) in
            scores(inputs, rows, prefix(data, batch.settings).layers).chunks(data.outputs()).enumerate()
        {
            let mut outputs: Vec<_> = (0..scores.len()).collect();
            outputs.sort_by(|&a, &b| scores[a].total_cmp(&scores[b]));
            by_output[outputs[rank]].push(index);
        }
        let (mut baselines, mut contributions) = (vec![0.0; rows.len()], vec![0.0; rows.len() * features]);
        for (output, indices) in by_output.iter().enumerate().filter(|(_, indices)| !indices.is_empty()) {
            let picked: Vec<_> = indices.iter().map(|&index| rows.get(index) as u32).collect();
            let (baseline, own) = of_output(batch, inputs, output, &Rows::Picked(&picked))?;
            for (place, &index) in indices.iter().enumerate() {
                baselines[index] = baseline;
                contributions[index * features..][..features].copy_from_slice(&own[place * features..][..features]);
            }
        }
        Ok(Self { baselines, contributions, sign: 1.0 })
    }
}

/// One output's baseline, and its contributions on `rows`.
fn of_output(batch: &Batch, inputs: &Inputs, output: usize, rows: &Rows) -> Result<(f64, Vec<f64>)> {
    let data = &batch.model.data;
    let Prefix { layers, scale } = prefix(data, batch.settings);
    let explainer = Explainer::new(data, output, layers)?;
    let mut contributions = vec![0.0; rows.len() * data.features.len()];
    let blocks = contributions.chunks_mut(Explainer::BLOCK * data.features.len().max(1));
    let done = tasks::map(blocks.enumerate(), usize::MAX, |(index, out)| {
        let rows = rows.block(index, Explainer::BLOCK);
        check_cancelled(batch.monitor).map(|()| explainer.explain(inputs.reader(&rows), out))
    });
    done.into_iter().collect::<Result<()>>()?;
    if scale == 1.0 {
        return Ok((explainer.baseline, contributions));
    }
    contributions.iter_mut().for_each(|contribution| *contribution *= scale);
    Ok((data.base[output] + scale * (explainer.baseline - data.base[output]), contributions))
}

//! `explain`: the SHAP value of every feature on each row.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, UInt32Array};
use arrow_schema::DataType::{Float64, Utf8View};
use gbm_base::Result;
use gbm_base::data::Rows;
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::tasks;
use gbm_model::explain::Explainer;
use gbm_model::model::{ObjectiveKind, TreePrefix};
use gbm_model::options::declared::{OUTPUT, SCORING};
use gbm_model::predict::{
    ScoringInputs, add_blend_contributions, chosen_output, chosen_prefix, read_offsets, score_rows,
};

use crate::query::batch::Batch;
use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::results::{list_type, lists, names_at, nulls_at_nan, numbers, struct_type, structs};

pub(crate) const EXPLAIN: Function = Function {
    name: "explain",
    description: "Each feature's SHAP value on each row. With the baseline they add up to the raw score.",
    parameters: &[Model, Features],
    options: &[OUTPUT, SCORING],
    result_type: || {
        let contribution = struct_type(&[("feature", Utf8View), ("contribution", Float64)]);
        struct_type(&[("baseline", Float64), ("contributions", list_type(contribution))])
    },
    check_text: None,
    body: Body::Scalar(explain),
};

fn explain(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let (n_rows, n_features) = (batch.rows.len(), data.features.len());
    let offsets = read_offsets(data, batch.options, &batch.rows)?;
    let ShapValues { mut baselines, contributions, sign } =
        ShapValues::compute(batch, &batch.inputs()?, chosen_output(data, batch.options)?)?;
    baselines.iter_mut().zip(offsets.unwrap_or_default()).for_each(|(baseline, offset)| *baseline += sign * offset);
    let feature_indices = UInt32Array::from((0..n_features as u32).collect::<Vec<_>>().repeat(n_rows));
    let names = names_at(data.features.iter().map(|feature| &feature.name), &feature_indices)?;
    let items = structs(vec![("feature", names), ("contribution", Arc::new(Float64Array::from(contributions)))], None)?;
    let nulls = nulls_at_nan(baselines.iter().copied());
    let contributions = lists(items, std::iter::repeat_n(n_features, n_rows), nulls.clone())?;
    structs(vec![("baseline", numbers(baselines)), ("contributions", contributions)], nulls)
}

/// The SHAP values of a batch. A row's baseline and contributions add up to its raw score, without its offset.
pub(super) struct ShapValues {
    /// The baseline of each row.
    baselines: Vec<f64>,
    /// The contributions in row-major order: for each row, one for each feature.
    pub contributions: Vec<f64>,
    /// -1 for the first label of a binary classifier, whose raw score is the negative of the model's. Otherwise 1.
    sign: f64,
}

impl ShapValues {
    /// Explains one of each row's predictions. `prediction_index` is the index of its label or quantile.
    pub fn compute(batch: &Batch, inputs: &ScoringInputs, prediction_index: usize) -> Result<Self> {
        let (data, rows) = (&batch.model.data, &batch.rows);
        if data.n_outputs() > 1 && matches!(data.objective, ObjectiveKind::Quantile { .. }) {
            return Self::compute_for_quantile(batch, inputs, prediction_index);
        }
        let is_binary = data.predictions_per_row() > data.n_outputs();
        let output = if is_binary { 0 } else { prediction_index };
        let (mut baselines, mut contributions) = explain_output(batch, inputs, output, rows)?;
        let sign = if is_binary && prediction_index == 0 { -1.0 } else { 1.0 };
        if sign < 0.0 {
            // Subtracting from 0, unlike negating, never gives -0.
            contributions.iter_mut().chain(&mut baselines).for_each(|value| *value = 0.0 - *value);
        }
        Ok(Self { baselines, contributions, sign })
    }

    /// Explains the quantile of one rank. Prediction sorts each row's scores, so where quantiles cross, the score of
    /// that rank comes from another of the model's outputs.
    fn compute_for_quantile(batch: &Batch, inputs: &ScoringInputs, rank: usize) -> Result<Self> {
        let (data, rows) = (&batch.model.data, &batch.rows);
        let n_features = data.features.len();
        let mut indices_by_output = vec![Vec::new(); data.n_outputs()];
        for (index, row_scores) in
            score_rows(inputs, rows, chosen_prefix(data, batch.options).layers).chunks(data.n_outputs()).enumerate()
        {
            let mut outputs: Vec<_> = (0..row_scores.len()).collect();
            outputs.sort_by(|&a, &b| row_scores[a].total_cmp(&row_scores[b]));
            indices_by_output[outputs[rank]].push(index);
        }
        let (mut baselines, mut contributions) = (vec![0.0; rows.len()], vec![0.0; rows.len() * n_features]);
        for (output, indices) in indices_by_output.iter().enumerate().filter(|(_, indices)| !indices.is_empty()) {
            let output_rows: Vec<_> = indices.iter().map(|&index| rows.get(index) as u32).collect();
            let (output_baselines, output_contributions) =
                explain_output(batch, inputs, output, &Rows::Indices(&output_rows))?;
            for (nth, &index) in indices.iter().enumerate() {
                baselines[index] = output_baselines[nth];
                let row_contributions = &output_contributions[nth * n_features..][..n_features];
                contributions[index * n_features..][..n_features].copy_from_slice(row_contributions);
            }
        }
        Ok(Self { baselines, contributions, sign: 1.0 })
    }
}

/// Returns the baseline of one of the model's outputs on each of `rows`, and its contributions in row-major order.
fn explain_output(batch: &Batch, inputs: &ScoringInputs, output: usize, rows: &Rows) -> Result<(Vec<f64>, Vec<f64>)> {
    // Explaining a row by a blend takes milliseconds, so these tasks are short.
    const BLEND_TASK_ROWS: usize = 16;
    let (baseline, mut contributions) = explain_trees(batch, inputs, output, rows)?;
    let (data, mut baselines) = (&batch.model.data, vec![baseline; rows.len()]);
    if !data.blends.is_empty() {
        let blocks =
            baselines.chunks_mut(BLEND_TASK_ROWS).zip(contributions.chunks_mut(BLEND_TASK_ROWS * data.features.len()));
        let outcomes = tasks::map(blocks.enumerate(), usize::MAX, |(index, (baselines, out))| {
            let rows = rows.block(index, BLEND_TASK_ROWS);
            check_cancelled(batch.monitor).map(|()| add_blend_contributions(inputs, output, &rows, baselines, out))
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok((baselines, contributions))
}

/// Works like [`explain_output`] for the trees alone, whose baseline is the same on every row.
fn explain_trees(batch: &Batch, inputs: &ScoringInputs, output: usize, rows: &Rows) -> Result<(f64, Vec<f64>)> {
    let data = &batch.model.data;
    let TreePrefix { layers, scale } = chosen_prefix(data, batch.options);
    let explainer = Explainer::build(data, output, layers)?;
    let mut contributions = vec![0.0; rows.len() * data.features.len()];
    let blocks = contributions.chunks_mut(Explainer::BLOCK_ROWS * data.features.len().max(1));
    let outcomes = tasks::map(blocks.enumerate(), usize::MAX, |(index, out)| {
        let rows = rows.block(index, Explainer::BLOCK_ROWS);
        check_cancelled(batch.monitor).map(|()| explainer.explain(inputs.reader(&rows), out))
    });
    outcomes.into_iter().collect::<Result<()>>()?;
    if scale == 1.0 {
        return Ok((explainer.expected_score, contributions));
    }
    contributions.iter_mut().for_each(|contribution| *contribution *= scale);
    Ok((data.base_scores[output] + scale * (explainer.expected_score - data.base_scores[output]), contributions))
}

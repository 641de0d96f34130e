//! `reasons`: the features with the largest SHAP values on each row, each with its value as text.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};
use arrow_schema::DataType::{Float64, Utf8View};
use gbm_base::Result;
use gbm_base::data::{MISSING_CODE, Rows, display_token};
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::tasks;
use gbm_model::explain::{Explainer, TokenExplainer};
use gbm_model::model::ModelData;
use gbm_model::model::describe::format_value;
use gbm_model::options::declared::{DIRECTION, FIRST_ROUNDS, OUTPUT, REASONING, TOP, UNSEEN};
use gbm_model::predict::{ScoringInputs, chosen_output, chosen_prefix};

use super::explain::ShapValues;
use crate::query::batch::Batch;
use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::results::{list_type, lists, names_at, numbers, struct_type, structs};

const DEFAULT_TOP: usize = 3;

pub(crate) const REASONS: Function = Function {
    name: "reasons",
    description: "The features that moved each row's raw score the most, with their values, the strongest first.",
    parameters: &[Model, Features],
    options: &[REASONING, OUTPUT, &[FIRST_ROUNDS, UNSEEN]],
    result_type: || list_type(struct_type(&[("feature", Utf8View), ("value", Utf8View), ("contribution", Float64)])),
    check_text: None,
    body: Body::Scalar(reasons),
};

fn reasons(batch: &Batch) -> Result<ArrayRef> {
    let (data, inputs) = (&batch.model.data, batch.inputs()?);
    let top = batch.options.count(TOP).unwrap_or(DEFAULT_TOP);
    let strength: fn(f64) -> f64 = match batch.options.text(DIRECTION) {
        Some("up") => |contribution| contribution,
        Some("down") => |contribution| -contribution,
        _ => f64::abs,
    };
    let n_features = data.features.len();
    let shap_values = ShapValues::compute(batch, &inputs, chosen_output(data, batch.options)?)?.contributions;
    let terms = InfluentialTerms::find(batch, &inputs)?;
    let (mut features, mut values, mut contributions, mut list_lengths) = (vec![], vec![], vec![], vec![]);
    let (reported, mut strongest) = (data.reported_features(), Vec::new());
    for index in 0..batch.rows.len() {
        let row_shap = &shap_values[index * n_features..][..n_features];
        let totals = reported.iter().map(|feature| row_shap[feature.features.clone()].iter().sum::<f64>());
        strongest.clear();
        strongest.extend(totals.enumerate().filter(|&(_, contribution)| strength(contribution) > 0.0));
        strongest.sort_by(|a, b| strength(b.1).total_cmp(&strength(a.1)));
        strongest.truncate(top);
        list_lengths.push(strongest.len());
        for &(reason, contribution) in &strongest {
            let Range { start: feature, end } = reported[reason].features;
            features.push(reason as u32);
            values.push(match data.features[feature].has_tokens() {
                true => terms.text(data, feature, index),
                // An embedding has no value that would mean something to a reader.
                false if end > feature + 1 => {
                    (!inputs.input(feature).is_missing(batch.rows.get(index))).then(String::new)
                }
                false => feature_value_text(&inputs, feature, batch.rows.get(index)),
            });
            contributions.push(contribution);
        }
    }
    let fields: Vec<(_, ArrayRef)> = vec![
        ("feature", names_at(reported.iter().map(|feature| feature.name), &features.into())?),
        ("value", Arc::new(StringViewArray::from(values))),
        ("contribution", numbers(contributions)),
    ];
    lists(structs(fields, None)?, list_lengths, None)
}

/// The words and tags that moved the score of each row of a batch. They stand for the value of a text or tags feature.
struct InfluentialTerms {
    /// The indices of the free-text and tags features, in ascending order.
    features: Vec<usize>,
    /// The codes of the terms in row-major order: for each row, an entry for each of `features`.
    codes: Vec<Option<Vec<u32>>>,
}

impl InfluentialTerms {
    fn find(batch: &Batch, inputs: &ScoringInputs) -> Result<Self> {
        let (data, rows) = (&batch.model.data, &batch.rows);
        let features: Vec<usize> =
            (0..data.features.len()).filter(|&index| data.features[index].has_tokens()).collect();
        if features.is_empty() {
            return Ok(Self { features, codes: Vec::new() });
        }
        let output = chosen_output(data, batch.options)?.min(data.n_outputs() - 1);
        let explainer = TokenExplainer::build(data, output, chosen_prefix(data, batch.options).layers)?;
        let blocks = tasks::map(0..rows.len().div_ceil(Explainer::BLOCK_ROWS), usize::MAX, |index| {
            check_cancelled(batch.monitor)
                .map(|()| explainer.explain(inputs, &rows.block(index, Explainer::BLOCK_ROWS), &features))
        });
        let codes = blocks.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        Ok(Self { features, codes })
    }

    /// Lists the terms of one feature on the batch's `index`th row. The text is empty if only the absence of terms, or
    /// their number, moved the score.
    fn text(&self, data: &ModelData, feature: usize, index: usize) -> Option<String> {
        let column = self.features.binary_search(&feature).ok()?;
        let codes = self.codes[index * self.features.len() + column].as_ref()?;
        let (terms, is_free_text) = (data.features[feature].categories.as_ref()?, data.features[feature].is_free_text);
        let texts = codes.iter().map(|&code| terms.text(code as usize));
        Some(texts.map(|term| if is_free_text { display_token(&term) } else { term }).collect::<Vec<_>>().join(", "))
    }
}

/// Formats a row's value of a feature. A category that training never saw is marked, because it contributes as a
/// missing value does.
fn feature_value_text(inputs: &ScoringInputs, feature: usize, row: usize) -> Option<String> {
    let text = format_value(&inputs.input(feature).value(row))?;
    let mut code = [0];
    if inputs.model.data.features[feature].lists_all_seen {
        inputs.fill_codes(feature, &Rows::Range(row..row + 1), &mut code);
    }
    Some(if code == [MISSING_CODE] { format!("{text} (unseen)") } else { text })
}

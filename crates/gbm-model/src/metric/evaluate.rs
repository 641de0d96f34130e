//! Evaluates a metric on some rows, by calling the file that computes it.

use gbm_base::error::quote_list;
use gbm_base::numeric::math;
use gbm_base::{Result, ensure};

use super::{Metric, MetricParams, MetricRows, classification, ranking, regression, survival};
use crate::formula::Formula;
use crate::model::ObjectiveKind;

impl Metric {
    /// Evaluates predictions from any source. Returns `None` if the metric is undefined on the rows.
    pub fn evaluate(self, rows: &MetricRows, params: &MetricParams) -> Result<Option<f64>> {
        if rows.target.is_empty() {
            return Ok(None);
        }
        let value = match self {
            Self::Ndcg => ranking::ndcg(rows, params)?,
            Self::Concordance => survival::concordance(rows),
            Self::Loss => params.formula.map_or(Ok(f64::NAN), |formula| mean_loss(formula, rows))?,
            _ if self.is_for_classification() => classification::evaluate(self, rows, params)?,
            _ => regression::evaluate(self, rows, params)?,
        };
        Ok(none_if_nan(value))
    }

    /// Evaluates the predictions of a model with this objective. Returns an error if the metric does not apply to them.
    pub fn evaluate_for_objective(self, objective: &ObjectiveKind, rows: &MetricRows) -> Result<Option<f64>> {
        let alternatives = || {
            Self::for_objective(objective, rows.predictions_per_row).into_iter().filter(|metric| *metric != Self::Loss)
        };
        ensure!(
            self.applies_to(objective, rows.predictions_per_row),
            Option,
            "the metric '{}' does not suit the objective '{}'. Use one of {}.",
            self.name(),
            objective.name(),
            quote_list(alternatives().map(Self::name))
        );
        self.evaluate(rows, &MetricParams::for_objective(objective))
    }

    /// Evaluates a metric that [uses predicted labels](Self::uses_predicted_labels), on rows whose one prediction is
    /// the index of a label. Without a `positive_label`, the result is the mean over the labels that occur.
    pub fn evaluate_labels(self, rows: &MetricRows, n_labels: usize, positive_label: Option<usize>) -> Option<f64> {
        let predicted_label = |predictions: &[f64]| predictions[0] as usize;
        none_if_nan(classification::evaluate_labels(self, rows, n_labels, positive_label, predicted_label))
    }
}

/// Returns the weighted mean of a formula's loss, or an error if the loss is not finite on some row.
fn mean_loss(formula: &Formula, rows: &MetricRows) -> Result<f64> {
    let mut losses = vec![0.0; rows.target.len()];
    formula.loss.run(rows.target, rows.predictions, &mut [&mut losses]);
    let bad_rows = (0..losses.len()).filter(|&row| !losses[row].is_finite());
    let bad_pairs = bad_rows.map(|row| [rows.target[row], rows.predictions[row]]);
    // The error shows the smallest pair, so that the order of the rows does not change it.
    match bad_pairs.min_by_key(|pair| pair.map(math::to_sort_key)) {
        Some([target, prediction]) => Err(formula.non_finite_error(target, prediction)),
        None => Ok(MetricRows { predictions: &losses, ..*rows }.weighted_mean(|_, loss| loss[0])),
    }
}

/// Turns NaN into `None`, and -0.0 into 0.0.
fn none_if_nan(value: f64) -> Option<f64> {
    (!value.is_nan()).then_some(value + 0.0)
}

//! Metrics of classifiers. A row's target is the index of its label, and it has a probability for each label.
//!
//! Of two labels, the second is the positive one. With more labels, each is compared with the rest in turn, and the
//! results are averaged with equal weight (the macro average).

use gbm_base::Result;
use gbm_base::numeric::math;
use rayon::prelude::*;

use super::domain::check_domain;
use super::{Metric, MetricParams, MetricRows};

/// Returns the metric, or NaN if it is undefined on the rows.
pub(super) fn evaluate(metric: Metric, rows: &MetricRows, params: &MetricParams) -> Result<f64> {
    let n_labels = rows.predictions_per_row;
    let positive_label = params.positive_label.or((n_labels == 2).then_some(1));
    Ok(match metric {
        Metric::LogLoss => {
            check_probabilities(metric, rows)?;
            log_loss(rows, params.positive_label)
        }
        Metric::Brier => {
            check_probabilities(metric, rows)?;
            brier(rows, positive_label)
        }
        Metric::Auc | Metric::AveragePrecision => match positive_label {
            Some(label) => curve_area(metric, rows, label),
            None => mean_ignoring_nan((0..n_labels).map(|label| curve_area(metric, rows, label))),
        },
        Metric::Accuracy | Metric::Precision | Metric::Recall | Metric::F1 => {
            let predicted_label = |probabilities: &[f64]| match (positive_label, params.threshold) {
                (Some(label), Some(threshold)) if probabilities[label] >= threshold => label,
                // The index past the last label stands for "not the positive label".
                (Some(_), Some(_)) => n_labels,
                _ => most_probable_label(probabilities),
            };
            evaluate_labels(metric, rows, n_labels, positive_label, predicted_label)
        }
        _ => unreachable!("{metric:?} is not a classification metric"),
    })
}

fn check_probabilities(metric: Metric, rows: &MetricRows) -> Result<()> {
    const REQUIREMENT: &str = "probabilities from 0 to 1";
    let is_probability = |value| (0.0..=1.0).contains(&value);
    // The last label is checked first, because a caller with two labels passed only its probabilities.
    let of_last_label = rows.predictions.chunks(rows.predictions_per_row).map(|row| row[row.len() - 1]);
    check_domain(metric, REQUIREMENT, of_last_label, is_probability)?;
    check_domain(metric, REQUIREMENT, rows.predictions.iter().copied(), is_probability)
}

/// Returns the index of the highest probability. Of several that tie, the first wins.
fn most_probable_label(probabilities: &[f64]) -> usize {
    (0..probabilities.len())
        .fold(0, |best, label| if probabilities[label] > probabilities[best] { label } else { best })
}

fn mean_ignoring_nan(values: impl Iterator<Item = f64>) -> f64 {
    let defined: Vec<_> = values.filter(|value| !value.is_nan()).collect();
    math::order_independent_sum(defined.iter().copied()) / defined.len() as f64
}

fn log_loss(rows: &MetricRows, positive_label: Option<usize>) -> f64 {
    rows.weighted_mean(|target, probabilities| {
        let likelihood = match positive_label {
            Some(label) if label != target as usize => 1.0 - probabilities[label],
            _ => probabilities[target as usize],
        };
        -libm::log(likelihood.clamp(f64::EPSILON, 1.0 - f64::EPSILON))
    })
}

/// Returns the mean squared error of the positive label's probability, or its sum over all labels if none is positive.
fn brier(rows: &MetricRows, positive_label: Option<usize>) -> f64 {
    rows.weighted_mean(|target, probabilities| {
        let error = |label: usize| probabilities[label] - f64::from(label == target as usize);
        let labels = positive_label.map_or(0..probabilities.len(), |label| label..label + 1);
        labels.map(|label| error(label) * error(label)).sum()
    })
}

/// One row, as the curves of one label see it.
struct LabelRow {
    probability: f64,
    /// The row's weight, negated if the row has another label.
    signed_weight: f64,
}

/// Returns the area under one label's ROC curve or precision-recall curve. Rows that tie form one step of the curve.
fn curve_area(metric: Metric, rows: &MetricRows, label: usize) -> f64 {
    let label_row = |row: usize| {
        let sign = if rows.target[row] as usize == label { 1.0 } else { -1.0 };
        LabelRow { probability: rows.predictions_of(row)[label] + 0.0, signed_weight: sign * rows.weight_of(row) }
    };
    let mut sorted: Vec<_> = (0..rows.target.len()).map(label_row).collect();
    // Ties are sorted by weight, so that the sums below do not depend on the order of the rows.
    sorted.par_sort_unstable_by(|a, b| {
        b.probability.total_cmp(&a.probability).then_with(|| a.signed_weight.total_cmp(&b.signed_weight))
    });
    let (mut positives, mut negatives, mut area) = (0.0, 0.0, 0.0);
    for tied in sorted.chunk_by(|a, b| a.probability == b.probability) {
        let new_positives: f64 = tied.iter().map(|row| row.signed_weight.max(0.0)).sum();
        let new_negatives: f64 = tied.iter().map(|row| (-row.signed_weight).max(0.0)).sum();
        positives += new_positives;
        negatives += new_negatives;
        area += match metric {
            Metric::Auc => new_negatives * (positives - new_positives / 2.0),
            _ => new_positives * positives / (positives + negatives),
        };
    }
    if metric == Metric::Auc { area / positives / negatives } else { area / positives }
}

/// The weights of the rows that concern one label. They are kept in lists for a sum that ignores their order.
#[derive(Clone, Default)]
struct LabelWeights {
    /// The rows that have the label.
    actual: Vec<f64>,
    /// The rows that were predicted to have it.
    predicted: Vec<f64>,
    /// The rows that are in both lists: the true positives.
    correct: Vec<f64>,
}

/// Returns the accuracy, precision, recall or F1. `predicted_label` chooses a row's label from its predictions.
pub(super) fn evaluate_labels(
    metric: Metric,
    rows: &MetricRows,
    n_labels: usize,
    positive_label: Option<usize>,
    predicted_label: impl Fn(&[f64]) -> usize + Sync,
) -> f64 {
    // With a positive label, all other labels are merged into one, whose index is `n_labels`.
    let merge = |label: usize| if positive_label.is_none_or(|positive| positive == label) { label } else { n_labels };
    let predict = |predictions: &[f64]| merge(predicted_label(predictions));
    if metric == Metric::Accuracy {
        return rows.weighted_mean(|target, predictions| f64::from(merge(target as usize) == predict(predictions)));
    }
    let mut by_label = vec![LabelWeights::default(); n_labels + 1];
    for (row, &target) in rows.target.iter().enumerate() {
        let (actual, predicted) = (merge(target as usize), predict(rows.predictions_of(row)));
        let weight = rows.weight_of(row);
        by_label[actual].actual.push(weight);
        by_label[predicted].predicted.push(weight);
        if actual == predicted {
            by_label[actual].correct.push(weight);
        }
    }
    let metric_of_label = |weights: &LabelWeights| {
        let [actual, predicted, correct] = [&weights.actual, &weights.predicted, &weights.correct]
            .map(|list| math::order_independent_sum(list.iter().copied()));
        match metric {
            Metric::Precision => correct / predicted,
            Metric::Recall => correct / actual,
            _ => 2.0 * correct / (actual + predicted),
        }
    };
    match positive_label {
        Some(label) => metric_of_label(&by_label[label]),
        None => {
            let occurring = by_label.iter().filter(|weights| weights.actual.len() + weights.predicted.len() > 0);
            // A label that occurs but is never predicted, or the reverse, can give NaN. `max` counts that as 0.
            mean_ignoring_nan(occurring.map(|weights| metric_of_label(weights).max(0.0)))
        }
    }
}

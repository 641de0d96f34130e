//! Measures the loss at the starting scores, for the defaults that must be in the units of the target or the weights.

use gbm_base::Result;
use gbm_model::formula::{Link, LossShape};
use gbm_model::model::ObjectiveKind;
use gbm_shard::Selection;
use gbm_shard::requests::counts::RowCounts;
use gbm_tree::loss::RowAggregates;

use super::run_rows::RunRows;
use super::scores::Scores;
use crate::input::{BinnedDataset, ClassWeighting, LossStats};

/// Some rows are *dominant* if the mean weight is more than this many times the geometric mean, ...
const MAX_USUAL_WEIGHT_SKEW: f64 = 50.0;
/// ... and this many of the heaviest row would outweigh the table. More heavy rows can choose good splits by
/// themselves.
const MAX_DOMINANT_ROWS: f64 = 200.0;

/// Computes the class weights, the typical hessian, the dispersion and Huber's default delta on `rows`.
pub(crate) fn measure_loss(dataset: &BinnedDataset, rows: &Selection, counts: &RowCounts) -> Result<LossStats> {
    let class_weights = match &dataset.task.class_weighting {
        ClassWeighting::None => Vec::new(),
        ClassWeighting::Balanced => balanced_class_weights(counts),
        ClassWeighting::Factors(factors) => factors.clone(),
    };
    let max_weight = match class_weights.iter().copied().reduce(f64::max) {
        Some(max_class_weight) => Some(max_class_weight * dataset.max_weight.unwrap_or(1.0)),
        None => dataset.max_weight,
    };
    let mut stats = LossStats {
        objective: dataset.task.objective.clone(),
        class_weights,
        max_weight,
        mean_weight: 1.0,
        has_dominant_rows: false,
        typical_hessian: 1.0,
        dispersion: None,
        zeros_per_event: counts.zero_targets as f64 / (counts.len() - counts.zero_targets) as f64,
    };
    // Counted rows get the defaults of the rows that they stand for, unless the options ask for textbook boosting.
    let n_rows = if dataset.job.config.wants_holdout() { dataset.observations(counts) } else { counts.len() };
    stats.mean_weight = stats.stratum_weights(counts, dataset.weight_scale()).iter().sum::<f64>() / n_rows as f64;
    let light_weight = weight_beside_dominant_rows(dataset, counts);
    stats.has_dominant_rows = light_weight.is_some();

    let rows = RunRows::train_only(rows, counts);
    let formula = stats.objective.formula().map(|formula| (formula.link, formula.shape));
    let unweighted_hessian = match formula {
        Some((Link::Identity, LossShape::Curved { .. })) => {
            let mean_hessian = starting_scores(dataset, &stats, rows)?.mean_hessian();
            if mean_hessian.is_normal() { mean_hessian } else { 1.0 }
        }
        Some((Link::Logit, LossShape::Curved { hessian_scale, .. })) => hessian_scale,
        _ => 1.0,
    };
    stats.typical_hessian = stats.mean_weight.min(light_weight.unwrap_or(f64::INFINITY)) * unweighted_hessian;

    let is_curved = formula.is_none_or(|(_, shape)| matches!(shape, LossShape::Curved { .. }));
    if stats.objective.has_log_link() && is_curved && dataset.job.config.l2.is_none() {
        let dispersion = starting_scores(dataset, &stats, rows)?.dispersion(0);
        stats.dispersion = dispersion.is_normal().then_some(dispersion);
    }
    if matches!(stats.objective, ObjectiveKind::Huber { delta } if delta.is_nan()) {
        // Huber's loss cannot be evaluated without its delta, so the deviation is measured under the absolute error.
        stats.objective = ObjectiveKind::AbsoluteError;
        stats.objective = ObjectiveKind::Huber { delta: median_absolute_deviation(dataset, &stats, rows)? };
    }
    Ok(stats)
}

/// If a few rows hold nearly all the weight, returns the weight that the penalties are to be measured in. A penalty of
/// the mean weight would hold back every leaf that has none of those rows. Textbook boosting keeps that penalty.
fn weight_beside_dominant_rows(dataset: &BinnedDataset, counts: &RowCounts) -> Option<f64> {
    let total_weight = counts.weights.iter().sum::<i128>() as f64 / dataset.weight_scale();
    let max_usual_mean = MAX_USUAL_WEIGHT_SKEW * counts.geometric_mean_weight();
    let is_skewed = total_weight > max_usual_mean * counts.len() as f64;
    let has_few_heavy_rows = total_weight < MAX_DOMINANT_ROWS * dataset.max_weight?;
    (is_skewed && has_few_heavy_rows && dataset.job.config.wants_holdout()).then_some(max_usual_mean)
}

/// Returns the class weights that give every label that occurs the same total weight, and keep the overall total.
fn balanced_class_weights(counts: &RowCounts) -> Vec<f64> {
    let present_labels = counts.weights.iter().filter(|&&weight| weight > 0).count();
    let weight_per_label = counts.weights.iter().sum::<i128>() as f64 / present_labels as f64;
    counts.weights.iter().map(|&weight| if weight > 0 { weight_per_label / weight as f64 } else { 1.0 }).collect()
}

/// Returns the scores of a run before its first tree, with their gradients computed.
fn starting_scores<'a>(dataset: &'a BinnedDataset, stats: &'a LossStats, rows: RunRows) -> Result<Scores<'a>> {
    let mut scores = Scores::start_run(dataset, stats, rows, false)?;
    scores.initialise()?;
    scores.update_gradients()?;
    Ok(scores)
}

/// Returns the median distance of the targets from their median. If that is 0 it returns the mean distance, or else 1.
///
/// The objective in `stats` must be the absolute error, whose loss is that mean distance.
fn median_absolute_deviation(dataset: &BinnedDataset, stats: &LossStats, rows: RunRows) -> Result<f64> {
    let mut scores = Scores::start_run(dataset, stats, rows, false)?;
    let median = scores.root_totals().residual_quantiles(0.5)?;
    scores.add_base_scores(median)?;
    let median_distance = scores.root_totals().median_absolute_residuals()?[0];
    let mean_distance = scores.update_gradients()?;
    Ok([median_distance, mean_distance].into_iter().find(|&distance| distance > 0.0).unwrap_or(1.0))
}

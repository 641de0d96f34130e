//! Calibrates intervals on the held-out rows.
//!
//! The width follows the row by the errors' [`growth`] with the prediction, and by a small model of their [`scale`].
//! The errors over those are then split conformal scores,
//! with the sides above and below the prediction in the ratio that gives the narrowest intervals.
//! Last, the coverage is evened out among [`strata`] of the prediction.

mod growth;
mod scale;
mod strata;

use gbm_base::Result;
use gbm_base::numeric::{Merge, math};
use gbm_model::model::{Calibration, IntervalShape, ObjectiveKind};
use gbm_shard::requests::validation_sample::{SampleValidationRows, ValidationSample};
use gbm_shard::{RowShuffle, RunId};

use super::fit_result::Fit;
use crate::input::BinnedDataset;

/// The most errors that a model keeps. Coverage can then be met to a tenth of a point.
const KEPT_ERRORS: usize = 1_000;
/// The most rows to calibrate on, and the most bins of theirs where that leaves a tenth of those.
const MAX_ROWS: usize = 40_000;
const MAX_CELLS: usize = 4_000_000;
/// The side below the prediction over that above it. They are compared at the usual coverage.
const RATIOS: [f64; 7] = [0.8, 1.25, 0.6, 1.6, 0.4, 2.5, 0.25];
const USUAL_COVERAGE: f64 = 0.9;
const MAX_ROWS_FOR_A_RATIO: usize = 4_000;
/// Targets at an end of the range are many and alike, so a bound that fell just short of one would miss them all.
const CAUTION_AT_AN_END: f64 = 1.05;

/// Some of the `rows` that some runs held out.
pub(crate) fn sample_validation_rows(
    dataset: &BinnedDataset,
    runs: impl Iterator<Item = RunId>,
    rows: usize,
) -> Result<Option<ValidationSample>> {
    let wanted = (MAX_CELLS / dataset.mapper.columns.len().max(1)).clamp(MAX_ROWS / 10, MAX_ROWS);
    let (share, shuffle) = (
        (wanted as f64 / rows as f64).min(1.0),
        RowShuffle { seed: 1 << 60, copies_together: dataset.copies_together },
    );
    let samples = runs.map(|run| {
        dataset.shard.ask(&SampleValidationRows { run, width: dataset.task.width(), fraction: share, shuffle })
    });
    Ok(Merge::merge_all(samples.collect::<Result<Vec<_>>>()?).filter(|own| !own.target.is_empty()))
}

/// A held-out row.
struct Case {
    target: f64,
    predictions: [f64; 2],
    weight: f64,
    scale: f64,
}

pub(super) fn calibrate_intervals(fit: &mut Fit, dataset: &BinnedDataset) -> Result<Option<Calibration>> {
    let Some(mut held_out) = fit.report.validation_sample.take() else { return Ok(None) };
    // Several quantiles follow the row already.
    let is_point = dataset.task.outputs == 1;
    let mut shape = initial_shape(fit, dataset);
    if is_point && shape.range[0] >= 0.0 {
        (shape.power, shape.floor) =
            growth::fit(&fit.loss_stats.objective, &held_out).unwrap_or((shape.power, shape.floor));
    }
    let (mut scale, scales) = if is_point { scale::fit(dataset, &mut held_out, &shape)? } else { None }.unzip();
    let case = |row: usize| Case {
        target: held_out.target[row],
        predictions: held_out.predictions[row],
        weight: held_out.weight.as_ref().zip(dataset.max_weight).map_or(1.0, |(weight, most)| weight[row] / most),
        scale: scales.as_ref().map_or(1.0, |scales: &Vec<f64>| scales[row])
            * shape.growth(held_out.predictions[row][0]),
    };
    let mut cases: Vec<Case> = (0..held_out.target.len()).map(case).collect();
    // An order that follows from the values alone, and looks random.
    cases.sort_by_cached_key(|own| {
        [own.target, own.predictions[0], own.predictions[1], own.weight, own.scale]
            .iter()
            .fold(0, |hash, own| math::mix(hash ^ own.to_bits()))
    });

    if is_point {
        shape = narrowest(shape, &cases[..cases.len().min(MAX_ROWS_FOR_A_RATIO)]);
        if let Some(tree) = strata::even_out(shape, &mut cases, scale.as_ref().map_or(0, |own| own.features.len() - 1))
        {
            scale.get_or_insert_with(|| scale::model(0.0, Vec::new(), &[])).trees.push(tree);
        }
    }
    Ok(Some(Calibration { scale: scale.map(Box::new), ..calibrate(shape, &cases, refit_factor(fit)) }))
}

/// Even sides, within the loss's domain and on the side of zero where all the targets were.
fn initial_shape(fit: &Fit, dataset: &BinnedDataset) -> IntervalShape {
    let (mut shape, target) = (IntervalShape::even(&fit.loss_stats.objective), dataset.value_summary.target);
    let earlier = dataset.job.init_model.and_then(|init| init.data.calibration.as_ref()?.shape);
    let had = |side: usize| earlier.is_some_and(|earlier| earlier.range[side].is_infinite());
    if fit.loss_stats.objective == ObjectiveKind::Gamma {
        // Zero is outside its domain. An offset can make a prediction as small as it likes.
        shape.range[0] = if dataset.job.config.has_offset() { 0.0 } else { target.low / 2.0 }.max(f64::MIN_POSITIVE);
    } else if target.low >= 0.0 && !had(0) {
        shape.range[0] = 0.0;
    } else if target.low < 0.0 && target.high <= 0.0 && !had(1) {
        shape.range[1] = 0.0;
    }
    shape
}

/// The size of the final model's errors over that of its trials', which had fewer rows and learned faster.
///
/// Neither helps against noise, and both do where the fitted rows are matched far better than new ones. On real
/// tables with a fifth held out, errors shrink by about a fifth of the square of that gap.
fn refit_factor(fit: &Fit) -> f64 {
    let is_squared = fit.loss_stats.objective == ObjectiveKind::SquaredError || fit.loss_stats.objective.has_log_link();
    let losses = fit.ensemble.train_loss.zip(fit.report.validation_loss);
    match losses.filter(|(train, validation)| is_squared && fit.report.params.metric.is_none() && train < validation) {
        Some((train, validation)) => {
            1.0 - fit.report.held_out_fraction.min(0.2) * (1.0 - (train / validation).max(0.0).sqrt()).powi(2)
        }
        None => 1.0,
    }
}

/// Of the shapes that differ in their sides, the narrowest. It must beat even sides by more than chance would.
fn narrowest(even: IntervalShape, cases: &[Case]) -> IntervalShape {
    let width = |shape: &IntervalShape| -> f64 {
        let margin = calibrate(*shape, cases, 1.0).margin(USUAL_COVERAGE);
        let widths = cases.iter().map(|own| (own.weight, shape.bounds(own.predictions, margin * own.scale)));
        widths.map(|(weight, [lower, upper])| weight * (upper - lower)).sum()
    };
    let mut best = (width(&even) * (1.0 - 1.0 / (cases.len() as f64).sqrt()), even);
    for ratio in RATIOS.into_iter().filter(|_| cases.len() >= 100) {
        let shape = IntervalShape { sides: [ratio, 1.0], ..even };
        best = Some((width(&shape), shape)).filter(|own| own.0 < best.0).unwrap_or(best);
    }
    best.1
}

/// The errors at even steps of the weight, times a factor.
fn calibrate(shape: IntervalShape, cases: &[Case], factor: f64) -> Calibration {
    let error = |own: &Case| {
        let factor = if shape.range.contains(&own.target) && own.predictions[0] == own.predictions[1] {
            CAUTION_AT_AN_END
        } else {
            factor
        };
        (math::key_of((factor * shape.error(own.predictions, own.target) / own.scale).min(f64::MAX)), own.weight)
    };
    let mut all: Vec<(u64, f64)> = cases.iter().map(error).collect();
    all.sort_by_key(|&(error, _)| error);
    let (total, squares) = all.iter().fold((0.0, 0.0), |sums, (_, weight)| (sums.0 + weight, sums.1 + weight * weight));
    let rows = ((total * total / squares).round() as usize).clamp(1, all.len());
    let (kept, mut passed, mut below) = (rows.min(KEPT_ERRORS), 0, all[0].1);
    let at_rank = |index: usize| {
        while below * (rows as f64) < total * (index * rows).div_ceil(kept) as f64 && passed + 1 < all.len() {
            passed += 1;
            below += all[passed].1;
        }
        math::number_of(all[passed].0)
    };
    Calibration { rows: rows as u64, errors: (1..=kept).map(at_rank).collect(), shape: Some(shape), scale: None }
}

//! Gives low and high predictions the same coverage, by correcting the scale in each stratum of the prediction.
//!
//! The scale follows the typical size of an error, but errors have longer tails at some predictions than at others.

use gbm_model::model::{Child, Decision, IntervalShape, Leaf, Split, Tree};

use super::conformal::{CalibrationRow, reference_margin};

const MIN_STRATUM_ROWS: usize = 250;
const MAX_STRATA: usize = 10;
/// The logarithm of a stratum's margin has a sampling variance of about this, divided by the stratum's rows.
const LOG_MARGIN_VARIANCE: f64 = 4.0;
/// A stratum's scale is multiplied or divided by at most this.
const MAX_CORRECTION: f64 = 3.0;

/// Sorts `rows` by prediction, and corrects their scales. Returns a tree that gives a new row the logarithm of its
/// correction. Returns `None`, and changes nothing, if there are too few rows or their margin is 0 or infinite.
///
/// `prediction_feature` is the index of the prediction among the features of the scale model.
pub(super) fn equalise_coverage(
    shape: IntervalShape,
    rows: &mut [CalibrationRow],
    prediction_feature: usize,
) -> Option<Tree> {
    let n_strata = (rows.len() / MIN_STRATUM_ROWS).min(MAX_STRATA);
    if n_strata < 2 {
        return None;
    }
    let overall_margin = Some(reference_margin(shape, rows)).filter(|margin| margin.is_normal())?;
    rows.sort_by(|a, b| a.prediction().total_cmp(&b.prediction()));

    let stratum_rows = rows.len().div_ceil(n_strata);
    let (mut remaining, mut thresholds, mut leaves) = (rows, Vec::new(), Vec::new());
    while !remaining.is_empty() {
        // A stratum also takes the rows that tie with its last prediction.
        let threshold = remaining[stratum_rows.min(remaining.len()) - 1].prediction();
        let stratum;
        (stratum, remaining) = remaining.split_at_mut(remaining.partition_point(|row| row.prediction() <= threshold));
        let log_correction = log_correction(shape, stratum, overall_margin);
        stratum.iter_mut().for_each(|row| row.scale *= libm::exp(log_correction));
        thresholds.push(threshold);
        leaves.push(Leaf { value: log_correction, cover: stratum.len() as f64 });
    }
    // The last stratum has no upper limit.
    thresholds.pop();
    Some(Tree { splits: chain_of_splits(&thresholds, prediction_feature), leaves })
}

/// Returns the logarithm of the stratum's margin over `overall_margin`, shrunk towards 0 as far as chance explains it.
fn log_correction(shape: IntervalShape, stratum: &[CalibrationRow], overall_margin: f64) -> f64 {
    let ratio = reference_margin(shape, stratum) / overall_margin;
    let ratio = if ratio.is_finite() { ratio } else { 1.0 };
    let log_ratio = libm::log(ratio.clamp(1.0 / MAX_CORRECTION, MAX_CORRECTION));
    let (signal, noise) = (log_ratio * log_ratio, LOG_MARGIN_VARIANCE / stratum.len() as f64);
    log_ratio * (signal / (signal + noise))
}

/// Returns splits that send a value to leaf `i` if `thresholds[i]` is the first that it does not exceed. Larger values
/// go to one more leaf.
pub(super) fn chain_of_splits(thresholds: &[f64], feature: usize) -> Vec<Split> {
    let split = |(index, &threshold): (usize, &f64)| Split {
        feature: feature as u32,
        decision: Decision::Numerical(threshold),
        missing_left: true,
        left: Child::leaf(index),
        right: if index + 1 < thresholds.len() { Child::split(index + 1) } else { Child::leaf(index + 1) },
        gain: 0.0,
    };
    thresholds.iter().enumerate().map(split).collect()
}

//! Curves over rows that are sorted by prediction: the outcome at each decision threshold, and the bins of a lift
//! chart.
//!
//! Rows with equal predictions always stay together.

use gbm_base::numeric::math::to_sort_key;
use rayon::prelude::*;

/// One row. It may not have a NaN, a -0.0 or a weight of zero.
#[derive(Clone, Copy)]
pub struct CurveRow {
    pub prediction: f64,
    /// For a classifier, this is 1 if the row has the positive label and 0 otherwise.
    pub target: f64,
    pub weight: f64,
}

impl CurveRow {
    /// Sorts rows by descending prediction. Ties get an order that depends only on their values.
    pub fn sort(rows: &mut [Self]) {
        rows.par_sort_unstable_by_key(|row| !to_sort_key(row.prediction));
        for tied in rows.chunk_by_mut(|a, b| a.prediction == b.prediction).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|row| (row.target.to_bits(), row.weight.to_bits()));
        }
    }
}

fn ties(rows: &[CurveRow]) -> impl Iterator<Item = &[CurveRow]> {
    rows.chunk_by(|a, b| a.prediction == b.prediction)
}

/// The outcome of one threshold, which flags the rows whose prediction is at least that high.
#[derive(Clone, Copy)]
pub struct ThresholdPoint {
    pub threshold: f64,
    /// The total weight of the flagged rows that are positive.
    pub true_positives: f64,
    /// The total weight of the flagged rows that are negative.
    pub false_positives: f64,
}

const NOTHING_FLAGGED: ThresholdPoint =
    ThresholdPoint { threshold: f64::INFINITY, true_positives: 0.0, false_positives: 0.0 };

/// The outcomes of all distinct thresholds of some rows.
pub struct ThresholdCurve<'a> {
    rows: &'a [CurveRow],
    /// The outcome of the lowest threshold, which flags every row.
    pub all_flagged: ThresholdPoint,
    n_thresholds: usize,
    false_positive_cost: f64,
    false_negative_cost: f64,
}

/// Returns the outcome of each distinct threshold of sorted rows, from the highest threshold down.
fn points(rows: &[CurveRow]) -> impl Iterator<Item = ThresholdPoint> {
    ties(rows).scan(NOTHING_FLAGGED, |point, tied| {
        point.threshold = tied[0].prediction;
        for row in tied {
            point.true_positives += row.weight * row.target;
            point.false_positives += row.weight * (1.0 - row.target);
        }
        Some(*point)
    })
}

impl<'a> ThresholdCurve<'a> {
    /// Scans the rows, which must be sorted and must not be empty.
    pub fn scan(rows: &'a [CurveRow], [false_positive_cost, false_negative_cost]: [f64; 2]) -> Self {
        let (n_thresholds, last) = points(rows).fold((0, NOTHING_FLAGGED), |(count, _), point| (count + 1, point));
        Self { rows, all_flagged: last, n_thresholds, false_positive_cost, false_negative_cost }
    }

    /// Returns the total cost of the false positives and false negatives at a threshold.
    pub fn cost(&self, point: &ThresholdPoint) -> f64 {
        let false_negatives = self.all_flagged.true_positives - point.true_positives;
        self.false_positive_cost * point.false_positives + self.false_negative_cost * false_negatives
    }

    /// Returns how far along the ROC curve a threshold is, from 0 to 1.
    fn progress(&self, point: &ThresholdPoint) -> f64 {
        let true_positive_rate = point.true_positives / self.all_flagged.true_positives;
        let false_positive_rate = point.false_positives / self.all_flagged.false_positives;
        // If all rows have the same label, one rate is NaN, and `max` returns the other.
        if true_positive_rate.is_nan() || false_positive_rate.is_nan() {
            true_positive_rate.max(false_positive_rate)
        } else {
            true_positive_rate.midpoint(false_positive_rate)
        }
    }

    /// Returns at most `max_points` thresholds, spread evenly along the ROC curve, with the highest first.
    /// They include the cheapest threshold, which is infinite if it is cheapest to flag no row.
    pub fn select_points(&self, max_points: usize) -> Vec<ThresholdPoint> {
        let (mut selected, mut last_step) = (Vec::new(), 0);
        let (mut cheapest, mut min_cost) = (self.all_flagged, f64::INFINITY);
        for point in points(self.rows) {
            let step = (self.progress(&point) * max_points as f64) as usize;
            if self.n_thresholds <= max_points || step > last_step {
                selected.push(point);
                last_step = step;
            }
            if self.cost(&point) < min_cost {
                (cheapest, min_cost) = (point, self.cost(&point));
            }
        }
        if self.cost(&NOTHING_FLAGGED) < min_cost {
            cheapest = NOTHING_FLAGGED;
        }
        let index = selected.partition_point(|point| point.threshold > cheapest.threshold);
        if selected.get(index).is_none_or(|point| point.threshold != cheapest.threshold) {
            selected.insert(index, cheapest);
            if selected.len() > max_points {
                // Make room by dropping the next point. If that is the lowest threshold, which ends the curve, or if
                // there is no next point, drop the previous one where possible.
                let is_near_end = index + 2 >= selected.len();
                selected.remove(if index > 0 && is_near_end { index - 1 } else { index + 1 });
            }
        }
        selected
    }
}

/// The totals of the rows in one bin of a lift chart.
#[derive(Clone, Copy, Default)]
pub struct LiftBin {
    pub rows: usize,
    pub weight: f64,
    /// The weighted sum of the predictions.
    pub prediction_sum: f64,
    /// The weighted sum of the targets.
    pub target_sum: f64,
}

/// Cuts sorted rows into at most `n_bins` bins of about equal weight, with the highest predictions first.
/// No bin is empty.
///
/// The edges are the quantiles of the predictions. A prediction that lies on an edge belongs to the lower bin.
pub fn lift_bins(rows: &[CurveRow], n_bins: usize) -> Vec<LiftBin> {
    /// Keeps rounding from carrying rows of equal weight past an edge.
    const TOLERANCE: f64 = 1e-9;
    let (total_weight, min_weight) =
        rows.iter().fold((0.0, f64::MAX), |(sum, min), row| (sum + row.weight, min.min(row.weight)));
    let (mut bins, mut weight_so_far) = (vec![LiftBin::default(); n_bins], 0.0);
    for tied in ties(rows) {
        tied.iter().for_each(|row| weight_so_far += row.weight);
        let weight_below = total_weight - weight_so_far;
        // The quantiles of `n` rows divide `n - 1` gaps, so one row's weight is left out of the total.
        let edges_below = (n_bins as f64 * weight_below / (total_weight - min_weight) - TOLERANCE) as usize;
        let bin = &mut bins[edges_below.min(n_bins - 1)];
        bin.rows += tied.len();
        for row in tied {
            bin.weight += row.weight;
            bin.prediction_sum += row.weight * row.prediction;
            bin.target_sum += row.weight * row.target;
        }
    }
    bins.into_iter().rev().filter(|bin| bin.rows > 0).collect()
}

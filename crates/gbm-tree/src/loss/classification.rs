//! The classification losses. Their target is the index of a row's label.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::numeric::math::{exp, fast_ln, ln_ratio};
use gbm_base::numeric::simd::dispatch;
use libm::log;

use super::aggregates::RowAggregates;
use super::initial_score::{MIN_MEAN, find_zero_gradient, moment_ratio};
use super::objective::{BLOCK_ROWS, LeafStep, LossBlock, Objective};
use super::pointwise::PointwiseLoss;

/// Returns a label's fraction of the total weight, or a tiny fraction if the label has no weight.
fn prior(rows: &dyn RowAggregates, label: usize) -> f64 {
    let fraction = rows.label_fractions().get(label).copied().unwrap_or(0.0);
    if fraction > 0.0 { fraction } else { MIN_MEAN }
}

/// Binary log loss. The score is the log odds of label 1.
pub(super) struct Logistic;

impl PointwiseLoss for Logistic {
    const LEAF_STEP: LeafStep = LeafStep::BoundedNewton;

    #[inline(always)]
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
        // `odds` are those of the less likely label, which keeps the result accurate however large the score is.
        let sign = 2.0 * target - 1.0;
        let (margin, odds) = (sign * score, exp(-score.abs()));
        // One division gives both probabilities, and the argument from which `ln_ratio` computes ln(1 + odds).
        let inverse = 1.0 / ((1.0 + odds) * (2.0 + odds));
        let larger = (2.0 + odds) * inverse;
        let smaller = odds * larger;
        let (wrong_probability, linear) = if margin < 0.0 { (larger, -margin) } else { (smaller, 0.0) };
        (linear + ln_ratio(odds * (1.0 + odds) * inverse), -sign * wrong_probability, larger * smaller)
    }

    /// Returns the log odds of the labels. With an offset there is no closed form, so the score is searched for.
    fn initial_score(&self, rows: &dyn RowAggregates) -> Result<f64> {
        let has_every_label = rows.label_fractions().iter().all(|&fraction| fraction > 0.0);
        if rows.has_offset() && has_every_label {
            find_zero_gradient(rows)
        } else {
            Ok(log(prior(rows, 1) / prior(rows, 0)))
        }
    }
}

/// The hinge loss. Its true hessian is zero, so a row within the margin gets a hessian of 1, and any other row gets 0.
pub(super) struct Hinge;

impl PointwiseLoss for Hinge {
    #[inline(always)]
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let sign = 2.0 * target - 1.0;
        let violation = 1.0 - sign * score;
        if violation >= 0.0 { (violation, -sign, 1.0) } else { (0.0, 0.0, 0.0) }
    }

    /// Returns the constant that minimises the squared hinge. The hinge itself is minimised at 1 or -1, where the
    /// larger class would give no gradient.
    fn initial_score(&self, rows: &dyn RowAggregates) -> Result<f64> {
        moment_ratio(rows)
    }

    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        [2.0 * target - 1.0 - score, 1.0]
    }
}

/// Multiclass log loss, with one score for each label.
pub(super) struct Softmax {
    pub labels: usize,
}

impl Objective for Softmax {
    fn initial_scores(&self, rows: &dyn RowAggregates) -> Result<Vec<f64>> {
        Ok((0..self.labels).map(|label| log(prior(rows, label))).collect())
    }

    fn evaluate_block(&self, targets: &[f64], rows: Range<usize>, scores: &[&[f64]], out: &mut LossBlock) {
        let (targets, count) = (&targets[rows.clone()], rows.len().min(BLOCK_ROWS));
        // The trees of all the labels step at once, so a step from the diagonal of the hessian alone would overshoot.
        let hessian_factor = self.labels as f64 / (self.labels as f64 - 1.0);
        let (mut max_score, mut total) = ([f64::MIN; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
        dispatch(
            #[inline(always)]
            |_| {
                // Subtracting each row's maximum score keeps the exponentials from overflowing.
                for scores in scores {
                    for (max_score, &score) in max_score.iter_mut().zip(&scores[rows.clone()]) {
                        *max_score = if score > *max_score { score } else { *max_score };
                    }
                }
                // The gradients' buffers hold the exponentials until the last loop.
                for (scores, exponentials) in scores.iter().zip(&mut out.gradients) {
                    for (row, &score) in (0..count).zip(&scores[rows.clone()]) {
                        exponentials[row] = exp(score - max_score[row]);
                        total[row] += exponentials[row];
                    }
                }
                for (row, &label) in (0..count).zip(targets) {
                    out.loss[row] = max_score[row] - scores[label as usize][rows.start + row];
                }
                // From here on, `total` holds the reciprocal of each row's sum of exponentials.
                for (loss, total) in out.loss.iter_mut().zip(&mut total[..count]) {
                    *loss += fast_ln(*total);
                    *total = 1.0 / *total;
                }
                for (label, (gradients, hessians)) in out.gradients.iter_mut().zip(&mut out.hessians).enumerate() {
                    for (row, &target) in (0..count).zip(targets) {
                        let probability = gradients[row] * total[row];
                        gradients[row] = probability - if target == label as f64 { 1.0 } else { 0.0 };
                        hessians[row] = hessian_factor * probability * (1.0 - probability);
                    }
                }
            },
        );
    }

    fn leaf_step(&self) -> LeafStep {
        LeafStep::BoundedNewton
    }
}

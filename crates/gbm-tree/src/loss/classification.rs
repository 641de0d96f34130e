//! Losses whose target is a label's index.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::numeric::math::{exp, ln, ln_ratio};
use gbm_base::numeric::simd::dispatch;
use libm::log;

use super::pointwise::{PointwiseLoss, minimiser, ratio};
use super::{BLOCK, Objective, Step, Terms, Totals};

/// The share of the weight that has a label. A label with none still needs a finite score.
fn prior(rows: &dyn Totals, label: usize) -> f64 {
    let share = rows.label_shares().get(label).copied().unwrap_or(0.0);
    if share > 0.0 { share } else { 1e-9 }
}

pub(super) struct Logistic;

impl PointwiseLoss for Logistic {
    const STEP: Step = Step::BoundedNewton;

    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        // Working from the smaller probability keeps it accurate however far out the score is.
        let sign = 2.0 * target - 1.0;
        let (margin, odds) = (sign * score, exp(-score.abs()));
        // One division serves the probabilities and ln(1 + odds).
        let inverse = 1.0 / ((1.0 + odds) * (2.0 + odds));
        let larger = (2.0 + odds) * inverse;
        let smaller = odds * larger;
        let (wrong, linear) = if margin < 0.0 { (larger, -margin) } else { (smaller, 0.0) };
        (linear + ln_ratio(odds * (1.0 + odds) * inverse), -sign * wrong, larger * smaller)
    }

    fn start(&self, rows: &dyn Totals) -> Result<f64> {
        let is_mixed = rows.label_shares().iter().all(|&share| share > 0.0);
        if rows.has_offset() && is_mixed { minimiser(rows) } else { Ok(log(prior(rows, 1) / prior(rows, 0))) }
    }
}

/// The hinge has no curvature, so each row within the margin counts as one and the others as none.
pub(super) struct Hinge;

impl PointwiseLoss for Hinge {
    #[inline(always)]
    fn at(&self, target: f64, score: f64) -> (f64, f64, f64) {
        let sign = 2.0 * target - 1.0;
        let shortfall = 1.0 - sign * score;
        if shortfall >= 0.0 { (shortfall, -sign, 1.0) } else { (0.0, 0.0, 0.0) }
    }

    /// The constant that minimises the hinge itself is 1 or -1, from which the larger class gives no gradient.
    /// This one minimises its square.
    fn start(&self, rows: &dyn Totals) -> Result<f64> {
        ratio(rows)
    }

    fn moments(&self, target: f64, score: f64) -> [f64; 2] {
        [2.0 * target - 1.0 - score, 1.0]
    }
}

/// Log loss with one score for each label.
pub(super) struct Softmax {
    pub labels: usize,
}

impl Objective for Softmax {
    fn start(&self, rows: &dyn Totals) -> Result<Vec<f64>> {
        Ok((0..self.labels).map(|label| log(prior(rows, label))).collect())
    }

    fn derive(&self, target: &[f64], rows: Range<usize>, scores: &[&[f64]], terms: &mut Terms) {
        let (target, count) = (&target[rows.clone()], rows.len().min(BLOCK));
        // Every label's tree steps at once, so the diagonal of the hessian alone would overshoot.
        let damping = self.labels as f64 / (self.labels as f64 - 1.0);
        let (mut top, mut total) = ([f64::MIN; BLOCK], [0.0; BLOCK]);
        dispatch(
            #[inline(always)]
            |_| {
                for scores in scores {
                    for (top, &score) in top.iter_mut().zip(&scores[rows.clone()]) {
                        *top = if score > *top { score } else { *top };
                    }
                }
                for (scores, powers) in scores.iter().zip(&mut terms.gradients) {
                    for (row, &score) in (0..count).zip(&scores[rows.clone()]) {
                        powers[row] = exp(score - top[row]);
                        total[row] += powers[row];
                    }
                }
                for (row, &label) in (0..count).zip(target) {
                    terms.loss[row] = top[row] - scores[label as usize][rows.start + row];
                }
                for (loss, total) in terms.loss.iter_mut().zip(&mut total[..count]) {
                    *loss += ln(*total);
                    *total = 1.0 / *total;
                }
                for (label, (gradients, hessians)) in terms.gradients.iter_mut().zip(&mut terms.hessians).enumerate() {
                    for (row, &target) in (0..count).zip(target) {
                        let probability = gradients[row] * total[row];
                        gradients[row] = probability - if target == label as f64 { 1.0 } else { 0.0 };
                        hessians[row] = damping * probability * (1.0 - probability);
                    }
                }
            },
        );
    }

    fn step(&self) -> Step {
        Step::BoundedNewton
    }
}

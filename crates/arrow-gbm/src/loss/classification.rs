//! Losses whose target is a label's index.

use std::ops::Range;

use libm::log;

use super::pointwise::{PointwiseLoss, minimiser};
use super::{BLOCK, Objective, Step, Terms};
use crate::data::Dataset;
use crate::numeric::math::{exp, ln, ln_ratio};
use crate::numeric::simd::dispatch;

/// The share of the weight that has a label. A label with none still needs a finite score.
fn prior(dataset: &Dataset, label: usize) -> f64 {
    let share = dataset.sum(|row| f64::from(dataset.target[row] == label as f64)) / dataset.total_weight();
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

    fn start(&self, dataset: &Dataset) -> f64 {
        let mixed = || dataset.target.iter().any(|&target| target != dataset.target[0]);
        if dataset.offset.is_some() && mixed() {
            minimiser(self, dataset)
        } else {
            log(prior(dataset, 1) / prior(dataset, 0))
        }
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
    fn start(&self, dataset: &Dataset) -> f64 {
        dataset.sum(|row| 2.0 * dataset.target[row] - 1.0 - dataset.offset_of(row)) / dataset.total_weight()
    }
}

/// Log loss with one score for each label.
pub(super) struct Softmax<'a> {
    pub labels: usize,
    pub dataset: &'a Dataset,
}

impl Objective for Softmax<'_> {
    fn start(&self) -> Vec<f64> {
        (0..self.labels).map(|label| log(prior(self.dataset, label))).collect()
    }

    fn derive(&self, rows: Range<usize>, scores: &[Vec<f64>], terms: &mut Terms) {
        let (target, count) = (&self.dataset.target[rows.clone()], rows.len().min(BLOCK));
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

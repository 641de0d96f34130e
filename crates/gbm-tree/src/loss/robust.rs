//! Losses without useful curvature. Trees are fitted to the gradient, and each leaf is set by a line search.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::numeric::simd::dispatch;

use super::{Moments, Objective, Step, Terms, Totals, two_moments};

/// The mean pinball loss over the levels, times `factor`. Twice the median's is the absolute error.
pub(super) struct Pinball {
    pub levels: Vec<f64>,
    pub factor: f64,
}

impl Objective for Pinball {
    fn start(&self, rows: &dyn Totals) -> Result<Vec<f64>> {
        self.levels.iter().map(|&level| Ok(rows.quantiles(level)?[0])).collect()
    }

    fn derive(&self, target: &[f64], rows: Range<usize>, scores: &[&[f64]], terms: &mut Terms) {
        let share = 1.0 / self.levels.len() as f64;
        terms.loss.fill(0.0);
        for (output, &level) in self.levels.iter().enumerate() {
            let inputs = target[rows.clone()].iter().zip(&scores[output][rows.clone()]);
            let (outputs, factor) = (terms.loss.iter_mut().zip(&mut terms.gradients[output]), self.factor);
            dispatch(
                #[inline(always)]
                |_| {
                    for ((&target, &score), (loss, gradient)) in inputs.zip(outputs) {
                        let slope = if score > target { 1.0 - level } else { -level };
                        let own = if score == target { 0.0 } else { factor * slope };
                        (*gradient, *loss) = (own, *loss + share * own * (score - target));
                    }
                },
            );
            terms.hessians[output].fill(1.0);
        }
    }

    fn step(&self) -> Step {
        Step::Search
    }

    fn search(&self, output: usize, leaves: &dyn Totals) -> Result<Vec<f64>> {
        leaves.quantiles(self.levels[output])
    }
}

pub(super) struct Huber {
    pub delta: f64,
}

impl Objective for Huber {
    fn start(&self, rows: &dyn Totals) -> Result<Vec<f64>> {
        self.search(0, rows)
    }

    fn derive(&self, target: &[f64], rows: Range<usize>, scores: &[&[f64]], terms: &mut Terms) {
        let inputs = target[rows.clone()].iter().zip(&scores[0][rows]);
        for ((target, score), (loss, gradient)) in inputs.zip(terms.loss.iter_mut().zip(&mut terms.gradients[0])) {
            *gradient = (score - target).clamp(-self.delta, self.delta);
            *loss = *gradient * (score - target - *gradient / 2.0);
        }
        terms.hessians[0].fill(1.0);
    }

    fn step(&self) -> Step {
        Step::Search
    }

    /// The pull of a row on the step, and whether the row is in the squared part.
    fn moments(&self, targets: &[f64], scores: &[f64], out: &mut Moments) -> &'static [usize] {
        two_moments(targets, scores, out, |target, score| {
            [(target - score).clamp(-self.delta, self.delta), f64::from((target - score).abs() <= self.delta)]
        })
    }

    /// The minimum is within `delta` of the median, and the gradient is linear in pieces, so Newton's method lands on it.
    fn search(&self, _: usize, leaves: &dyn Totals) -> Result<Vec<f64>> {
        let (delta, mut steps) = (self.delta, leaves.quantiles(0.5)?);
        let mut brackets: Vec<_> = steps.iter().map(|step| Some((step - delta, step + delta))).collect();
        for _ in 0..30 {
            let open: Vec<_> = steps.iter().zip(&brackets).map(|(&step, bracket)| bracket.and(Some(step))).collect();
            if open.iter().all(Option::is_none) {
                break;
            }
            for ((step, bracket), [pull, stiffness, _]) in
                steps.iter_mut().zip(&mut brackets).zip(leaves.moments(&open)?)
            {
                let Some((low, high)) = *bracket else { continue };
                let (low, high) = if pull > 0.0 { (*step, high) } else { (low, *step) };
                let newton = *step + pull / stiffness;
                let has_landed = pull == 0.0 || (newton - *step).abs() <= 1e-9 * delta;
                *bracket = (!has_landed).then_some((low, high));
                if !has_landed {
                    *step = if low < newton && newton < high { newton } else { low.midpoint(high) };
                }
            }
        }
        Ok(steps)
    }
}

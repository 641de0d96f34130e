//! Losses without useful curvature. Trees are fitted to the gradient, and each leaf is set by a line search.

use std::ops::Range;

use rayon::prelude::*;

use super::{Objective, Step, Terms};
use crate::data::Dataset;
use crate::numeric::TASK_ROWS;
use crate::numeric::math::sum;

/// A row's target less its score, and its weight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residual {
    pub value: f64,
    pub weight: f64,
}

fn residuals(dataset: &Dataset) -> Vec<Residual> {
    let residual =
        |row| Residual { value: dataset.target[row] - dataset.offset_of(row), weight: dataset.weight_of(row) };
    (0..dataset.len()).into_par_iter().with_min_len(TASK_ROWS).map(residual).collect()
}

/// The value with this share of the weight below it; between two values, the point halfway.
pub(crate) fn weighted_quantile(mut residuals: &mut [Residual], level: f64) -> f64 {
    // As integers, the weights add up the same in any order.
    let scale =
        crate::numeric::math::power_of_two_below(2e9 / residuals.iter().fold(0.0, |most, r| r.weight.max(most)));
    let units = |part: &[Residual]| {
        part.iter().map(|r| (r.weight * scale) as i64 + i64::from(r.weight * scale < 1.0)).sum::<i64>()
    };
    let mut wanted = ((units(residuals) as f64 * level) as i64).max(1);
    let mut next = None;
    while residuals.len() > 1 {
        let half = residuals.len() / 2;
        residuals.select_nth_unstable_by(half, |a, b| a.value.total_cmp(&b.value));
        let (below, above) = residuals.split_at_mut(half);
        let weight = units(below);
        if wanted <= weight {
            (next, residuals) = (Some(above[0].value), below);
        } else {
            (wanted, residuals) = (wanted - weight, above);
        }
    }
    let value = residuals.first().map_or(0.0, |residual| residual.value);
    next.filter(|_| wanted == units(residuals)).map_or(value, |next| value.midpoint(next))
}

/// The mean pinball loss over the levels, times `factor`. Twice the median's is the absolute error.
pub(super) struct Pinball<'a> {
    pub levels: &'a [f64],
    pub factor: f64,
    pub dataset: &'a Dataset,
}

impl Objective for Pinball<'_> {
    fn start(&self) -> Vec<f64> {
        let mut residuals = residuals(self.dataset);
        self.levels.iter().map(|&level| weighted_quantile(&mut residuals, level)).collect()
    }

    fn derive(&self, rows: Range<usize>, scores: &[Vec<f64>], terms: &mut Terms) {
        let share = 1.0 / self.levels.len() as f64;
        terms.loss.fill(0.0);
        for (output, &level) in self.levels.iter().enumerate() {
            let inputs = self.dataset.target[rows.clone()].iter().zip(&scores[output][rows.clone()]);
            for ((target, score), (loss, gradient)) in
                inputs.zip(terms.loss.iter_mut().zip(&mut terms.gradients[output]))
            {
                let slope = if score > target { 1.0 - level } else { -level };
                *gradient = if score == target { 0.0 } else { self.factor * slope };
                *loss += share * *gradient * (score - target);
            }
            terms.hessians[output].fill(1.0);
        }
    }

    fn step(&self) -> Step {
        Step::Search
    }

    fn search(&self, output: usize, residuals: &mut [Residual]) -> f64 {
        weighted_quantile(residuals, self.levels[output])
    }
}

pub(super) struct Huber<'a> {
    pub delta: f64,
    pub dataset: &'a Dataset,
}

impl Objective for Huber<'_> {
    fn start(&self) -> Vec<f64> {
        vec![self.search(0, &mut residuals(self.dataset))]
    }

    fn derive(&self, rows: Range<usize>, scores: &[Vec<f64>], terms: &mut Terms) {
        let inputs = self.dataset.target[rows.clone()].iter().zip(&scores[0][rows]);
        for ((target, score), (loss, gradient)) in inputs.zip(terms.loss.iter_mut().zip(&mut terms.gradients[0])) {
            *gradient = (score - target).clamp(-self.delta, self.delta);
            *loss = *gradient * (score - target - *gradient / 2.0);
        }
        terms.hessians[0].fill(1.0);
    }

    fn step(&self) -> Step {
        Step::Search
    }

    /// The minimum is within `delta` of the median, and the gradient is linear in pieces, so Newton's method lands on it.
    fn search(&self, _: usize, residuals: &mut [Residual]) -> f64 {
        let (delta, mut step) = (self.delta, weighted_quantile(residuals, 0.5));
        let (mut low, mut high) = (step - delta, step + delta);
        for _ in 0..30 {
            let pull = sum(residuals.iter().map(|r| r.weight * (r.value - step).clamp(-delta, delta)));
            let stiffness = sum(residuals.iter().map(|r| if (r.value - step).abs() <= delta { r.weight } else { 0.0 }));
            *(if pull > 0.0 { &mut low } else { &mut high }) = step;
            let newton = step + pull / stiffness;
            if pull == 0.0 || (newton - step).abs() <= 1e-9 * delta {
                break;
            }
            step = if low < newton && newton < high { newton } else { low.midpoint(high) };
        }
        step
    }
}

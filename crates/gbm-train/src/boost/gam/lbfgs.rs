//! L-BFGS: directions for minimising a loss plus a ridge penalty, from the way that recent steps changed its gradient.

use std::collections::VecDeque;

const REMEMBERED: usize = 10;

#[derive(Default)]
pub(super) struct Lbfgs {
    /// Each step, and the change in the gradient without the penalty, which may therefore change between steps.
    history: VecDeque<(Vec<f64>, Vec<f64>)>,
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(super) fn add(sum: &mut [f64], factor: f64, terms: &[f64]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

impl Lbfgs {
    pub fn remember(&mut self, step: Vec<f64>, change: Vec<f64>) {
        self.history.truncate(REMEMBERED - 1);
        self.history.push_front((step, change));
    }

    /// The step to try. `gradient` includes the `penalties`, and `curvatures` estimate the loss's own diagonal.
    pub fn step(&self, gradient: &[f64], penalties: &[f64], curvatures: &[f64]) -> Vec<f64> {
        let scaled = |values: &[f64]| -> Vec<f64> {
            values.iter().zip(penalties).zip(curvatures).map(|((value, a), b)| value / (a + b)).collect()
        };
        let (mut step, mut pairs): (Vec<f64>, _) = (gradient.iter().map(|own| -own).collect(), Vec::new());
        for (earlier, change) in &self.history {
            let change: Vec<f64> = change.iter().zip(earlier).zip(penalties).map(|((a, b), c)| a + b * c).collect();
            let product = dot(earlier, &change);
            if product > 0.0 {
                let part = dot(earlier, &step) / product;
                add(&mut step, -part, &change);
                pairs.push((earlier, change, product, part));
            }
        }
        let size = pairs.first().map_or(1.0, |(_, change, product, _)| product / dot(change, &scaled(change)));
        let mut step: Vec<f64> = scaled(&step).into_iter().map(|own| size * own).collect();
        for (earlier, change, product, part) in pairs.into_iter().rev() {
            let factor = part - dot(&change, &step) / product;
            add(&mut step, factor, earlier);
        }
        step
    }
}

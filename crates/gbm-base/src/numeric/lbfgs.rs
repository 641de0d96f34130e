//! L-BFGS for a loss plus a ridge penalty. It proposes each step from the way that recent steps changed the gradient.

use std::collections::VecDeque;

/// The number of recent steps that are remembered.
const HISTORY_LENGTH: usize = 10;

#[derive(Default)]
pub struct Lbfgs {
    /// The recent steps, with the latest first.
    history: VecDeque<PastStep>,
}

struct PastStep {
    /// The change in the coefficients.
    step: Vec<f64>,
    /// The change in the gradient of the loss alone. The penalties are left out, because they change between steps.
    loss_gradient_change: Vec<f64>,
}

/// What the first loop of the two-loop recursion passes to the second, for one past step.
/// In the usual notation these fields are `s`, `y`, `1 / rho` and `alpha`.
struct Correction<'a> {
    step: &'a [f64],
    gradient_change: Vec<f64>,
    curvature: f64,
    alpha: f64,
}

impl Lbfgs {
    pub fn remember(&mut self, step: Vec<f64>, loss_gradient_change: Vec<f64>) {
        self.history.truncate(HISTORY_LENGTH - 1);
        self.history.push_front(PastStep { step, loss_gradient_change });
    }

    /// Returns the step to try, by the two-loop recursion with a diagonal preconditioner.
    ///
    /// `gradient` includes the `penalties`. `hessian_diagonal` is an estimate for the loss alone.
    pub fn propose_step(&self, gradient: &[f64], penalties: &[f64], hessian_diagonal: &[f64]) -> Vec<f64> {
        let precondition = |values: &[f64]| -> Vec<f64> {
            let entries = values.iter().zip(penalties).zip(hessian_diagonal);
            entries.map(|((value, penalty), hessian)| value / (penalty + hessian)).collect()
        };

        let mut direction: Vec<f64> = gradient.iter().map(|derivative| -derivative).collect();
        let mut corrections = Vec::new();
        for PastStep { step, loss_gradient_change } in &self.history {
            let entries = loss_gradient_change.iter().zip(step).zip(penalties);
            let gradient_change: Vec<f64> = entries.map(|((change, step), penalty)| change + step * penalty).collect();
            let curvature = dot(step, &gradient_change);
            // A step along which the loss did not curve upward could turn the direction uphill, so it is skipped.
            if curvature > 0.0 {
                let alpha = dot(step, &direction) / curvature;
                add_scaled(&mut direction, -alpha, &gradient_change);
                corrections.push(Correction { step, gradient_change, curvature, alpha });
            }
        }

        // The preconditioner is scaled to match the curvature along the latest step.
        let scale = corrections.first().map_or(1.0, |latest| {
            latest.curvature / dot(&latest.gradient_change, &precondition(&latest.gradient_change))
        });
        let mut direction: Vec<f64> = precondition(&direction).into_iter().map(|value| scale * value).collect();

        for Correction { step, gradient_change, curvature, alpha } in corrections.into_iter().rev() {
            let beta = dot(&gradient_change, &direction) / curvature;
            add_scaled(&mut direction, alpha - beta, step);
        }
        direction
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Adds `factor` times `addend` to `sum`.
pub fn add_scaled(sum: &mut [f64], factor: f64, addend: &[f64]) {
    sum.iter_mut().zip(addend).for_each(|(sum, value)| *sum += factor * value);
}

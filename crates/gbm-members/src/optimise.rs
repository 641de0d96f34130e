//! Two ways to minimise a loss: L-BFGS for exact gradients, and Adam for noisy ones.

use gbm_base::numeric::lbfgs::{Lbfgs, dot};
use gbm_base::numeric::simd::dispatch;

/// A step is halved at most this many times before the search gives up.
const MAX_HALVINGS: i32 = 8;
/// The search ends once a step lowers the loss by less than this fraction.
const TOLERANCE: f64 = 2e-5;

/// Moves `point` towards a minimum, and returns the loss there. `evaluate` returns the loss and its gradient.
/// The second derivatives should be near 1.
pub(crate) fn minimise(point: &mut Vec<f64>, max_steps: usize, evaluate: impl Fn(&[f64]) -> (f64, Vec<f64>)) -> f64 {
    let (no_penalties, unit_hessians) = (vec![0.0; point.len()], vec![1.0; point.len()]);
    let (mut lbfgs, (mut loss, mut gradient)) = (Lbfgs::default(), evaluate(point));
    for _ in 0..max_steps {
        let direction = lbfgs.propose_step(&gradient, &no_penalties, &unit_hessians);
        let try_step = |halvings: i32| {
            let step: Vec<f64> = direction.iter().map(|value| value / f64::from(1 << halvings)).collect();
            let moved: Vec<f64> = point.iter().zip(&step).map(|(value, step)| value + step).collect();
            let (new_loss, new_gradient) = evaluate(&moved);
            (new_loss < loss).then_some((step, moved, new_loss, new_gradient))
        };
        if -dot(&direction, &gradient) <= TOLERANCE * loss.abs() {
            break;
        }
        let Some((step, moved, new_loss, new_gradient)) = (0..=MAX_HALVINGS).find_map(try_step) else { break };
        lbfgs.remember(step, new_gradient.iter().zip(&gradient).map(|(new, old)| new - old).collect());
        (*point, loss, gradient) = (moved, new_loss, new_gradient);
    }
    loss
}

/// The state of Adam (Kingma and Ba, 2015) for one list of parameters.
pub(crate) struct Adam {
    /// The fraction of each moment that the latest gradient makes up.
    updates: [f32; 2],
    /// The running means of the gradients and of their squares.
    moments: [Vec<f32>; 2],
    /// The running mean of 1, by which each moment is divided.
    corrections: [f32; 2],
}

impl Adam {
    pub fn new(n_parameters: usize, updates: [f32; 2]) -> Self {
        Self { updates, moments: [vec![0.0; n_parameters], vec![0.0; n_parameters]], corrections: [0.0; 2] }
    }

    /// Takes one step. Each parameter also shrinks by `rate * decay` of itself.
    pub fn step(&mut self, parameters: &mut [f32], gradients: &[f32], rate: f32, decay: f32) {
        // This keeps the moments of an unused parameter from becoming subnormal, which is slow.
        const TINY_GRADIENT: f32 = 1e-12;
        const EPSILON: f32 = 1e-7;
        let (updates, [means, squares]) = (self.updates, &mut self.moments);
        self.corrections =
            [0, 1].map(|index| self.corrections[index] + updates[index] * (1.0 - self.corrections[index]));
        let (corrected_rate, kept) = (rate * self.corrections[1].sqrt() / self.corrections[0], 1.0 - rate * decay);
        dispatch(
            #[inline(always)]
            |_| {
                let moments = means.iter_mut().zip(squares);
                for ((parameter, gradient), (mean, square)) in parameters.iter_mut().zip(gradients).zip(moments) {
                    let gradient = gradient + TINY_GRADIENT;
                    *mean += updates[0] * (gradient - *mean);
                    *square += updates[1] * (gradient * gradient - *square);
                    *parameter = kept * *parameter - corrected_rate * *mean / (square.sqrt() + EPSILON);
                }
            },
        );
    }
}

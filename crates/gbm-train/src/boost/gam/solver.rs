//! Finds the GAM's coefficients by L-BFGS, and learns their ridge penalties every few steps along the way.

use gbm_base::Result;
use gbm_base::numeric::lbfgs::{Lbfgs, add_scaled, dot};
use gbm_tree::loss::LeafStep;

use super::prior::Prior;
use super::regression::{Derivatives, Regression};
use crate::boost::scores::Scores;

const MAX_STEPS: usize = 40;
/// The prior is updated once in this many steps, from the second such interval on.
const STEPS_PER_PRIOR_UPDATE: usize = 3;
/// The solver takes at least this many steps before it can count as converged, so that the prior has time to settle.
const MIN_STEPS: usize = 3 * STEPS_PER_PRIOR_UPDATE;
/// A step is negligible if it promises to lower the mean loss by less than this fraction of the dispersion.
const MIN_DESCENT_FRACTION: f64 = 3e-4;
/// Under a loss with bounded steps, the raw scores are expected to have at most this variance.
const MAX_BOUNDED_VARIANCE: f64 = 4.0;

const MAX_LINE_SEARCH_TRIES: usize = 4;
/// The line search accepts a point whose upward slope is at most this fraction of the downward slope at the start.
const MAX_OVERSHOOT: f64 = 0.7;
/// Each try of the line search keeps at least this fraction of the previous try's length.
const MIN_SHRINK_FACTOR: f64 = 0.05;

/// Some coefficients, and the derivatives at them.
pub(super) struct Solution {
    pub coefficients: Vec<f64>,
    pub derivatives: Derivatives,
}

impl Solution {
    /// Returns the gradient of the loss plus the ridge penalty.
    fn penalised_gradient(&self, penalties: &[f64]) -> Vec<f64> {
        let entries = self.derivatives.gradient.iter().zip(&self.coefficients).zip(penalties);
        entries.map(|((derivative, coefficient), penalty)| derivative + coefficient * penalty).collect()
    }
}

/// Minimises the penalised loss, starting from coefficients of 0. The training rows' scores are left at the solution.
pub(super) fn solve(regression: &mut Regression, scores: &mut Scores, starting_loss: f64) -> Result<Solution> {
    let task = &regression.dataset.task;
    let (rows, outputs) = (scores.rows as f64, task.outputs as f64);
    let has_bounded_steps = scores.objective.leaf_step() == LeafStep::BoundedNewton;
    // A probability sets its own variance, so there is no noise level to estimate from the residuals.
    let has_fixed_dispersion = task.objective.is_classifier() || task.objective.has_logit_link();

    let derivatives = regression.derivatives(scores, starting_loss)?;
    let starting_dispersion = derivatives.dispersion;
    let mut prior = starting_prior(regression, &derivatives, rows, has_bounded_steps);
    let mut penalties = prior.penalties(starting_dispersion);
    let mut solution = Solution { coefficients: vec![0.0; penalties.len()], derivatives };
    let mut lbfgs = Lbfgs::default();
    // The effective degrees of freedom of one output's coefficients.
    let mut degrees_of_freedom = 0.0;
    let mut negligible_steps = 0;

    for step_number in 1..=MAX_STEPS {
        let hessian_diagonal = estimate_hessian_diagonal(&solution.derivatives, &regression.mean_squares);
        if step_number % STEPS_PER_PRIOR_UPDATE == 0 && step_number > STEPS_PER_PRIOR_UPDATE {
            degrees_of_freedom = prior.update(&solution.coefficients, &penalties, &hessian_diagonal) / outputs;
        }
        // The residuals of fitted rows understate the noise, so this corrects for the degrees of freedom.
        let noise_dispersion = solution.derivatives.dispersion / (1.0 - degrees_of_freedom / rows).max(0.5);
        penalties = prior.penalties(if has_fixed_dispersion { starting_dispersion } else { noise_dispersion });

        let gradient = solution.penalised_gradient(&penalties);
        let mut step = lbfgs.propose_step(&gradient, &penalties, &hessian_diagonal);
        if has_bounded_steps {
            bound_step(&mut step, &regression.mean_squares, outputs);
        }
        let slope = dot(&gradient, &step);
        let is_negligible = -slope < MIN_DESCENT_FRACTION * solution.derivatives.dispersion * rows;
        negligible_steps = if is_negligible { negligible_steps + 1 } else { 0 };
        // The steps must have stayed negligible across an update of the prior.
        let has_converged = negligible_steps > STEPS_PER_PRIOR_UPDATE && step_number > MIN_STEPS;
        let is_downhill = slope.is_finite() && slope < 0.0;
        if has_converged || !is_downhill {
            break;
        }

        let old_gradient = solution.derivatives.gradient.clone();
        let length = line_search(regression, scores, &mut solution, &penalties, &step, slope)?;
        let gradients = solution.derivatives.gradient.iter().zip(old_gradient);
        let gradient_change = gradients.map(|(new, old)| new - old).collect();
        lbfgs.remember(step.iter().map(|change| length * change).collect(), gradient_change);
    }
    Ok(solution)
}

/// Returns a prior in which the terms explain half of the target's variance, in equal parts.
fn starting_prior(regression: &Regression, derivatives: &Derivatives, rows: f64, has_bounded_steps: bool) -> Prior {
    let (outputs, terms) = (regression.dataset.task.outputs, &regression.terms);
    // This is the target's variance in the units of the raw scores.
    let mut variance = derivatives.dispersion * rows * outputs as f64 / derivatives.hessian_sums.iter().sum::<f64>();
    if has_bounded_steps {
        variance = variance.min(MAX_BOUNDED_VARIANCE);
    }
    Prior::new(terms.iter().map(|term| term.kinds.clone()), outputs, variance / (2 * terms.len()) as f64)
}

/// Returns the loss's second derivative with respect to each coefficient, as if all rows had the same hessian.
fn estimate_hessian_diagonal(derivatives: &Derivatives, mean_squares: &[f64]) -> Vec<f64> {
    let hessian_sums = derivatives.hessian_sums.iter();
    hessian_sums.flat_map(|sum| mean_squares.iter().map(move |mean_square| sum * mean_square)).collect()
}

/// Shortens `step`, if need be, so that it changes the raw scores by a root mean square of about 1 at most.
fn bound_step(step: &mut [f64], mean_squares: &[f64], outputs: f64) {
    let entries = step.iter().zip(mean_squares.iter().cycle());
    let squared_length: f64 = entries.map(|(change, mean_square)| change * change * mean_square).sum();
    if squared_length > outputs {
        step.iter_mut().for_each(|change| *change /= (squared_length / outputs).sqrt());
    }
}

/// Moves `solution` and the scores along `step`, and returns the fraction of the step that was taken.
///
/// It tries the whole step first. If that overshoots the minimum by much, it backs off by the secant method.
/// `starting_slope` is the derivative of the penalised loss along the step, and must be negative.
fn line_search(
    regression: &mut Regression,
    scores: &mut Scores,
    solution: &mut Solution,
    penalties: &[f64],
    step: &[f64],
    starting_slope: f64,
) -> Result<f64> {
    let (mut length, mut next_length) = (0.0, 1.0);
    for _ in 0..MAX_LINE_SEARCH_TRIES {
        let change: Vec<f64> = step.iter().map(|full_change| (next_length - length) * full_change).collect();
        add_scaled(&mut solution.coefficients, 1.0, &change);
        solution.derivatives = regression.apply_change(scores, &change)?;
        length = next_length;

        let slope = dot(&solution.penalised_gradient(penalties), step);
        if slope <= -MAX_OVERSHOOT * starting_slope {
            break;
        }
        next_length = length * (starting_slope / (starting_slope - slope)).max(MIN_SHRINK_FACTOR);
    }
    Ok(length)
}

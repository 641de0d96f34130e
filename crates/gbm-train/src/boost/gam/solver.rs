//! Finds the coefficients of the additive model, and their penalties along with them.

use gbm_base::Result;
use gbm_tree::loss::Step;

use super::lbfgs::{Lbfgs, add, dot};
use super::prior::Prior;
use super::regression::{Regression, Slope};
use crate::boost::Scores;

const MAX_STEPS: usize = 40;
/// The penalties are learned again after so many steps.
const STEPS_FOR_A_PRIOR: usize = 3;
/// A step that promises less than this share of the loss changes nothing that matters.
const MIN_DESCENT: f64 = 3e-4;

/// The coefficients, and the slope at them. It moves the training rows' scores there.
pub(super) fn solve(regression: &mut Regression, scores: &mut Scores, loss: f64) -> Result<(Vec<f64>, Slope)> {
    let (task, rows, squares) = (&regression.dataset.task, scores.rows as f64, regression.squares.clone());
    let (outputs, is_bounded) = (task.outputs as f64, scores.objective.step() == Step::BoundedNewton);
    let mut slope = regression.slope(scores, loss)?;
    let first_dispersion = slope.dispersion;
    // At first the terms are taken to share half of the target's variance equally.
    let variance = first_dispersion * rows * outputs / slope.curvatures.iter().sum::<f64>();
    let variance = if is_bounded { variance.min(4.0) } else { variance } / (2 * regression.terms.len()) as f64;
    let mut prior = Prior::new(regression.terms.iter().map(|term| term.kinds.clone()), task.outputs, variance);

    let mut penalties = prior.penalties(first_dispersion);
    let (mut coefficients, mut lbfgs, mut freedom, mut calm) = (vec![0.0; penalties.len()], Lbfgs::default(), 0.0, 0);
    for steps in 1..=MAX_STEPS {
        let curvatures: Vec<f64> =
            slope.curvatures.iter().flat_map(|total| squares.iter().map(move |square| total * square)).collect();
        if steps % STEPS_FOR_A_PRIOR == 0 && steps > STEPS_FOR_A_PRIOR {
            freedom = prior.update(&coefficients, &penalties, &curvatures) / outputs;
        }
        let residual_dispersion = slope.dispersion / (1.0 - freedom / rows).max(0.5);
        penalties = prior.penalties(if task.objective.is_classifier() || task.objective.has_logit_link() {
            first_dispersion
        } else {
            residual_dispersion
        });

        let gradient = penalized(&slope, &coefficients, &penalties);
        let mut step = lbfgs.step(&gradient, &penalties, &curvatures);
        let size = step.iter().zip(squares.iter().cycle()).map(|(own, square)| own * own * square).sum::<f64>();
        if is_bounded && size > outputs {
            step.iter_mut().for_each(|own| *own /= (size / outputs).sqrt());
        }
        let descent = dot(&gradient, &step);
        calm = if -descent < MIN_DESCENT * slope.dispersion * rows { calm + 1 } else { 0 };
        if !(descent.is_finite() && descent < 0.0) || (calm > STEPS_FOR_A_PRIOR && steps > 3 * STEPS_FOR_A_PRIOR) {
            break;
        }

        // Where the step overshoots by much, part of it is taken back.
        let (mut taken, mut share, before) = (0.0, 1.0, slope.gradient.clone());
        for _ in 0..4 {
            let change: Vec<f64> = step.iter().map(|own| (share - taken) * own).collect();
            add(&mut coefficients, 1.0, &change);
            slope = regression.step(scores, &change)?;
            let ascent = dot(&penalized(&slope, &coefficients, &penalties), &step);
            (taken, share) = (share, share * (descent / (descent - ascent)).max(0.05));
            if ascent <= -0.7 * descent {
                break;
            }
        }
        let change = slope.gradient.iter().zip(before).map(|(new, old)| new - old).collect();
        lbfgs.remember(step.iter().map(|own| taken * own).collect(), change);
    }
    Ok((coefficients, slope))
}

fn penalized(slope: &Slope, coefficients: &[f64], penalties: &[f64]) -> Vec<f64> {
    slope.gradient.iter().zip(coefficients).zip(penalties).map(|((own, at), penalty)| own + at * penalty).collect()
}

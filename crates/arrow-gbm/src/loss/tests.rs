//! The derivatives against finite differences, and the starting scores against their neighbours.

use super::*;

/// An objective with its outputs, a maker of targets, and the factor from its derivatives to those of its loss.
type Case = (ObjectiveKind, usize, fn(f64) -> f64, f64);

fn objectives() -> Vec<Case> {
    let count = |u: f64| (u * u * 6.0).floor();
    vec![
        (ObjectiveKind::SquaredError, 1, |u| 6.0 * u - 2.0, 2.0),
        (ObjectiveKind::AbsoluteError, 1, |u| 6.0 * u * u, 1.0),
        (ObjectiveKind::Huber { delta: 0.7 }, 1, |u| 6.0 * u * u, 1.0),
        (ObjectiveKind::Quantile { levels: vec![0.1, 0.8] }, 2, |u| 6.0 * u * u, 0.5),
        (ObjectiveKind::Poisson, 1, count, 2.0),
        (ObjectiveKind::Gamma, 1, |u| 0.1 + 5.0 * u, 2.0),
        (ObjectiveKind::Tweedie { power: 1.3 }, 1, count, 2.0),
        (ObjectiveKind::LogLoss, 1, |u| f64::from(u > 0.7), 1.0),
        (ObjectiveKind::LogLoss, 3, |u| (u * u * 3.0).floor(), 1.0),
        (ObjectiveKind::Hinge, 1, |u| f64::from(u > 0.7), 1.0),
    ]
}

fn draw(random: &mut fastrand::Rng, make: impl Fn(f64) -> f64) -> Vec<f64> {
    (0..BLOCK).map(|_| make(random.f64())).collect()
}

fn terms(objective_fn: &dyn Objective, scores: &[Vec<f64>]) -> Terms {
    let mut terms = Terms::new(scores.len());
    objective_fn.derive(0..BLOCK, scores, &mut terms);
    terms
}

#[test]
fn derivatives_match_finite_differences() {
    const STEP: f64 = 1e-6;
    let mut random = fastrand::Rng::with_seed(5);
    for (objective, outputs, target, factor) in objectives() {
        let dataset = Dataset { target: draw(&mut random, target), ..Dataset::default() };
        let objective_fn = super::objective(&objective, outputs, None, super::Gain::Exponential, &dataset);
        let scores: Vec<Vec<f64>> = (0..outputs).map(|_| draw(&mut random, |u| 6.0 * u - 3.0)).collect();
        let damping = match objective {
            ObjectiveKind::Poisson => Some(2.0),
            ObjectiveKind::LogLoss if outputs == 3 => Some(1.5),
            ObjectiveKind::Hinge => None,
            _ => (objective_fn.step() != Step::Search).then_some(1.0),
        };
        for output in 0..outputs {
            let [below, at, above] = [-STEP, 0.0, STEP].map(|shift| {
                let mut moved = scores.clone();
                moved[output].iter_mut().for_each(|score| *score += shift);
                terms(&*objective_fn, &moved)
            });
            for row in 0..BLOCK {
                let slope = (above.loss[row] - below.loss[row]) / (2.0 * STEP);
                assert!((slope - factor * at.gradients[output][row]).abs() < 1e-5, "{objective:?}");
                let curvature = (above.gradients[output][row] - below.gradients[output][row]) / (2.0 * STEP);
                let agrees =
                    damping.is_none_or(|damping| (damping * curvature - at.hessians[output][row]).abs() < 1e-5);
                assert!(agrees, "{objective:?}");
            }
        }
    }
}

#[test]
fn the_ranking_pair_matches_finite_differences() {
    let loss = |lead: f64| (-lead).exp().ln_1p();
    for lead in [-4.0, -0.3, 0.0, 2.5] {
        let ((gradient, hessian), step) = (ranking::pair(lead), 1e-4);
        assert!((gradient - (loss(lead + step) - loss(lead - step)) / (2.0 * step)).abs() < 1e-7);
        assert!((hessian - (loss(lead + step) - 2.0 * loss(lead) + loss(lead - step)) / (step * step)).abs() < 1e-6);
    }
}

#[test]
fn the_start_minimises_the_loss_with_weights_and_offsets() {
    let mut random = fastrand::Rng::with_seed(6);
    for (objective, outputs, target, _) in objectives().into_iter().filter(|case| case.0 != ObjectiveKind::Hinge) {
        let (target, weight) = (draw(&mut random, target), Some(draw(&mut random, |u| 0.1 + 9.0 * u)));
        let offset = (outputs < 3).then(|| draw(&mut random, |u| u - 0.2));
        let dataset = Dataset { target, weight, offset, ..Dataset::default() };
        let objective_fn = super::objective(&objective, outputs, None, super::Gain::Exponential, &dataset);
        let total = |start: &[f64]| {
            let scores = |score: &f64| (0..BLOCK).map(|row| score + dataset.offset_of(row)).collect();
            let terms = terms(&*objective_fn, &start.iter().map(scores).collect::<Vec<_>>());
            dataset.sum(|row| terms.loss[row])
        };
        for (output, shift) in (0..outputs).flat_map(|output| [(output, -1e-3), (output, 1e-3)]) {
            let mut moved = objective_fn.start();
            moved[output] += shift;
            assert!(total(&objective_fn.start()) <= total(&moved), "{objective:?}");
        }
    }
}

#[test]
fn a_weighted_quantile_is_that_of_repeated_values() {
    let quantile = |pairs: &[(f64, f64)], level| {
        weighted_quantile(
            &mut pairs.iter().map(|&(value, weight)| Residual { value, weight }).collect::<Vec<_>>(),
            level,
        )
    };
    assert_eq!(quantile(&[(4.0, 1.0), (1.0, 1.0), (2.0, 1.0), (9.0, 1.0)], 0.5), 3.0);
    assert_eq!(quantile(&[(4.0, 1.0), (1.0, 1.0), (2.0, 1.0), (9.0, 4.0)], 0.5), 9.0);
    assert_eq!(quantile(&[(4.0, 1.0), (1.0, 3.0), (2.0, 5.0), (9.0, 1.0)], 0.25), 1.0);
}

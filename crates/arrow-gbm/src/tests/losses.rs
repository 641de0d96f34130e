//! Checks each loss's derivatives against finite differences, and that its starting scores minimise it.

use gbm_model::model::ObjectiveKind;
use gbm_tree::loss::{self, BLOCK_ROWS, LeafStep, LossBlock, Objective, RelevanceGain};

use crate::tests::tables::{fit, numbers, options};

struct Case {
    objective: ObjectiveKind,
    outputs: usize,
    /// Turns a uniform number into a valid target.
    make_target: fn(f64) -> f64,
    /// The derivative of the reported loss, over the gradient that the objective returns.
    gradient_factor: f64,
}

fn cases() -> Vec<Case> {
    let case = |objective, outputs, make_target: fn(f64) -> f64, gradient_factor| Case {
        objective,
        outputs,
        make_target,
        gradient_factor,
    };
    let count = |u: f64| (u * u * 6.0).floor();
    vec![
        case(ObjectiveKind::SquaredError, 1, |u| 6.0 * u - 2.0, 2.0),
        case(ObjectiveKind::AbsoluteError, 1, |u| 6.0 * u * u, 1.0),
        case(ObjectiveKind::Huber { delta: 0.7 }, 1, |u| 6.0 * u * u, 1.0),
        case(ObjectiveKind::Quantile { levels: vec![0.1, 0.8] }, 2, |u| 6.0 * u * u, 0.5),
        case(ObjectiveKind::Poisson, 1, count, 2.0),
        case(ObjectiveKind::Gamma, 1, |u| 0.1 + 5.0 * u, 2.0),
        case(ObjectiveKind::Tweedie { power: 1.3 }, 1, count, 2.0),
        case(ObjectiveKind::LogLoss, 1, |u| f64::from(u > 0.7), 1.0),
        case(ObjectiveKind::LogLoss, 3, |u| (u * u * 3.0).floor(), 1.0),
        case(ObjectiveKind::Hinge, 1, |u| f64::from(u > 0.7), 1.0),
    ]
}

fn draw(random: &mut fastrand::Rng, make: impl Fn(f64) -> f64) -> Vec<f64> {
    (0..BLOCK_ROWS).map(|_| make(random.f64())).collect()
}

fn terms(objective: &dyn Objective, target: &[f64], scores: &[Vec<f64>]) -> LossBlock {
    let mut terms = LossBlock::new(scores.len());
    objective.evaluate_block(target, 0..BLOCK_ROWS, &scores.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut terms);
    terms
}

#[test]
fn derivatives_match_finite_differences() {
    const STEP: f64 = 1e-6;
    let mut random = fastrand::Rng::with_seed(5);
    for Case { objective, outputs, make_target, gradient_factor } in cases() {
        let target = draw(&mut random, make_target);
        let objective_fn = loss::build_objective(&objective, outputs, None, RelevanceGain::Exponential);
        let scores: Vec<Vec<f64>> = (0..outputs).map(|_| draw(&mut random, |u| 6.0 * u - 3.0)).collect();
        // This is the hessian over the true second derivative, or `None` if the hessian is not a second derivative.
        let hessian_factor = match objective {
            ObjectiveKind::Poisson => Some(2.0),
            ObjectiveKind::LogLoss if outputs == 3 => Some(1.5),
            ObjectiveKind::Hinge => None,
            _ => (objective_fn.leaf_step() != LeafStep::LineSearch).then_some(1.0),
        };
        for output in 0..outputs {
            let [below, at, above] = [-STEP, 0.0, STEP].map(|shift| {
                let mut moved = scores.clone();
                moved[output].iter_mut().for_each(|score| *score += shift);
                terms(&*objective_fn, &target, &moved)
            });
            for row in 0..BLOCK_ROWS {
                let slope = (above.loss[row] - below.loss[row]) / (2.0 * STEP);
                assert!((slope - gradient_factor * at.gradients[output][row]).abs() < 1e-5, "{objective:?}");
                let curvature = (above.gradients[output][row] - below.gradients[output][row]) / (2.0 * STEP);
                let agrees = hessian_factor
                    .is_none_or(|hessian_factor| (hessian_factor * curvature - at.hessians[output][row]).abs() < 1e-5);
                assert!(agrees, "{objective:?}");
            }
        }
    }
}

#[test]
fn the_starting_scores_minimise_the_loss_with_weights_and_offsets() {
    let mut random = fastrand::Rng::with_seed(6);
    for Case { objective, outputs, make_target, .. } in cases() {
        if objective == ObjectiveKind::Hinge {
            continue;
        }
        let (target, weight) = (draw(&mut random, make_target), draw(&mut random, |u| 0.1 + 9.0 * u));
        let offset = draw(&mut random, |u| if outputs < 3 { u - 0.2 } else { 0.0 });
        let objective_fn = loss::build_objective(&objective, outputs, None, RelevanceGain::Exponential);
        let total_loss = |start: &[f64]| {
            let scores = |score: &f64| offset.iter().map(|offset| score + offset).collect();
            let terms = terms(&*objective_fn, &target, &start.iter().map(scores).collect::<Vec<_>>());
            terms.loss.iter().zip(&weight).map(|(loss, weight)| loss * weight).sum::<f64>()
        };
        let start = starting_scores(&objective, &target, &weight, (outputs < 3).then_some(&offset));
        for (output, shift) in (0..outputs).flat_map(|output| [(output, -1e-3), (output, 1e-3)]) {
            let mut moved = start.clone();
            moved[output] += shift;
            assert!(total_loss(&start) <= total_loss(&moved), "{objective:?}");
        }
    }
}

#[test]
fn a_weighted_quantile_equals_the_quantile_of_repeated_values() {
    let quantile = |weights: [f64; 4], level| {
        starting_scores(&ObjectiveKind::Quantile { levels: vec![level] }, &[4.0, 1.0, 2.0, 9.0], &weights, None)[0]
    };
    assert_eq!(quantile([1.0; 4], 0.5), 3.0);
    assert_eq!(quantile([1.0, 1.0, 1.0, 4.0], 0.5), 9.0);
    assert_eq!(quantile([1.0, 3.0, 5.0, 1.0], 0.25), 1.0);
}

/// Returns the scores of a model with no trees.
fn starting_scores(objective: &ObjectiveKind, target: &[f64], weight: &[f64], offset: Option<&Vec<f64>>) -> Vec<f64> {
    let column = |name, values: &[f64]| numbers(name, values.iter().copied());
    let mut options = options(serde_json::json!({"objective": objective.name(), "n_trees": 0}));
    options = match objective {
        ObjectiveKind::Huber { delta } => options.with("huber_delta", *delta),
        ObjectiveKind::Quantile { levels } => options.with("quantile", levels.clone()),
        ObjectiveKind::Tweedie { power } => options.with("tweedie_power", *power),
        _ => options,
    };
    options = options.with_column("weight", column("w", weight));
    options = offset.into_iter().fold(options, |options, offset| options.with_column("offset", column("o", offset)));
    fit(&column("y", target), &[column("x", weight)], &options).inner.data.base_scores.clone()
}

//! Checks each built-in loss: its derivatives, its starting scores, that it learns, and that it survives an export.

use gbm_interop::export::{check_exportable, to_lightgbm};
use gbm_model::model::ObjectiveKind;
use gbm_model::options::declared::PARAMETERS;
use gbm_tree::loss::{self, BLOCK_ROWS, LeafStep, LossBlock, Objective, RelevanceGain};

use crate::tests::tables::{fit, numbers, predict};
use crate::{Model, Options};

struct Case {
    objective: ObjectiveKind,
    outputs: usize,
    /// Turns a uniform number into a valid target.
    make_target: fn(f64) -> f64,
    /// The derivative of the reported loss, divided by the gradient that the objective returns.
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
        // This is the hessian divided by the true second derivative, or `None` if the two are unrelated.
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

#[test]
fn every_objective_of_single_rows_has_a_case() {
    for name in ObjectiveKind::NAMES.iter().filter(|name| !["lambdarank", "cox"].contains(name)) {
        assert!(cases().iter().any(|case| case.objective.name() == *name), "add '{name}' to `cases`");
    }
}

/// A loss whose hessian vanishes for large residuals fails this, unless it uses a line search.
#[test]
fn every_regression_learns_a_target_of_any_scale() {
    let features = [numbers("x", (0..400).map(|row| f64::from(row % 4)))];
    for Case { objective, .. } in cases().into_iter().filter(|case| case.objective.predicts_the_target()) {
        for scale in [1e-4, 1.0, 1e4] {
            let targets: Vec<f64> = (0..400).map(|row| scale * f64::from(1 + row % 4)).collect();
            let options = Options::new().with("objective", objective.name()).with("n_trees", 200);
            let model = fit(&numbers("y", targets.clone()), &features, &options);
            for (prediction, target) in predict(&model, &features, &Options::new()).into_iter().zip(targets) {
                assert!((prediction / target - 1.0).abs() < 0.05, "{objective:?}: {prediction} for {target}");
            }
        }
    }
}

#[test]
fn an_objective_that_is_exported_to_lightgbm_is_imported_with_its_parameter() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut n_exported = 0;
    for Case { objective, make_target, .. } in cases() {
        let target = draw(&mut random, make_target);
        let options = options_for(&objective).with("n_trees", 2);
        let data = fit(&numbers("y", target.clone()), &[numbers("x", target)], &options).inner.data;
        if let Ok(text) = check_exportable(&data, "lightgbm").and_then(|()| to_lightgbm(&data)) {
            assert_eq!(Model::from_lightgbm(text.as_bytes(), &Options::new()).unwrap().inner.data.objective, objective);
            n_exported += 1;
        }
    }
    assert!(n_exported >= 8);
}

/// Returns the options that choose an objective, with its parameter.
fn options_for(objective: &ObjectiveKind) -> Options {
    let options = Options::new().with("objective", objective.name());
    match PARAMETERS.iter().find(|(owner, ..)| *owner == objective.name()) {
        Some((_, option, _)) if option.takes_list() => options.with(option.name(), objective.parameters()),
        Some((_, option, _)) => options.with(option.name(), objective.parameters()[0]),
        None => options,
    }
}

/// Returns the scores of a model with no trees.
fn starting_scores(objective: &ObjectiveKind, target: &[f64], weight: &[f64], offset: Option<&Vec<f64>>) -> Vec<f64> {
    let column = |name, values: &[f64]| numbers(name, values.iter().copied());
    let mut options = options_for(objective).with("n_trees", 0);
    options = options.with_column("weight", column("w", weight));
    options = offset.into_iter().fold(options, |options, offset| options.with_column("offset", column("o", offset)));
    fit(&column("y", target), &[column("x", weight)], &options).inner.data.base_scores.clone()
}

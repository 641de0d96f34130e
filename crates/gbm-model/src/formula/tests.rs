//! Compares compiled programs with the slow evaluator of the syntax tree, and their derivatives with finite
//! differences.

use fastrand::Rng;
use gbm_base::ErrorKind;

use super::graph::Graph;
use super::program::Program;
use super::*;

fn random_expression(random: &mut Rng, depth: usize) -> String {
    if depth == 0 {
        return ["target", "prediction", "Prediction", "0", "1", "2", "0.5", "3e-1"][random.usize(..8)].into();
    }
    let [a, b, c] = [(); 3].map(|()| random_expression(random, depth - 1));
    match random.usize(..17) {
        0 => format!("({a} + {b})"),
        1 => format!("({a} - {b})"),
        2 | 3 => format!("({a} * {b})"),
        4 => format!("({a} / (2 + abs({b})))"),
        5 => format!("(- {a})"),
        6 => format!("sqrt(1 + power({a}, 2))"),
        7 => format!("ln(1 + exp(least({a}, 5)))"),
        8 => format!("power(1 + abs({a}), least(greatest({b}, -2), 2))"),
        9 => format!("POWER({a}, {})", random.i32(0..4)),
        10 => format!("greatest({a}, {b}, {c})"),
        11 => format!("CASE WHEN {a} < 0.71 OR NOT {b} >= 1.13 THEN {b} WHEN {c} <> 0 THEN {c} ELSE {a} END"),
        12 => format!("CASE WHEN {a} NOT BETWEEN 0.31 AND 1.7 AND target > 0.4 THEN {b} ELSE {c} END"),
        13 => format!("(ln(prediction) * {a})"),
        14 => format!("(ln(1 - prediction) + {a})"),
        15 => format!("(power(prediction, -1.5) + power(abs({a}) + 1, -2))"),
        _ => format!("CASE 1 WHEN 2 THEN {a} WHEN 1 THEN {b} ELSE {c} END"),
    }
}

#[test]
fn random_formulas_and_their_derivatives() {
    const STEP: f64 = 1e-5;
    let (mut random, mut compared, mut kinks) = (Rng::with_seed(1), 0, 0);
    for _ in 0..1_500 {
        let depth = random.usize(1..4);
        let (text, link) =
            (random_expression(&mut random, depth), [Link::Identity, Link::Log, Link::Logit][random.usize(..3)]);
        let Ok(syntax) = parse::parse(&text) else {
            assert!(!text.to_lowercase().contains("prediction") || text.len() > 2_000, "{text}");
            continue;
        };
        let (mut graph, loss) = Graph::from_syntax(&syntax, link);
        let gradient = graph.derivative(loss);
        let hessian = graph.derivative(gradient);
        let program = Program::compile(&graph, &[loss, gradient, hessian]);
        let rows = random.usize(1..300);
        let [targets, scores] = [(); 2].map(|()| (0..rows).map(|_| 3.0 * random.f64() - 1.0).collect::<Vec<_>>());
        let [below, at, above] = [-STEP, 0.0, STEP].map(|shift| {
            let (mut results, scores) = ([(); 3].map(|()| vec![0.0; rows]), scores.iter().map(|score| score + shift));
            program.run(&targets, &scores.collect::<Vec<_>>(), &mut results.each_mut().map(Vec::as_mut_slice));
            results
        });
        for row in 0..rows {
            let values = syntax.evaluate_all(targets[row], link.inverse(scores[row]));
            if values.iter().all(|value| value.abs() < 1e3) {
                let is_near = |a: f64, b: f64, tolerance: f64| (a - b).abs() <= tolerance * (1.0 + a.abs());
                assert!(is_near(values[syntax.root], at[0][row], 1e-9), "{text}");
                let matches_finite_difference = |order: usize| {
                    is_near(at[order + 1][row], (above[order][row] - below[order][row]) / (2.0 * STEP), 1e-3)
                };
                (compared, kinks) =
                    (compared + 1, kinks + usize::from(!matches_finite_difference(0) || !matches_finite_difference(1)));
            }
        }
    }
    assert!(compared > 80_000 && kinks * 2_000 < compared, "{kinks} of {compared}");
}

#[test]
fn each_loss_gets_the_step_that_suits_it() {
    let shape = |text: &str, link| Formula::compile(&text.replace('R', "(prediction - target)"), link).unwrap().shape;
    let pinball = |level, factor| LossShape::Pinball { level, factor };
    assert_eq!(shape("abs(R)", Link::Identity), pinball(0.5, 2.0));
    assert_eq!(shape("greatest(-0.75 * R, R / 4)", Link::Identity), pinball(0.75, 1.0));
    assert_eq!(shape("CASE WHEN prediction >= target THEN 3 ELSE 1 END * abs(R)", Link::Identity), pinball(0.25, 4.0));
    for text in ["power(R, 2)", "power(abs(R), 3)", "power(R, 4)", "CASE WHEN R < 0 THEN 100 ELSE 1 END * R * R"] {
        assert!(matches!(shape(text, Link::Identity), LossShape::Curved { is_poisson_like: false, .. }), "{text}");
    }
    assert!(matches!(
        shape("prediction - target * ln(prediction)", Link::Log),
        LossShape::Curved { is_poisson_like: true, .. }
    ));
    // The gamma loss has no curvature where the target is 0.
    assert_eq!(shape("target / prediction + ln(prediction)", Link::Log), LossShape::Other);
    let entropy = "-3 * (target * ln(prediction) + (1 - target) * ln(1 - prediction))";
    assert_eq!(shape(entropy, Link::Logit), LossShape::Curved { is_poisson_like: false, hessian_scale: 3.0 });
    for text in [
        "abs(R) + power(R, 2)",
        "abs(R) / target",
        "CASE WHEN target BETWEEN 3 AND 4 THEN 2 ELSE 1 END * abs(R)",
        "CASE WHEN abs(R) < 1e9 THEN R * R ELSE 2e9 * abs(R) - 1e18 END",
        "sqrt(1 + R * R)",
        "ln(1 + R * R)",
        "power(abs(R), 1.5)",
        "greatest(abs(R) - 1, 0)",
    ] {
        assert_eq!(shape(text, Link::Identity), LossShape::Other, "{text}");
    }
    assert_eq!(shape("power(R, 2)", Link::Log), LossShape::Other);
    assert_eq!(shape("power(R, 2)", Link::Logit), LossShape::Other);
}

#[test]
fn long_and_deep_formulas_are_refused() {
    for (before, after, times) in
        [("(", ")", 200), ("- ", "", 900), ("", "+1", 900), ("abs(", ")", 300), (" ", "", 3_000)]
    {
        let text = format!("{}prediction{}", before.repeat(times), after.repeat(times));
        assert_eq!(Formula::compile(&text, Link::Identity).unwrap_err().kind(), ErrorKind::Limit, "{before}{after}");
    }
    for start in ["CASE WHEN 1 = 1 THEN ", "CASE - ", "NOT (", "CASE (", "abs(1, "] {
        assert!(Formula::compile(&start.repeat(45), Link::Identity).is_err());
    }
}
